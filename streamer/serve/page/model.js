// One model: its keys in a list, and beside them a key, a comparison, or the model as a whole.

import { changed, go, place as placeNow, to } from "./address.js";
import { latestAlerts } from "./alerts.js";
import { calibration, forest, learningCurve } from "./charts.js";
import { comparison } from "./compare.js";
import { html } from "./dom.js";
import { compact, count, number, range } from "./format.js";
import { openIncidents } from "./incidents.js";
import { keyView } from "./key.js";
import { current, empty, heading, keyText, limit, list, menu, more, searchBox, shown, stat, tabs } from "./parts.js";
import { ask, get, latest, ofModel } from "./server.js";

const LISTED = 50;
const RANKINGS = {
  n: "Busiest",
  surprise: "Strangest",
  mean: "Highest",
  "-mean": "Lowest",
  lower: "Surely high",
  "-upper": "Surely low",
};
// Ranking reads every key, so an open page may take only this share of the server's time.
const RANKING_SHARE = 0.02;
const MOST_MS_A_KEY = 0.02; // past this, a slow answer was slow for another reason
// A model of these families with so few keys may be an experiment, and opens on their comparison.
const EXPERIMENTS = ["beta", "poisson", "normal"];
const MOST_ARMS = 8;

const ranked = ({ rank = "n", search }) => ({
  by: rank.replace("-", ""),
  ascending: rank.startsWith("-"),
  containing: search,
  any_case: true,
});

/** A link that shows a key, or in a comparison, takes it in or out. */
function choice(place, compared, key) {
  if (place.view !== "compare") return to({ ...place, key, at: null, compare: null });
  return changed({ compare: compared.includes(key) ? compared.filter((each) => each !== key) : [...compared, key] });
}

/** The key that was typed, or else the first that holds the text. The list may be of an earlier text. */
async function chooseTyped(place, compared) {
  const { model, search } = place;
  const [exact] = (await get(ofModel(model, "posteriors"), { key: search })).posteriors;
  const matches = exact ? [exact] : (await get(ofModel(model, "top"), { ...ranked(place), limit: LISTED })).keys;
  const found = matches.find(({ key }) => key.toLowerCase() === search.toLowerCase()) ?? matches[0];
  if (found && JSON.stringify(placeNow()) === JSON.stringify(place)) go(choice(place, compared, found.key));
}

function keyList(place, compared, { keys: size }) {
  const [most, strange] = [limit(place, LISTED), place.rank === "surprise"];
  const rest = (took) => Math.min(took, size * MOST_MS_A_KEY) / RANKING_SHARE;
  const known = ask(ofModel(place.model, "top"), { ...ranked(place), limit: most }, { rest });
  const rows = ({ keys }) => {
    if (!keys.length) return empty(place.search ? "No key holds that text." : "This model has no keys yet.");
    const [drawn, amount] = [forest(keys, 64), "trials" in keys[0] ? "trials" : "n"];
    const row = (entry) =>
      html(
        "a.ranked",
        choice(place, compared, entry.key),
        current(place.view === "compare" ? compared.includes(entry.key) : entry.key === place.key),
        { "data-id": entry.key },
        keyText(entry.key),
        html("span", strange ? number(entry.surprise, 0, 3) : compact(entry[amount])),
        html("span", number(entry.mean, 0, 3)),
        html("span", { title: range([entry.lower, entry.upper]) }, drawn(entry)),
      );
    const titles = ["key", strange ? "surprise" : amount, "mean", "95%"].map((title) => html("span", title));
    return [
      list("Keys", html("div.ranked.head", titles), keys.map(row)),
      keys.length === most && most < size && more(most, !place.search && size),
    ];
  };
  const onkeydown = ({ key }) => {
    if (key === "Enter" && place.search) chooseTyped(place, compared).catch(console.warn);
  };
  return html(
    "section.keys",
    { "aria-busy": Boolean(known.earlier) && "true" },
    html("div.heading", searchBox(place.search, { onkeydown }), menu("rank", "Ranking", place.rank ?? "n", RANKINGS)),
    shown(latest(known), rows),
  );
}

/** Every key of a small model, in an order that does not change. One that is named a control comes first. */
function arms({ name, family, keys: size }) {
  if (!EXPERIMENTS.includes(family) || size < 2 || size > MOST_ARMS) return [];
  const { keys = [] } = ask(ofModel(name, "top"), { by: "n", limit: MOST_ARMS }, { slot: "arms" }).answer ?? {};
  const isControl = (key) => /control|baseline/i.test(key);
  return keys
    .map(({ key }) => key)
    .sort()
    .sort((a, b) => isControl(b) - isControl(a));
}

const fit = (model) =>
  html(
    "section.fit",
    heading("How well it predicts"),
    shown(ask(ofModel(model)), ({ learning_curve, calibration: buckets }) =>
      html("div.panels", learningCurve(learning_curve), calibration(buckets)),
    ),
  );

export function modelView(place, status, summary) {
  const { model, key } = place;
  const { open, every } = status.models[model];
  const comparing = place.view === "compare";
  const compared =
    place.compare.length ? place.compare
    : key == null ? arms(summary)
    : [];
  const whole = () => [
    html(
      "section.detail",
      heading(
        model,
        html("span.pill", summary.family),
        html(
          "div.tools",
          tabs("Views of the model", {
            Summary: [changed({ view: null }), !comparing],
            "Compare keys": [changed({ view: "compare" }), comparing],
          }),
        ),
      ),
      html(
        "div.stats",
        stat("keys", count(summary.keys)),
        stat(every ? `windows of ${every}` : "events", count(summary.events)),
        stat("open incidents", count(open)),
        stat("mean log_prob", number(summary.mean_log_prob)),
      ),
    ),
    !comparing &&
      open > 0 &&
      html("section.now.troubled", heading("Open incidents"), openIncidents(place, status, { model })),
    (comparing || compared.length > 1) && comparison(place, compared),
    !comparing && [latestAlerts(place), fit(model)],
  ];
  return html(
    key == null ? "main.split" : "main.split.chosen",
    keyList(place, compared, summary),
    html("div.view", { id: "view", tabindex: -1 }, key == null ? whole() : keyView(place, status)),
  );
}
