"""Which of a model's keys have Prometheus series of their own."""

import heapq
import threading
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from streamer.columns import Floats
from streamer.detect import trace
from streamer.detect.incidents import Incident, values_of
from streamer.forecast.family import Family
from streamer.query.activity import RECENT_ALERTS, Activity
from streamer.query.overview import lifetime_tally
from streamer.query.ranking import top
from streamer.query.state import State
from streamer.state.rows import Header, Rows

ALERT_SECONDS = 300.0  # how long an alert stays active, in a family that has no episodes
EPISODE_SECONDS = 60.0  # the least for an episode, which could otherwise fall between two scrapes
SILENT_SECONDS = 900.0  # and a window: an episode is not active while its key is so long unheard

_SCAN_SHARE = 0.02  # of the time
_MOST_SECONDS_A_KEY = 2e-5
_LEVEL = 0.95


class ExportedKeys:
    """`refresh` does whatever reads every key, so that `sample` costs only what the cap allows."""

    def __init__(self, state: State, activity: Activity | None, model: str) -> None:
        self._state, self._activity, self._model = state, activity, model
        self.family = state.family(model)
        self._settings = self.family.settings.export_keys
        self._episodic = not self.family.pointwise
        self._lock = threading.Lock()
        self._ranked: list[str] = []
        self._alerted: dict[str, float] = {}  # when each last alerted, oldest first
        self._heard: dict[str, tuple[float, float]] = {}  # in an episode: n, and since when
        self._read_until = -np.inf
        self._missed_alerts = True  # those from before this process, at first
        self._scanned: object = None
        self._rest_until = 0.0

    def sample(self, paging: Mapping[str | None, Incident] = {}) -> dict[str, dict[str, float]]:
        """Return each exported key's figures: listed first, then paging, alerting and ranked."""
        settings = self._settings
        # The oldest, so that a flood does not make the alerts of earlier keys seem to resolve.
        oldest = heapq.nsmallest(
            settings.limit * settings.alerting, paging.values(), lambda it: it.start
        )
        first = [*settings.keys, *(it.key for it in oldest if it.key is not None)]
        with self._lock:
            self._read_alerts()
            alerted = list(reversed(self._alerted)) if settings.alerting else []
            figures = self._look_up([*first, *alerted, *self._ranked])
            lately = time.monotonic() - (EPISODE_SECONDS if self._episodic else ALERT_SECONDS)
            for key, found in figures.items():
                is_recent = self._alerted.get(key, -np.inf) > lately
                n = found.pop("n")
                lasts = found.get("alerting", 0) and self._is_heard(key, n)
                found["alerting"] = float(is_recent or lasts)
            for key in alerted:
                if not figures.get(key, {}).get("alerting"):
                    del self._alerted[key]
            alerting = [key for key in alerted if key in self._alerted]
        chosen = dict.fromkeys(k for k in (*first, *alerting, *self._ranked) if k in figures)
        return {key: figures[key] for key in list(chosen)[: settings.limit]}

    def refresh(self) -> None:
        settings, began = self._settings, time.monotonic()
        with self._lock:
            self._read_alerts()
        if began < self._rest_until or not settings.limit:
            return
        tally = lifetime_tally(self._state, self._model)
        key_count = self._state.model(self._model).key_count
        version = tally.observations, key_count
        changed, self._scanned = version != self._scanned, version
        if settings.top and changed:
            ranked = top(self._state, self._model, settings.by, min(settings.top, settings.limit))
            self._ranked = [entry["key"] for entry in ranked]
        unheard = self._missed_alerts or (changed and self._activity is None)
        if settings.alerting and self._episodic and unheard:
            self._missed_alerts = False
            if tally.alerts:
                self._find_episodes()
        # A first scan also compiles its kernels, which says nothing of what the next will cost.
        cost = min(time.monotonic() - began, key_count * _MOST_SECONDS_A_KEY)
        self._rest_until = began + cost / _SCAN_SHARE

    def _is_heard(self, key: str, n: float) -> bool:
        """Only later events can end an episode, and they may never come."""
        now, heard = time.monotonic(), self._heard
        known, since = heard.pop(key, (n, now))
        heard[key] = n, since if n == known else now
        if len(heard) > 4 * (self._settings.limit + RECENT_ALERTS):
            del heard[next(iter(heard))]
        return now - heard[key][1] < SILENT_SECONDS + self.family.policy.window

    def _read_alerts(self) -> None:
        recent = list(self._activity.alerts.get(self._model, ())) if self._activity else []
        new = [alert for alert in recent if alert.at > self._read_until]
        self._missed_alerts |= len(new) == RECENT_ALERTS
        for key, at, _ in new:
            self._alerted.pop(key, None)
            self._alerted[key] = self._read_until = at
        self._trim()

    def _find_episodes(self) -> None:
        found: list[tuple[float, str]] = []
        most = self._settings.limit
        for keys, rows, shared in self._state.scan(self._model):
            alerting = np.flatnonzero(np.asarray(self.family.parameters(rows, shared)["alerting"]))
            surprise = rows.field(Header.surprise)
            strangest = alerting[np.argsort(-surprise[alerting])[:most]]
            found += zip(surprise[strangest], keys.take(strangest).to_strings(), strict=True)
        with self._lock:
            self._alerted = {key: -np.inf for _, key in sorted(found)[-most:]} | self._alerted
            self._trim()

    def _trim(self) -> None:
        """Keep spares, to take the places of keys whose episodes have ended."""
        surplus = len(self._alerted) - self._settings.limit - RECENT_ALERTS
        if surplus > 0:
            self._missed_alerts = True
            self._alerted = dict(list(self._alerted.items())[surplus:])

    def _look_up(self, keys: list[str]) -> dict[str, dict[str, float]]:
        by_shard: dict[int, dict[str, Any]] = {}
        for key, found in zip(keys, self._state.find(self._model, keys), strict=True):
            if found:
                by_shard.setdefault(id(found.shared), {})[key] = found
        figures = {}
        for group in by_shard.values():
            rows, shared = zip(*group.values(), strict=True)
            columns = _figures(self.family, list(rows), shared[0])
            for i, key in enumerate(group):
                figures[key] = {name: float(column[i]) for name, column in columns.items()}
                figures[key] |= _latest(rows[i])
        return figures


def _latest(row: Floats) -> dict[str, float]:
    figures = {"n": Header(row).n}
    for point in trace.points(values_of(row)[-trace.Point.dtype.itemsize :]):
        figures |= {"value": point["value"], "usual": point["usual"]}
        if point["lower"] is not None:
            figures |= {"usual_lower": point["lower"], "usual_upper": point["upper"]}
    return figures


def _figures(family: Family[Any], each: list[Any], shared: Any) -> Mapping[str, Any]:
    rows = Rows.joined(each)
    parameters = family.parameters(rows, shared)
    extras = {name: parameters[name] for name in ("recent_rate", "alerting") if name in parameters}
    return family.estimates(rows, shared, _LEVEL)._asdict() | extras
