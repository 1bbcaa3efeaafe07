// The pieces that several pages show.

/** @import { Child, Choices, Hold, Reference, Severity, Summary } from "./types.js" */

import { el } from "./dom.js";

/** @type {Record<Severity, string>} Colour is never the only sign. */
export const SIGNS = { idle: "·", good: "✔", busy: "▸", held: "‖", undone: "↩", bad: "✖" };
const SEVERITIES = Object.keys(SIGNS);

/**
 * @template {{ mood: Severity }} T
 * @param {T[]} items
 * @returns {T[]}
 */
export function mostSevereFirst(items) {
  return items.toSorted((one, other) => SEVERITIES.indexOf(other.mood) - SEVERITIES.indexOf(one.mood));
}

/** @type {(mood: Severity, text: string) => Element} */
export const badge = (mood, text) =>
  el("span", { class: `badge ${mood}` }, el("span", { "aria-hidden": "true" }, `${SIGNS[mood]} `), text);

/** @type {(rollout: Summary) => string} A phase says how the run ended, which may not be how its clusters are now. */
export const phaseOf = ({ phase, mood }) =>
  mood === "bad" && ["Succeeded", "Partial"].includes(phase) ? `${phase}, now in trouble` : phase;

/** @type {(text: Child) => Element} */
export const quiet = (text) => el("span", { class: "quiet" }, text);

/** @type {(at: string | null) => Child} */
export const time = (at) => at && el("time", { datetime: at }, new Date(at).toLocaleString());

/** @type {(...segments: string[]) => string} */
export const route = (...segments) => `#/${segments.map(encodeURIComponent).join("/")}`;

/** @type {(rollout: Reference) => string} */
export const routeOf = ({ kind, namespace, name }) => route("rollouts", kind, namespace, name);

/** @type {(rollout: Reference) => string} */
export const titleOf = ({ namespace, name }) => `${namespace} / ${name}`;

/** @type {(rollout: Reference) => Element} */
export const rolloutLink = (rollout) => el("a", { href: routeOf(rollout) }, titleOf(rollout));

/** @type {(namespace: string, name: string) => Element} */
export const clusterLink = (namespace, name) => el("a", { href: route("clusters", namespace, name) }, name);

/** @type {(title: string, ...children: Child[]) => Element} */
export const section = (title, ...children) => el("section", { "data-key": title }, el("h2", {}, title), children);

/**
 * @template {{ mood: Severity }} T
 * @param {T[]} items
 * @param {(item: T) => string} wordOf
 * @returns {Element[]}
 */
export function counts(items, wordOf) {
  const groups = Map.groupBy(mostSevereFirst(items), wordOf);
  return [...groups].map(([word, group]) => badge(group[0]?.mood ?? "idle", `${group.length} ${word}`));
}

/**
 * On a narrow screen each row is stacked, with the headings as labels.
 * @param {string} label
 * @param {string[]} headings
 * @param {[key: string, cells: Child[]][]} rows
 * @returns {Element}
 */
export function table(label, headings, rows) {
  const head = el(
    "tr",
    {},
    headings.map((heading) => el("th", { scope: "col" }, heading)),
  );
  const body = rows.map(([key, cells]) =>
    el(
      "tr",
      { "data-key": key },
      cells.map((cell, index) => el("td", { "data-label": headings[index] }, cell)),
    ),
  );
  return el("table", { class: "stacked", "aria-label": label }, el("thead", {}, head), el("tbody", {}, body));
}

/**
 * Keeps the items that have every word of the filter, in any case.
 * @template T
 * @param {T[]} items
 * @param {Choices} choices
 * @param {(item: T) => string} textOf
 * @returns {T[]}
 */
export function filtered(items, { filter }, textOf) {
  const words = filter.toLowerCase().split(/[\s/]+/);
  return items.filter((item) => {
    const text = textOf(item).toLowerCase();
    return words.every((word) => text.includes(word));
  });
}

/** @type {(label: string) => Element} */
export const filterBox = (label) =>
  el("input", { id: "filter", type: "search", placeholder: label, "aria-label": label });

/** @type {(what: string, choices: Choices) => Element} */
export const noMatch = (what, { filter }) => el("p", { role: "status" }, `No ${what} matches “${filter.trim()}”.`);

/**
 * @param {string} key
 * @param {number} count
 * @param {Choices} choices
 * @returns {Element}
 */
export function expander(key, count, { expanded }) {
  const isOpen = expanded.has(key);
  const attributes = { type: "button", class: "link", "data-expand": key, "aria-expanded": String(isOpen) };
  return el("button", attributes, isOpen ? "Show fewer" : `List all ${count}`);
}

/**
 * @param {Hold[]} all
 * @returns {Element}
 */
export function holds(all) {
  const items = all.map((hold, index) => {
    const isRepeated = JSON.stringify(all[index + 1]?.remedies) === JSON.stringify(hold.remedies);
    const remedies = (isRepeated ? [] : hold.remedies).map(({ effect, command }) =>
      el(
        "div",
        { class: "remedy", "data-key": command },
        quiet(`to ${effect}`),
        el("code", {}, command),
        el("button", { type: "button", "data-copy": command, "aria-label": `Copy ${command}` }, "Copy"),
      ),
    );
    return el("li", { "data-key": hold.reason }, el("p", { class: "message" }, hold.message), remedies);
  });
  return el("ul", { class: "holds" }, items);
}

/**
 * Each button carries what the page showed when it was drawn.
 * @param {Summary} rollout
 * @returns {Child}
 */
export function actionButtons({ kind, namespace, name, offers, stake }) {
  const buttons = offers.map((offer) => {
    const request = JSON.stringify({ kind, namespace, name, stake, action: offer.action });
    const attributes = {
      type: "button",
      class: offer.isAwaited ? "primary" : offer.action.verb,
      "data-key": offer.label,
      "data-action": request,
    };
    return el("button", attributes, offer.label);
  });
  return buttons.length > 0 && el("div", { class: "actions", "data-key": "actions" }, buttons);
}
