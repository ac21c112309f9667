// Each part of the page, from the API's answers.

import { calibration, forest, learningCurve, panel, sparkline } from "./charts.js";
import { empty, html } from "./dom.js";
import * as format from "./format.js";

const link = (place) => ({ href: `#${new URLSearchParams(place)}` });
const current = (chosen) => chosen && { "aria-current": "true" };
const keyText = (key) => html("bdi.key", { title: key }, format.visible(key));
const stat = (name, value) => html("div.stat", html("b", value), html("span", name));
const plural = (n, thing) => `${format.compact(n)} ${thing}${n === 1 ? "" : "s"}`;

export function status({ status, saved }) {
  const rates = status.events_per_second ?? [];
  const latest = rates.slice(-3);
  const rejected = Object.values(status.rejected ?? {}).reduce((a, b) => a + b, 0);
  const state = !status.live ? "checkpoint" : status.ready ? "live" : "waiting";
  return [
    html(`span.pill.${state}`, state),
    rates.length > 1 && sparkline(rates),
    status.live && [
      stat("events/s", format.compact(latest.reduce((sum, rate) => sum + rate / latest.length, 0))),
      stat("read", format.compact(status.events)),
      status.lag != null && stat("lag", format.compact(status.lag)),
      stat("rejected", format.compact(rejected)),
    ],
    saved && html("div.stat", html("span", "saved"), html("b", saved)),
  ];
}

export const models = ({ models, chosen }) =>
  models.map(({ name, family, keys, events, alerts }) =>
    html(
      "a.model",
      link({ model: name }),
      current(name === chosen),
      html("div", html("b", name), html("span.pill", family)),
      html("span", [plural(keys, "key"), plural(events, "event"), plural(alerts, "alert")].join(" · ")),
    ),
  );

export function keys({ keys, model, chosen, search, by }) {
  if (!keys) return empty("Ranking…");
  if (!keys.length) return empty(search ? "No key holds that text." : "This model has no keys yet.");
  const drawn = forest(keys);
  const strange = by === "surprise";
  return [
    html("div.row.ranked.head", ["key", strange ? "surprise" : "events", "mean", "95% interval"].map((name) => html("span", name))),
    keys.map((entry) =>
      html(
        "a.row.ranked",
        link({ model, key: entry.key }),
        current(entry.key === chosen),
        keyText(entry.key),
        html("span", strange ? format.number(entry.surprise, 0, 3) : format.compact(entry.n)),
        html("span", format.number(entry.mean, 0, 3)),
        html("span", { title: format.range([entry.lower, entry.upper]) }, drawn(entry)),
      ),
    ),
  ];
}

/** An alert's value as the `at` parameter takes it, or null where it cannot. */
function at({ value, trials, exposure, label }) {
  const values = [value, trials ?? exposure ?? label ?? []].flat();
  return values.some((each) => typeof each === "object") ? null : values.join(",");
}

const when = (alert) =>
  alert.time != null ? format.time(alert.time) : alert.line ? `line ${alert.line}` : `offset ${alert.offset}`;

export function alerts({ alerts, live, model, chosen }) {
  if (!live) return empty("A checkpoint keeps no list of alerts; a daemon with --listen does.");
  if (!alerts.length) return empty("None since the daemon started.");
  const scored = "score" in alerts[0]; // then the news is an episode, and one event's p says little
  return [
    html("div.row.alert.head", ["key", "when", "value", scored ? "score" : "p"].map((name) => html("span", name))),
    alerts.map((alert) =>
      html(
        "a.row.alert",
        link({ model, key: alert.key, n: alert.n, ...(at(alert) != null && { at: at(alert) }) }),
        current(alert.key === chosen.key && String(alert.n) === chosen.n),
        keyText(alert.key),
        html("span.dim", { title: when(alert) }, when(alert).replace(/^\d{4}-(\d\d-\d\d [\d:]+).*/, "$1")),
        html("bdi", { title: format.value(alert.value) }, format.value(alert.value)),
        html("span", scored ? format.number(alert.score, 0, 3) : format.probability(alert.p_value)),
      ),
    ),
  ];
}

function explanation(alert, { last_alert: last, recent_rate: recent }) {
  const rounded = (x) => (Array.isArray(x) ? x.map(rounded) : typeof x === "number" ? Number(x.toPrecision(4)) : x);
  const story =
    recent !== undefined ?
      `The key's rate had shifted, with evidence of ${format.number(10 ** Math.min(alert.score, 300), 0, 2)} to 1.`
    : [
        alert.value != null ? ["Saw ", html("bdi", format.value(alert.value))] : "The event was unlikely",
        alert.label != null && [", labelled ", html("bdi", format.value(alert.label))],
        alert.predicted != null && ["; expected ", html("bdi", format.value(rounded(alert.predicted)))],
        `; p = ${format.probability(alert.p_value)}.`,
      ];
  return html(
    "p.why",
    html("b", `Alert at ${when(alert)}${last?.n === alert.n ? `: ${last.why}` : ""}. `),
    story,
    " ",
    html("span.dim", "Drawn as the key is now."),
  );
}

export function key({ picture, alert, message }) {
  if (!picture) return empty(message);
  const { panels, ...facts } = picture;
  const { n, mean, interval, predictive_interval: next, recent_rate: recent, at: scored } = facts;
  const single = typeof mean === "number";
  return [
    html(
      "div.heading",
      html("h2", keyText(facts.key)),
      Boolean(facts.alerting) && html("span.pill.alerting", "alerting"),
      html(
        "div.stats",
        stat(n === 1 ? "event" : "events", format.count(n)),
        single && stat("mean", format.number(mean, (interval[1] - interval[0]) / 5)),
        single && stat("95% credible", format.range(interval)),
        recent != null ? stat("recent rate", format.number(recent, 0, 3))
        : single && next && stat("95% of next values", format.range(next)),
        facts.components && stat("components", format.count(facts.components.length)),
        scored && !alert && stat("p of the mark", format.probability(scored.p_value)),
      ),
    ),
    alert && explanation(alert, facts),
    html("div.panels", panels.map(panel)),
    html("details", html("summary", "As JSON"), html("pre", JSON.stringify(facts, null, 2))),
  ];
}

export const fit = ({ name, mean_log_prob, learning_curve, calibration: buckets }) => [
  html(
    "div.heading",
    html("h2", `How well ${name} predicts`),
    html("div.stats", html("div.stat.inline", html("span", "mean log_prob"), html("b", format.number(mean_log_prob)))),
  ),
  html("div.panels", learningCurve(learning_curve), calibration(buckets)),
];
