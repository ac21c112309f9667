// Keeps the page in step with the server. What is chosen lives in the URL, so it can be shared.

import { byId, empty, update } from "./dom.js";
import { ago } from "./format.js";
import * as views from "./views.js";

const POLL_MS = 2000;
const RANKED_KEYS = 50;
// Ranking reads every key, so an open page may take only this share of the server's time.
const RANKING_SHARE = 0.02;
const MOST_MS_A_KEY = 0.02; // past this, a slow answer was slow for another reason

const known = { models: [], alert: null, opened: null };
let ranking = { asked: null, keys: null, due: 0, busy: false };
let turn = 0;

class Refusal extends Error {}

async function get(path, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value != null);
  const url = new URL(`v1/${path}?${new URLSearchParams(given)}`, location.origin + location.pathname);
  const response = await fetch(url);
  const answer = await response.json();
  if (!response.ok) throw new Refusal(answer.error);
  return answer;
}

function chosen() {
  const place = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const names = known.models.map(({ name }) => name);
  const model = names.includes(place.model) ? place.model : names[0];
  return { ...place, model, key: place.key ?? (known.opened?.model === model ? known.opened?.key : null) };
}

async function refresh() {
  const mine = ++turn;
  const [status, overview] = await Promise.all([get("status"), get("models")]);
  known.models = overview.models;
  const saved = overview.checkpoint_time && ago(overview.checkpoint_time);
  update(byId("status"), { status, saved }, views.status);
  const place = chosen();
  const { model } = place;
  update(byId("models"), { models: known.models, chosen: model }, views.models);
  if (!model) return update(byId("key"), { message: "This checkpoint has no models." }, views.key);
  rank().catch(complain);

  const [fit, { alerts }, drawn] = await Promise.all([
    get(`models/${model}`),
    get(`models/${model}/alerts`),
    drawing(place),
  ]);
  if (mine !== turn) return;
  // The chosen alert stays explained after newer ones have pushed it off the list.
  const isChosen = (each) => each?.model === model && each.key === place.key && String(each.n) === place.n;
  const alert = [...alerts, known.alert].find(isChosen);
  known.alert = alert;
  update(byId("fit"), fit, views.fit);
  update(byId("alerts"), { alerts, live: status.live, model, chosen: place }, views.alerts);
  update(byId("key"), { ...drawn, alert }, views.key);
  document.title = [place.key, model, "streamer"].filter(Boolean).join(" · ");
  byId("problem").hidden = true;
}

async function drawing({ model, key, at }) {
  if (key == null) return { message: "Choose a key to see its posterior." };
  try {
    return { picture: await get(`models/${model}/picture`, { key, at }) };
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return at == null ? { message: error.message } : drawing({ model, key });
  }
}

/** Ask for one ranking at a time, and for the latest wanted once that has come. */
async function rank() {
  const { model, key } = chosen();
  const [search, order] = [byId("search").value, byId("ranking").value];
  const [by, asked] = [order.replace("-", ""), JSON.stringify([model, search, order])];
  const keys = ranking.model === model ? ranking.keys : null;
  update(byId("keys"), { keys, model, chosen: key, search: ranking.search, by: ranking.by }, views.keys);
  const { events, keys: size } = known.models.find(({ name }) => name === model) ?? {};
  const fresh = asked === ranking.asked && (events === ranking.events || (keys?.length && Date.now() < ranking.due));
  if (ranking.busy || fresh || !model) return;

  const began = Date.now();
  ranking.busy = true;
  try {
    const parameters = { by, ascending: by !== order, containing: search, limit: RANKED_KEYS };
    const { keys } = await get(`models/${model}/top`, parameters);
    const cost = Math.min(Date.now() - began, size * MOST_MS_A_KEY);
    const due = Date.now() + Math.max(2 * POLL_MS, cost / RANKING_SHARE);
    ranking = { asked, model, search, by, keys, events, due };
  } finally {
    ranking.busy = false;
  }
  if (ranking.keys.length && known.opened?.model !== model) {
    known.opened = { model, key: ranking.keys[0].key };
    await refresh();
  } else await rank();
}

function complain(error) {
  const text = error instanceof TypeError ? "The server does not answer. Trying again…" : error.message;
  Object.assign(byId("problem"), { textContent: text, hidden: false });
  console.warn(error);
}

async function poll() {
  if (!document.hidden) await refresh().catch(complain);
  setTimeout(poll, POLL_MS);
}

addEventListener("hashchange", async () => {
  await refresh().catch(complain);
  if (location.hash.includes("key=")) byId("key").firstChild.scrollIntoView({ block: "nearest" });
});
document.addEventListener("visibilitychange", () => refresh().catch(complain));
for (const id of ["search", "ranking"]) byId(id).addEventListener("input", () => rank().catch(complain));
byId("search").addEventListener("keydown", ({ key }) => key === "Enter" && byId("keys").querySelector("a")?.click());
byId("key").append(empty("Loading…"));
poll();
