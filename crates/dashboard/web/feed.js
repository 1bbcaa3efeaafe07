// Talks to the dashboard's server, and keeps the parts that it has sent.

/** @import { Changes, Lists, Parts, View } from "./types.js" */

const TIMEOUT_MS = 30_000;
const TOKEN_KEY = "fairlead-token";

/** @type {Map<string, { hash: string, value: unknown }>} */
const parts = new Map();

/** The server does not know who is asking. */
export class NotLoggedIn extends Error {
  /** @param {boolean} hasLogin */
  constructor(hasLogin) {
    super("You are not logged in.");
    this.hasLogin = hasLogin;
  }
}

/**
 * Moves the secret of a local dashboard's link out of the address bar. Storage, unlike a cookie, is this port's alone.
 * @returns {Promise<void>}
 */
export async function takeToken() {
  const token = new URLSearchParams(location.search).get("token");
  if (!token) return;
  // An old link must not log the other tabs out.
  const response = await fetch(location.href, { method: "HEAD" }).catch(() => undefined);
  if (response?.status !== 401) localStorage.setItem(TOKEN_KEY, token);
  history.replaceState(null, "", location.pathname + location.hash);
}

/**
 * @param {string} path
 * @param {object} body
 * @returns {Promise<Response>}
 */
export async function post(path, body) {
  const token = localStorage.getItem(TOKEN_KEY);
  const response = await fetch(`api/${path}`, {
    method: "POST",
    headers: { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(TIMEOUT_MS),
  }).catch(() => {
    throw new Error("The dashboard does not answer.");
  });
  if (response.status === 401) throw new NotLoggedIn((await response.json()).hasLogin);
  if (!response.ok) {
    const isOurs = response.headers.get("content-type")?.startsWith("text/plain");
    throw new Error(isOurs ? await response.text() : `The dashboard answered ${response.status}.`);
  }
  return response;
}

/**
 * Fetches what has changed in a view. Calls must not overlap.
 * @param {View} view
 * @returns {Promise<boolean>} whether anything has changed
 */
export async function refresh(view) {
  const known = Object.fromEntries([...parts].map(([key, { hash }]) => [key, hash]));
  /** @type {Changes} */
  const { changed, removed } = await (await post("feed", { view, known })).json();
  for (const key of removed) parts.delete(key);
  for (const [key, part] of Object.entries(changed)) parts.set(key, part);
  return removed.length + Object.keys(changed).length > 0;
}

/** @returns {void} */
export function clearParts() {
  parts.clear();
}

/**
 * @template {keyof Parts} Key
 * @param {Key} key
 * @returns {Parts[Key] | undefined}
 */
export function part(key) {
  return /** @type {Parts[Key] | undefined} */ (parts.get(key)?.value);
}

/**
 * @template {keyof Lists} Prefix
 * @param {Prefix} prefix
 * @returns {Lists[Prefix][]}
 */
export function list(prefix) {
  const keys = [...parts.keys()].filter((key) => key.startsWith(`${prefix}/`)).sort();
  return /** @type {Lists[Prefix][]} */ (keys.flatMap((key) => parts.get(key)?.value));
}
