// Routes by the address's hash, keeps that page up to date, and shows a banner while it is out of date.

/** @import { Child, Choices, View } from "./types.js" */

import { openActionDialog } from "./actions.js";
import { clusterPage, clustersPage } from "./clusters.js";
import { byId, el, update } from "./dom.js";
import { clearParts, list, NotLoggedIn, part, post, refresh, takeToken } from "./feed.js";
import { frontPage, rolloutsPage, servicesPage } from "./overview.js";
import { rolloutPage } from "./rollout.js";
import { badge } from "./widgets.js";

const INTERVAL_MS = 1000;
const HIDDEN_INTERVAL_MS = 30_000;
/** With no answer by then, the page says that it is out of date. */
const OVERDUE_MS = 3000;
const TOAST_MS = 12_000;
const RETURN_KEY = "fairlead-return";
/** Set by a logout, so that no other tab logs in again by itself. */
const LOGOUT_KEY = "fairlead-logged-out";

/** @type {Choices} */
const choices = { filter: "", expanded: new Set() };
/** @type {string | undefined} The address whose parts the feed has. */
let shownHash;
/** @type {Date | undefined} */
let answeredAt;
/** Why the page is out of date. */
let outage = "";
let isLoggedOut = false;
/** Ends the wait before the next refresh. */
let wake = () => {};
let toastTimer = 0;

/**
 * @param {string} hash
 * @returns {View}
 */
function viewOf(hash) {
  const [, page, first, second, third, run] = hash
    .split("/")
    .map((segment) => new URLSearchParams(`s=${segment}`).get("s") ?? "");
  if (page === "rollouts" && (first === "Rollout" || first === "FleetRollout") && second && third) {
    return { page: "rollout", kind: first, namespace: second, name: third, run };
  }
  if (page === "clusters" && first !== undefined && second) return { page: "cluster", namespace: first, name: second };
  return { page: page === "rollouts" || page === "services" || page === "clusters" ? page : "front" };
}

/**
 * @param {View} view
 * @returns {Child}
 */
function content(view) {
  switch (view.page) {
    case "front":
      return frontPage(choices);
    case "rollouts":
      return rolloutsPage(choices);
    case "rollout":
      return rolloutPage(view, choices);
    case "services":
      return servicesPage(choices);
    case "clusters":
      return clustersPage(choices);
    case "cluster":
      return clusterPage(view.name);
  }
}

/**
 * @param {View} view
 * @returns {Child}
 */
function navigation({ page }) {
  const needing = list("rollouts").filter((rollout) => rollout.needs.length > 0).length;
  const down = list("down").length;
  const user = part("session")?.user;
  /** @type {(href: string, pages: string[], ...label: Child[]) => Element} */
  const link = (href, pages, ...label) => el("a", { href, "aria-current": pages.includes(page) && "page" }, label);
  return [
    el("strong", { class: "brand" }, "Fairlead"),
    el(
      "nav",
      { "aria-label": "Pages" },
      link("#/", ["front"], "Overview ", needing > 0 && badge("held", String(needing))),
      link("#/rollouts", ["rollouts", "rollout"], "Rollouts"),
      link("#/services", ["services"], "Services"),
      link("#/clusters", ["clusters", "cluster"], "Clusters ", down > 0 && badge("bad", `${down} down`)),
    ),
    user && el("div", { class: "user" }, user, el("button", { type: "button", id: "logout" }, "Log out")),
  ];
}

/** @returns {void} */
function drawBanner() {
  const session = part("session");
  const why = outage || (session?.isStale ? "The hub cannot be read." : "");
  const since = outage && answeredAt ? ` It shows ${answeredAt.toLocaleTimeString()}.` : "";
  const lines = [why && `${why} This page is out of date.${since}`, ...(session?.problems ?? [])];
  update(
    byId("banner"),
    lines.map((line) => line && el("p", {}, line)),
  );
  document.body.classList.toggle("stale", why !== "");
}

/** @returns {void} */
function draw() {
  if (shownHash === undefined) return;
  const view = viewOf(shownHash);
  document.title = "name" in view ? `${view.name} · Fairlead` : "Fairlead";
  update(byId("top"), navigation(view));
  // The key keeps one page's elements from being reused for the next page.
  update(byId("main"), el("div", { "data-key": shownHash }, content(view)));
}

/**
 * @param {Child} message
 * @returns {void}
 */
function showLoggedOut(message) {
  isLoggedOut = true;
  shownHash = undefined;
  outage = "";
  clearParts();
  drawBanner();
  update(byId("top"), el("strong", { class: "brand" }, "Fairlead"));
  update(byId("main"), el("p", {}, message));
}

/** @type {() => Child} */
const loginLink = () => ["You are logged out. ", el("a", { href: "login", id: "login" }, "Log in")];

/**
 * @param {unknown} error
 * @returns {void}
 */
function handleFailure(error) {
  if (error instanceof NotLoggedIn && !error.hasLogin) {
    showLoggedOut("Open the link that fairlead dashboard printed. Each start makes a new one.");
  } else if (error instanceof NotLoggedIn && !byId("dialog").hasAttribute("open")) {
    showLoggedOut(loginLink());
    sessionStorage.setItem(RETURN_KEY, location.hash);
    if (!localStorage.getItem(LOGOUT_KEY)) location.assign("login");
  } else {
    outage = error instanceof Error ? error.message : String(error);
  }
}

/** @returns {Promise<void>} */
async function refreshPage() {
  const hash = location.hash;
  const overdue = setTimeout(() => {
    outage = "The dashboard does not answer.";
    drawBanner();
  }, OVERDUE_MS);
  try {
    const hasChanged = await refresh(viewOf(hash));
    const earlier = shownHash;
    if (isLoggedOut) return;
    outage = "";
    answeredAt = new Date();
    shownHash = hash;
    if (hash !== earlier) {
      choices.filter = "";
      choices.expanded.clear();
    }
    if (hasChanged || hash !== earlier) draw();
    if (earlier !== undefined && hash !== earlier) {
      byId("main").focus({ preventScroll: true });
      // Another run of the same rollout changes only what is further down.
      if (hash.split("/").length < 6) scrollTo(0, 0);
    }
  } catch (error) {
    if (!isLoggedOut) handleFailure(error);
  } finally {
    clearTimeout(overdue);
    drawBanner();
  }
}

/**
 * @param {string} text
 * @returns {void}
 */
function toast(text) {
  update(byId("toast"), el("p", {}, text));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => update(byId("toast"), null), TOAST_MS);
}

/**
 * @param {HTMLButtonElement} button
 * @returns {Promise<void>}
 */
async function handleButton(button) {
  const { action, copy, expand } = button.dataset;
  if (action) {
    openActionDialog(button.textContent, JSON.parse(action), toast);
  } else if (copy) {
    await navigator.clipboard.writeText(copy);
    toast("The command is copied.");
  } else if (expand) {
    if (!choices.expanded.delete(expand)) choices.expanded.add(expand);
    draw();
  } else if (button.id === "logout") {
    await post("logout", {});
    localStorage.setItem(LOGOUT_KEY, "true");
    showLoggedOut(loginLink());
  }
}

addEventListener("click", ({ target }) => {
  if (target instanceof Element && target.id === "login") localStorage.removeItem(LOGOUT_KEY);
  const button = target instanceof Element && target.closest("button");
  if (button) handleButton(button).catch((error) => toast(`That did not work: ${error.message}`));
});
addEventListener("input", ({ target }) => {
  if (!(target instanceof HTMLInputElement && target.id === "filter")) return;
  choices.filter = target.value;
  draw();
});
addEventListener("hashchange", () => wake());
document.addEventListener("visibilitychange", () => wake());

await takeToken();
const returnTo = sessionStorage.getItem(RETURN_KEY);
sessionStorage.removeItem(RETURN_KEY);
if (returnTo && !location.hash) history.replaceState(null, "", returnTo);

// Short requests, unlike a stream for each tab, leave the browser's six connections free.
while (!isLoggedOut) {
  const hash = location.hash;
  await refreshPage();
  if (hash !== location.hash) continue;
  await new Promise((resolve) => {
    wake = () => resolve(undefined);
    setTimeout(resolve, document.hidden ? HIDDEN_INTERVAL_MS : INTERVAL_MS);
  });
}
