// The page of one rollout.

/** @import { Child, Choices, Item, Member, Reference, Run, Stage, TimelineEntry } from "./types.js" */

import { el } from "./dom.js";
import { list, part } from "./feed.js";
import { plots } from "./plot.js";
import * as widgets from "./widgets.js";

const { badge, quiet, section, time } = widgets;
/** A larger wave gets a square for each cluster, and a row for only those that need attention. */
const LISTED = 12;
const LISTED_ENTRIES = 30;

/**
 * @param {number} seconds
 * @returns {string} in its two largest units
 */
function formatDuration(seconds) {
  const units = Object.entries({
    d: seconds / 86_400,
    h: (seconds / 3600) % 24,
    m: (seconds / 60) % 60,
    s: seconds % 60,
  });
  const largest = units.filter(([, count]) => count >= 1).slice(0, 2);
  return largest.map(([unit, count]) => Math.floor(count) + unit).join("") || "0s";
}

/**
 * Marks the clusters that are down now. A run only has what each cluster last reported.
 * @param {Item[]} items
 * @param {Member[]} down
 * @returns {Item[]}
 */
function withOutages(items, down) {
  const outages = new Map(down.map((member) => [`${member.namespace}/${member.name}`, member.message]));
  return items.map((item) => {
    const why = outages.get(`${item.namespace}/${item.name}`);
    if (why === undefined) return item;
    const detail = item.detail.includes(why) ? item.detail : [item.detail, why].filter(Boolean).join("; ");
    return { ...item, mood: "bad", state: `${item.state}, and down`, detail };
  });
}

/**
 * @param {Stage} stage
 * @param {Item[]} items
 * @param {Choices} choices
 * @returns {Element}
 */
function stageCard({ name, state, mood, bake }, items, choices) {
  const isLarge = items.length > LISTED;
  const notable = widgets.mostSevereFirst(items.filter((item) => !["idle", "good"].includes(item.mood)));
  const listed = isLarge && !choices.expanded.has(name) ? notable.slice(0, LISTED / 2) : items;
  const squares =
    isLarge &&
    items.map((item) => el("i", { class: item.mood, title: `${item.name}: ${item.state}` }, widgets.SIGNS[item.mood]));
  const rows = listed.map((item) =>
    el(
      "li",
      { "data-key": `${item.namespace}/${item.name}` },
      el("span", {}, item.namespace === undefined ? item.name : widgets.clusterLink(item.namespace, item.name)),
      el("span", {}, badge(item.mood, item.state)),
      el("span", { class: "quiet message" }, item.detail),
    ),
  );
  return el(
    "article",
    { class: `card edged stage ${mood}`, "data-key": name },
    el(
      "header",
      {},
      el("h3", {}, name),
      badge(mood, state),
      bake &&
        el(
          "label",
          { class: "bake" },
          el("progress", { max: bake.of, value: bake.seconds }),
          ` ${formatDuration(bake.seconds)} of ${formatDuration(bake.of)}`,
        ),
      isLarge &&
        el(
          "div",
          { class: "counts" },
          widgets.counts(items, (item) => item.state),
        ),
    ),
    squares && el("div", { class: "squares", "aria-hidden": "true" }, squares),
    el("ul", { class: "items" }, rows),
    isLarge && widgets.expander(name, items.length, choices),
  );
}

/**
 * @param {TimelineEntry[]} entries
 * @param {Choices} choices
 * @returns {Element}
 */
function timeline(entries, choices) {
  const listed = choices.expanded.has("timeline") ? entries : entries.slice(-LISTED_ENTRIES);
  const lines = listed.map(({ at, mood, by, message, reason }) =>
    el(
      "li",
      { class: mood, "data-key": `${at} ${by}` },
      quiet(time(at)),
      el("span", { class: "message" }, by && el("strong", {}, `${by} `), message, reason && quiet(` “${reason}”`)),
    ),
  );
  return el(
    "div",
    { class: "card" },
    entries.length > LISTED_ENTRIES && widgets.expander("timeline", entries.length, choices),
    el("ol", { class: "timeline" }, lines),
  );
}

/**
 * @param {Reference} rollout
 * @param {Run[]} runs
 * @returns {Element}
 */
function historyTable({ kind, namespace, name }, runs) {
  const table = widgets.table(
    "History",
    ["Run", "Version", "Outcome", "Began", "Requests", "Message"],
    runs.map((run) => [
      run.id,
      [
        el("a", { href: widgets.route("rollouts", kind, namespace, name, run.id) }, run.id),
        run.version,
        badge(run.mood, run.phase),
        time(run.at),
        run.requests.join(", "),
        run.message && quiet(run.message),
      ],
    ]),
  );
  return el("div", { class: "card" }, table);
}

/**
 * @param {Reference} wanted
 * @param {Choices} choices
 * @returns {Child}
 */
export function rolloutPage(wanted, choices) {
  const rollout = list("rollouts").find((one) => widgets.routeOf(one) === widgets.routeOf(wanted));
  const detail = part("detail");
  if (!rollout || !detail)
    return el("p", {}, `There is no ${wanted.kind} ${widgets.titleOf(wanted)} that you may see.`);
  const down = list("down");
  const series = part("series") ?? [];
  const stages = detail.stages.map((stage, index) =>
    stageCard(stage, withOutages(list(`items/${index}`), down), choices),
  );
  return [
    el(
      "header",
      {},
      el("h1", {}, quiet(`${rollout.namespace} / `), rollout.name),
      badge(rollout.mood, widgets.phaseOf(rollout)),
      el("strong", {}, rollout.headline),
      quiet(rollout.kind),
    ),
    el("p", { id: "message", class: "message" }, rollout.message),
    widgets.actionButtons(rollout),
    detail.holds.length > 0 && section("What holds it", el("div", { class: "card" }, widgets.holds(detail.holds))),
    stages.length > 0 && section("Progress", stages),
    series.length > 0 && section(`Measurements of ${detail.run}`, plots(series)),
    detail.run &&
      section(
        `Timeline of ${rollout.kind === "Rollout" ? "deployment " : ""}${detail.run}`,
        timeline(list("timeline"), choices),
      ),
    detail.history.length > 0 && section("History", historyTable(rollout, detail.history)),
  ];
}
