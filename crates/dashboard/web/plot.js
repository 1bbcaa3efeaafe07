// Plots of a release's weight, and of each check against its bounds or its baseline.

/** @import { Child, Point, Series } from "./types.js" */

import { el } from "./dom.js";

const WIDTH = 360;
const HEIGHT = 130;
const MARGIN = { left: 52, right: 10, top: 10, bottom: 22 };

/**
 * @param {Series} series
 * @returns {(value: number) => string}
 */
function formatOf({ check, points }) {
  if (check === undefined) return (value) => `${value}%`;
  const style = points.some((point) => point.baseline !== undefined) ? "percent" : "decimal";
  return new Intl.NumberFormat("en", { style, notation: "compact", maximumSignificantDigits: 3 }).format;
}

/**
 * @param {number} from
 * @param {number} to
 * @param {number} start
 * @param {number} end
 * @returns {(value: number) => number} a linear map of `from` to `start`, and `to` to `end`
 */
function scale(from, to, start, end) {
  return (value) => Math.round(start + (to === from ? 0 : (value - from) / (to - from)) * (end - start));
}

/**
 * @param {Series} series
 * @param {Point} last
 * @returns {string} the latest value, with its baseline and bounds
 */
function legend(series, last) {
  const format = formatOf(series);
  const against = Object.entries({ baseline: last.baseline, "at least": series.min, "at most": series.max });
  return [
    format(last.value),
    ...against.flatMap(([word, value]) => (value === undefined ? [] : `${word} ${format(value)}`)),
  ].join(", ");
}

/**
 * @param {Series} series
 * @param {number} start the time at the left edge
 * @param {number} end
 * @returns {Child}
 */
function plot(series, start, end) {
  const { cluster, check, points } = series;
  const last = points.at(-1);
  if (!last) return null;
  const bounds = [series.min, series.max].filter((bound) => bound !== undefined);
  const values = [0, ...bounds, ...points.flatMap((point) => [point.value, point.baseline ?? 0])];
  const lowest = Math.min(...values);
  const highest = check === undefined ? 100 : Math.max(...values);
  const right = WIDTH - MARGIN.right;
  const timeToX = scale(start, end, MARGIN.left, right);
  /** @type {(point: Point) => number} */
  const x = (point) => timeToX(Date.parse(point.at));
  const y = scale(lowest, highest, HEIGHT - MARGIN.bottom, MARGIN.top);
  // A weight holds until the next one is set.
  const line = points.flatMap((point, index) => {
    const before = check === undefined ? points[index - 1] : undefined;
    return [before ?? point, point].map(({ value }) => `${x(point)},${y(value)}`);
  });
  if (check === undefined) line.push(`${timeToX(end)},${y(last.value)}`);
  const baseline = points.flatMap((point) => (point.baseline === undefined ? [] : `${x(point)},${y(point.baseline)}`));
  /** @type {(value: number, kind: string) => Element} */
  const rule = (value, kind) => el("line", { class: kind, x1: MARGIN.left, x2: right, y1: y(value), y2: y(value) });
  /** @type {(text: string, left: number, top: number, anchor: string) => Element} */
  const label = (text, left, top, anchor) => el("text", { x: left, y: top, "text-anchor": anchor }, text);
  /** @type {(time: number) => string} */
  const clock = (time) => new Date(time).toLocaleTimeString();
  const title = `${check ?? "Weight of the release"} in ${cluster}`;
  const drawing = el(
    "svg",
    {
      viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
      role: "img",
      "aria-label": `${title}: ${points.map((point) => formatOf(series)(point.value)).join(", ")}`,
    },
    [...new Set([lowest, highest])].map((value) => [
      rule(value, "axis"),
      label(formatOf(series)(value), MARGIN.left - 6, y(value) + 4, "end"),
    ]),
    label(clock(start), MARGIN.left, HEIGHT - 4, "start"),
    start < end && label(clock(end), right, HEIGHT - 4, "end"),
    bounds.map((bound) => rule(bound, "bound")),
    baseline.length > 0 && el("polyline", { class: "baseline", points: baseline.join(" ") }),
    el("polyline", { class: "value", points: line.join(" ") }),
    points.map((point) => el("circle", { cx: x(point), cy: y(point.value), r: 2.5 })),
  );
  const caption = el(
    "figcaption",
    {},
    el("strong", {}, title),
    " ",
    el("span", { class: "quiet" }, legend(series, last)),
  );
  return el("figure", { class: "card", "data-key": title }, caption, drawing);
}

/**
 * Draws the plots with a shared time axis.
 * @param {Series[]} all
 * @returns {Child}
 */
export function plots(all) {
  const times = all.flatMap((series) => series.points.map((point) => Date.parse(point.at)));
  const figures = all.map((series) => plot(series, Math.min(...times), Math.max(...times)));
  return all.length > 0 && el("div", { class: "plots" }, figures);
}
