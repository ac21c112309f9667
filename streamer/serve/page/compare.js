// Which key is best and by how much, as `streamer compare` says it.

import { changed } from "./address.js";
import { forest } from "./charts.js";
import { html } from "./dom.js";
import { number, percent, range } from "./format.js";
import { seen } from "./key.js";
import { empty, heading, keyText, shown, tabs } from "./parts.js";
import { ask, latest, ofModel } from "./server.js";

const signed = (x, format) => (x > 0 ? `+${format(x)}` : format(x));
const chance = (p) =>
  p > 0.999 ? "> 99.9%"
  : p < 0.001 ? "< 0.1%"
  : `${(100 * p).toFixed(1)}%`;
const cell = (label, main, detail) => html("td", { "data-label": label }, html("b", main), html("span", detail));

/** As a share of the baseline, or where that means little, as a difference. */
function lift({ median, interval, difference, difference_interval }) {
  const [middle, ends, format] =
    median == null ?
      [difference, difference_interval, (x) => number(x, 0, 3)]
    : [median, interval, (x) => percent(x, 2)];
  return [signed(middle, format), ends.map((end) => signed(end, format)).join(" to ")];
}

function table({ best, keys, lift: lifts }, names) {
  const drawn = forest(
    keys.map(({ mean, interval: [lower, upper] }) => ({ mean, lower, upper })),
    130,
    Infinity,
  );
  const rows = keys.map(({ key, mean, interval, prob_best, expected_loss, ...sizes }, i) => {
    const [unit, amount] = seen(sizes, "observations");
    const first = changed({ compare: [key, ...names.filter((name) => name !== key)] });
    return html(
      key === best ? "tr.best" : "tr",
      { "data-id": key },
      html(
        "th",
        { scope: "row" },
        keyText(key),
        html("span", i ? html("a", first, "make the baseline") : "the baseline"),
      ),
      cell("seen", amount, unit),
      cell("mean", number(mean, (interval[1] - interval[0]) / 5, 3), range(interval)),
      html("td.drawn", drawn({ mean, lower: interval[0], upper: interval[1] })),
      cell("chance of being best", chance(prob_best), `expected loss ${number(expected_loss, 0, 2)}`),
      cell("lift", ...(i ? lift(lifts[i - 1]) : ["–"])),
    );
  });
  const titles = ["key", "seen", "mean, 95% interval", "", "chance of being best", "lift, 95% interval"];
  return html(
    "table",
    html(
      "thead",
      html(
        "tr",
        titles.map((title) => html(title ? "th" : "td.drawn", title)),
      ),
    ),
    html("tbody", rows),
  );
}

/** The first key is the baseline. */
export function comparison({ model, lowest }, keys) {
  const results = () =>
    shown(latest(ask(ofModel(model, "compare"), { key: keys, lowest })), (found) => table(found, keys));
  const advice =
    keys.length ?
      ["Choose keys from the list to compare with ", keyText(keys[0]), "."]
    : "Choose keys from the list. The first is the baseline.";
  return html(
    "section.comparison",
    heading(
      "Which is best?",
      html(
        "div.tools",
        tabs("What is better", {
          "Higher is better": [changed({ lowest: null }), !lowest],
          "Lower is better": [changed({ lowest: true }), Boolean(lowest)],
        }),
      ),
    ),
    keys.length > 1 ? results() : empty(advice),
  );
}
