// The list of members, and the page of one.

/** @import { Child, Choices, Member, RolloutInCluster } from "./types.js" */

import { el } from "./dom.js";
import { list, part } from "./feed.js";
import { plots } from "./plot.js";
import * as widgets from "./widgets.js";

const { badge, quiet } = widgets;
const LISTED = 100;

/** @type {(member: Member) => string[]} */
const labelsOf = (member) => Object.entries(member.labels).map((label) => label.join("="));

/** @type {(member: Member) => Element[]} */
const labelTags = (member) => labelsOf(member).map((label) => el("code", { class: "label" }, label));

/**
 * @param {Member[]} members
 * @returns {Element}
 */
export function memberTable(members) {
  const table = widgets.table(
    "Clusters",
    ["Name", "Namespace", "Health", "Kubernetes", "Labels", "Message"],
    members.map((member) => [
      `${member.namespace}/${member.name}`,
      [
        widgets.clusterLink(member.namespace, member.name),
        quiet(member.namespace),
        badge(member.mood, member.health),
        member.version,
        labelTags(member),
        member.message && quiet(member.message),
      ],
    ]),
  );
  return el("div", { class: "card" }, table);
}

/**
 * @param {Choices} choices
 * @returns {Child}
 */
export function clustersPage(choices) {
  const all = list("members");
  const matching = widgets.mostSevereFirst(
    widgets.filtered(all, choices, (one) =>
      [one.namespace, one.name, one.health, one.version, ...labelsOf(one)].join(" "),
    ),
  );
  const listed = choices.expanded.has("members") ? matching : matching.slice(0, LISTED);
  const empty =
    all.length > 0 ? widgets.noMatch("cluster", choices) : el("p", {}, "There is no member that you may see.");
  return [
    el(
      "header",
      {},
      el("h1", {}, "Clusters"),
      widgets.counts(matching, (member) => member.health),
    ),
    widgets.filterBox("Filter by name, label or health"),
    matching.length > 0 ? memberTable(listed) : empty,
    matching.length > LISTED && widgets.expander("members", matching.length, choices),
  ];
}

/**
 * @param {RolloutInCluster} rollout
 * @returns {Element}
 */
function rolloutCard(rollout) {
  const { runs, trouble, state, detail, log } = rollout;
  /** @type {(term: string, description: Child) => Child} */
  const fact = (term, description) =>
    description && el("div", { "data-key": term }, el("dt", {}, term), el("dd", {}, description));
  return el(
    "article",
    { class: `card edged ${rollout.mood}`, "data-key": widgets.routeOf(rollout) },
    el("header", {}, el("h3", {}, widgets.rolloutLink(rollout)), runs && badge(runs.mood, runs.text)),
    el(
      "dl",
      {},
      fact("Trouble now", trouble),
      fact("Latest run", state && [state, detail && quiet(`: ${detail}`)]),
      fact("The check's log", log && el("pre", {}, log)),
    ),
    plots(rollout.series),
  );
}

/**
 * @param {string} name
 * @returns {Child}
 */
export function clusterPage(name) {
  const member = part("member");
  const rollouts = widgets.mostSevereFirst(list("presences"));
  if (!member && rollouts.length === 0) return el("p", {}, `There is no cluster ${name} that you may see.`);
  return [
    el(
      "header",
      {},
      el("h1", {}, name),
      member && [badge(member.mood, member.health), quiet(member.version), labelTags(member)],
    ),
    member?.message && el("p", { class: "message" }, member.message),
    widgets.section(
      "Rollouts",
      rollouts.length > 0 ? rollouts.map(rolloutCard) : el("p", {}, "No rollout that you may see is here."),
    ),
  ];
}
