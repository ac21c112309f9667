"""What the server keeps up in the background: recent history, and the keys to export."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import orjson

from streamer.engine.model import ShardedModel
from streamer.errors import StreamerError
from streamer.query.activity import Activity
from streamer.query.groups import together
from streamer.query.state import State
from streamer.serve.exported import ExportedKeys
from streamer.time.zones import iso

log = logging.getLogger(__name__)

_TICK = 1.0
_HISTORY = 300  # ticks


class _Moment(NamedTuple):
    time: float
    events: int
    fits: dict[str, tuple[int, float]]  # by model: predictions scored, and their total log_prob


def _standing(model: ShardedModel) -> dict[str, Any]:
    """It takes no lock, so that a busy daemon is not taken for a frozen one."""
    shards, now = list(model.shards.values()), model.now
    return {
        "now": iso(now) if math.isfinite(now) else None,
        "open": sum(len(shard.ledger.open) for shard in shards),
        "every": model.family.settings.every,
        "together": together(model),
    }


class Monitor:
    """A state and its daemon's activity, as the server's endpoints read them."""

    def __init__(self, state: State, activity: Activity | None) -> None:
        self.state, self.activity = state, activity
        self._history: deque[_Moment] = deque(maxlen=_HISTORY)
        self._exported: dict[str, ExportedKeys] = {}
        self._lock = threading.Lock()
        self._closed = threading.Event()
        for job in (self._remember, self._refresh):
            threading.Thread(target=self._repeat, args=[job], name="monitor", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    @property
    def ready(self) -> bool:
        return self.activity is None or self.activity.ready

    def exported(self, model: str) -> ExportedKeys:
        with self._lock:
            known = self._exported.get(model)
            if not known or known.family.settings != self.state.family(model).settings:
                known = self._exported[model] = ExportedKeys(self.state, self.activity, model)
            return known

    def recent_log_prob(self, model: str) -> float:
        """Return the mean log_prob of the last five minutes' predictions."""
        tally, history = self.state.model(model).tally, list(self._history)
        full = len(history) == _HISTORY
        scored, total = history[0].fits.get(model, (0, 0.0)) if full else (0, 0.0)
        with self.state.engine.lock:
            scored, total = tally.scored - scored, tally.log_prob_sum - total
        return total / scored if scored > 0 else math.nan

    def status(self) -> dict[str, Any]:
        """What the daemon is doing: each model's now, open incidents, lag and throughput."""
        activity, models = self.activity, list(self.state.engine.models.values())
        facts = {
            "time": iso(time.time()),
            "timezone": models[0].family.settings.timezone if models else "UTC",
            "models": {model.name: _standing(model) for model in models},
        }
        if activity is None:
            return facts | {"live": False, "ready": True}
        return facts | {
            "live": True,
            "ready": activity.ready,
            "events": activity.events,
            "rejected": dict(activity.rejected),
            "lag": activity.progress().get("lag"),
            "events_per_second": [
                round((later.events - earlier.events) / (later.time - earlier.time), 1)
                for earlier, later in pairwise(list(self._history))
            ],
        }

    def alerts(self, model: str) -> dict[str, Any]:
        """A model's latest alerts since the daemon started, as predictions, newest first."""
        self.state.model(model)
        recent = list(self.activity.alerts.get(model, ())) if self.activity else []
        return {"alerts": [orjson.Fragment(alert.line) for alert in reversed(recent)]}

    def _remember(self) -> None:
        if self.activity:
            with self.state.engine.lock:
                models = self.state.engine.models.items()
                fits = {name: (m.tally.scored, m.tally.log_prob_sum) for name, m in models}
            self._history.append(_Moment(time.monotonic(), self.activity.events, fits))

    def _refresh(self) -> None:
        for model in self.state.engine.models:
            self.exported(model).refresh()

    def _repeat(self, job: Callable[[], None]) -> None:
        reported = ""
        while not self._closed.is_set():
            try:
                job()
            except Exception as error:
                if not self._closed.is_set() and reported != (reported := str(error)):
                    unexpected = not isinstance(error, StreamerError)
                    log.warning("per-key metrics may be stale: %s", error, exc_info=unexpected)
            self._closed.wait(_TICK)
