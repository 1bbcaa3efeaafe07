// The pages about all rollouts.

/** @import { Child, Choices, Columns, Row, Summary } from "./types.js" */

import { memberTable } from "./clusters.js";
import { el } from "./dom.js";
import { list, part } from "./feed.js";
import * as widgets from "./widgets.js";

const { badge, phaseOf, quiet, section, rolloutLink, routeOf, titleOf } = widgets;
const NOTHING = "There is no Rollout or FleetRollout that you may see.";
const LISTED_DOWN = 10;

/**
 * @param {Summary} rollout
 * @returns {Element}
 */
function needsCard(rollout) {
  return el(
    "article",
    { class: `card edged ${rollout.mood}`, "data-key": routeOf(rollout) },
    el(
      "header",
      {},
      el("h3", {}, rolloutLink(rollout)),
      badge(rollout.mood, phaseOf(rollout)),
      el("strong", {}, rollout.headline),
    ),
    widgets.holds(rollout.needs),
    widgets.actionButtons(rollout),
  );
}

/**
 * @param {Summary[]} rollouts
 * @returns {Element}
 */
function rolloutTable(rollouts) {
  const table = widgets.table(
    "Rollouts",
    ["Name", "Phase", "Release", "Message"],
    rollouts.map((one) => [
      routeOf(one),
      [rolloutLink(one), badge(one.mood, phaseOf(one)), one.headline, quiet(one.message)],
    ]),
  );
  return el("div", { class: "card" }, table);
}

/**
 * @param {Choices} choices
 * @returns {Child}
 */
export function frontPage(choices) {
  const rollouts = widgets.mostSevereFirst(list("rollouts"));
  const needing = rollouts.filter((rollout) => rollout.needs.length > 0);
  const moving = rollouts.filter((rollout) => rollout.needs.length === 0 && !["good", "idle"].includes(rollout.mood));
  const down = list("down");
  const listed = choices.expanded.has("down") ? down : down.slice(0, LISTED_DOWN);
  return [
    el("header", {}, el("h1", {}, "Overview"), widgets.counts(rollouts, phaseOf)),
    section(
      "Needs a person",
      needing.map(needsCard),
      needing.length === 0 && el("p", {}, rollouts.length > 0 ? "No rollout needs a person." : NOTHING),
    ),
    down.length > 0 &&
      section(
        "Clusters that are down",
        memberTable(listed),
        down.length > LISTED_DOWN && widgets.expander("down", down.length, choices),
      ),
    moving.length > 0 && section("Under way", rolloutTable(moving)),
  ];
}

/**
 * @param {Choices} choices
 * @returns {Child}
 */
export function rolloutsPage(choices) {
  const all = list("rollouts");
  const shown = widgets.filtered(all, choices, (one) => `${titleOf(one)} ${one.phase} ${one.headline}`);
  const empty = all.length > 0 ? widgets.noMatch("rollout", choices) : el("p", {}, NOTHING);
  return [
    el("h1", {}, "Rollouts"),
    widgets.filterBox("Filter by name, phase or release"),
    shown.length > 0 ? rolloutTable(widgets.mostSevereFirst(shown)) : empty,
  ];
}

/**
 * @param {Columns["shown"][number]} column
 * @returns {Element}
 */
function columnHeading({ clusters, count }) {
  const links = clusters.map(([namespace, name]) => el("div", {}, widgets.clusterLink(namespace, name)));
  return el("th", { scope: "col" }, links, count > clusters.length && `and ${count - clusters.length} more`);
}

/**
 * @param {Row} row
 * @returns {Element}
 */
function serviceRow(row) {
  const totals = row.totals.map(([cell, count]) => ({ mood: cell.mood, text: `${count} × ${cell.text}` }));
  const cells = row.cells.map((index) => {
    const cell = index === null ? undefined : row.totals[index]?.[0];
    return el("td", {}, cell ? badge(cell.mood, cell.text) : quiet("–"));
  });
  const badges = widgets.mostSevereFirst(totals).map(({ mood, text }) => el("div", {}, badge(mood, text)));
  return el(
    "tr",
    { "data-key": routeOf(row) },
    el("th", { scope: "row" }, rolloutLink(row)),
    el("td", {}, badges.length > 0 ? badges : quiet("no cluster that you may see")),
    cells,
  );
}

/**
 * @param {Choices} choices
 * @returns {Child}
 */
export function servicesPage(choices) {
  const { shown: columns, omitted } = part("columns") ?? { shown: [], omitted: 0 };
  const all = list("rows");
  const rows = widgets.filtered(all, choices, (row) => `${titleOf(row)} ${row.totals.map(([cell]) => cell.text)}`);
  const head = el(
    "tr",
    {},
    ["Service", "Everywhere"].map((text) => el("th", { scope: "col" }, text)),
    columns.map(columnHeading),
  );
  const table = el("table", { class: "matrix" }, el("thead", {}, head), el("tbody", {}, rows.map(serviceRow)));
  const empty =
    all.length > 0 ? widgets.noMatch("service", choices) : el("p", {}, "There is no FleetRollout that you may see.");
  return [
    el("h1", {}, "Services by clusters"),
    el("p", { class: "quiet" }, "Clusters that run the same share a column, and those in trouble come first."),
    widgets.filterBox("Filter by name or version"),
    rows.length > 0
      ? el("div", { class: "card scrolls", role: "region", "aria-label": "Services", tabindex: 0 }, table)
      : empty,
    omitted > 0 &&
      el("p", { class: "quiet" }, `${omitted} more clusters have no column. “Everywhere” counts them too.`),
  ];
}
