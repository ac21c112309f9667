"""Incidents, and a key's values over time."""

import math
import time
from collections.abc import Iterator
from typing import Any

from streamer.detect import trace
from streamer.detect.incidents import Incident, values_of
from streamer.errors import ConfigError, NotFoundError
from streamer.forecast.family import Family
from streamer.forecast.settings import seconds
from streamer.query.forecast import forecast
from streamer.query.state import Found, State
from streamer.state.rows import Header
from streamer.time.clock import UNSET
from streamer.time.zones import iso

_FORECAST_STEPS = 32
_FORECAST_SHARE = 1 / 3  # of the time that the values span
_ON_A_TIMELINE = 100  # incidents


def incidents(
    state: State,
    model: str | None = None,
    key: str | None = None,
    only_open: bool = False,
    since: str | None = None,
    limit: int | None = None,
) -> list[Incident]:
    """Return them newest first. `since` keeps those that were open at any time in that span."""
    try:
        span = seconds(since) if since else math.inf
    except ValueError as error:
        raise ConfigError(f"since: {error}") from None
    found = [
        incident
        for name in ([state.model(model).name] if model else list(state.engine.models))
        for incident in _of_model(state, name, key, only_open, now_of(state, name) - span, limit)
    ]
    return sorted(found, key=lambda it: (it.start, it.id), reverse=True)[:limit]


def now_of(state: State, model: str) -> float:
    """Return a model's event time, or the machine's if it has none."""
    return now if (now := state.model(model).now) > -math.inf else time.time()


def _of_model(
    state: State, model: str, key: str | None, only_open: bool, after: float, limit: int | None
) -> Iterator[Incident]:
    held, stored = {it.id: it for it in state.held_incidents().values() if it.model == model}, []
    if state.reader and not only_open:
        where = "model = ? AND _end >= ?" + " AND key = ?" * (key is not None)
        values = [model, after, *([] if key is None else [key])]
        stored = state.reader.incidents(where, values, limit or -1)
    for it in (held | {it.id: it for _, it in stored if it.id not in held}).values():
        if key in (None, it.key) and (it.end is None or (not only_open and it.end >= after)):
            yield it


def incident(state: State, identity: str) -> dict[str, Any]:
    found = state.held_incidents().get(identity)
    if found is None and state.reader:
        found = next((it for _, it in state.reader.incidents("id = ?", [identity])), None)
    if found is None:
        raise NotFoundError(f"there is no incident {identity!r}; `streamer incidents` lists them")
    values = found.values
    if found.ending is None and found.key is not None:
        [row] = state.find(found.model, [found.key])
        values = values_of(row.row) if row else b""
    model = state.engine.models.get(found.model)  # it may have left the config
    axes = _axes(model.family) if model else {"measured": "value", "timezone": "UTC"}
    return _placed(found) | axes | {"values": _points(values, found.timed)}


def timeline(state: State, model: str, key: str) -> dict[str, Any]:
    found = state.require(model, key)
    timed, values = Header(found.row).clock_state != UNSET, values_of(found.row)
    return {
        "values": _points(values, timed),
        "incidents": [_placed(it) for it in incidents(state, model, key, limit=_ON_A_TIMELINE)],
        "forecast": _ahead(state, model, found, trace.points(values)) if timed and values else [],
        **_axes(state.family(model)),
    }


def _axes(family: Family[Any]) -> dict[str, str]:
    """Say what the values are. A key of several fields keeps the first one's."""
    settings = family.settings
    name = settings.value[0] if family.multivariate or len(settings.value) == 1 else "value"
    if family.rated and not settings.measure:
        name = "rate"
    elif settings.every:
        name = "events" if family.measure == "count" else f"{family.measure} of {name}"
    measured = f"{name} per {settings.every}" if settings.every else name
    return {"measured": measured, "timezone": settings.timezone}


def _placed(it: Incident) -> dict[str, Any]:
    """Without event time, values go by `n`, and so must their incident."""
    if it.timed:
        return it.shown()
    last = int(trace.points(it.values)[-1]["time"]) if it.values else None
    return it.shown() | {"first_n": it.n, "last_n": last}


def _ahead(state: State, model: str, found: Found, points: list[dict[str, Any]]) -> list[Any]:
    family = state.family(model)
    span = _FORECAST_SHARE * (points[-1]["time"] - points[0]["time"])
    step = max(span / _FORECAST_STEPS, 1e-3)
    try:
        return forecast(family, found, f"{max(span, step):f}s", f"{step:f}s", trace.LEVEL)
    except ConfigError:  # it has no one number
        return []


def _points(values: bytes, timed: bool) -> list[dict[str, Any]]:
    return [
        it | ({"time": iso(it["time"])} if timed else {"time": None, "n": int(it["time"])})
        for it in trace.points(values)
    ]
