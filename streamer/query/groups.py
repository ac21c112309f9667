"""Incidents at a glance: those that began together as one group, and their number over time."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from heapq import nlargest
from operator import attrgetter
from typing import Any, NamedTuple

from streamer.detect.incidents import Incident
from streamer.engine.model import ShardedModel
from streamer.query.catalogue import IncidentGroups
from streamer.query.incidents import now_of
from streamer.query.state import State
from streamer.time.zones import iso

# One cause reaches different keys over a few minutes, or over a few windows if those are longer.
_TOGETHER_SECONDS, _TOGETHER_WINDOWS = 300.0, 3
_STRIP_PARTS = 120
_STRIP_MARGIN = 0.02  # of its length, at each end
_ROUNDING = 0.0006  # starts are shown to the millisecond, and come back so as `from` and `to`
_SCORE = attrgetter("score")


class Outline(NamedTuple):
    """What grouping needs of an incident. Whole records are read only for those that are shown."""

    id: str
    model: str
    key: str | None
    start: float
    score: float  # infinite for a stream that has stopped, which matters most


def together(model: ShardedModel) -> float:
    """Return the seconds after a group's first incident within which others join it."""
    return max(_TOGETHER_SECONDS, _TOGETHER_WINDOWS * model.family.policy.window)


def groups(state: State, wanted: IncidentGroups) -> dict[str, Any]:
    models = [state.model(wanted.model).name] if wanted.model else list(state.engine.models)
    held = state.held_incidents()
    outlines = {model: _outlines(state, model, held, wanted) for model in models}
    found = [it for name in models for it in _grouped(outlines[name], together(state.model(name)))]
    found.sort(key=lambda it: (wanted.by == "score" and sum(map(_SCORE, it)), it[0].start))
    listed = [(it, nlargest(wanted.members, it, _SCORE)) for it in found[::-1][: wanted.limit]]
    records = held | _stored(state, {it.id for _, worst in listed for it in worst} - held.keys())
    return {
        "count": sum(map(len, found)),
        "group_count": len(found),
        "groups": [
            {
                "model": group[0].model,
                "start": iso(group[0].start),
                "size": len(group),
                "incidents": [records[it.id].shown() for it in worst if it.id in records],
            }
            for group, worst in listed
        ],
        "strip": _strip(state, outlines, wanted) if found else None,
    }


def _outlines(
    state: State, model: str, held: dict[str, Incident], wanted: IncidentGroups
) -> list[Outline]:
    rows = [
        (it.id, it.key, it.start, it.score)
        for it in held.values()
        if it.model == model and wanted.open in (None, it.ending is None)
    ]
    if state.reader and not wanted.open:
        rows += (it for it in state.reader.incident_outlines(model) if it[0] not in held)
    text = wanted.containing.lower()
    earliest, latest = _seconds(wanted.earliest, -math.inf), _seconds(wanted.latest, math.inf)
    found = (
        Outline(identity, model, key, start, math.inf if score is None else score)
        for identity, key, start, score in rows
        if earliest - _ROUNDING <= start <= latest + _ROUNDING and text in (key or "").lower()
    )
    return sorted(found, key=attrgetter("start", "id"))


def _seconds(time: datetime | None, otherwise: float) -> float:
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp() if time else otherwise


def _grouped(outlines: Iterable[Outline], seconds: float) -> list[list[Outline]]:
    found: list[list[Outline]] = []
    for outline in outlines:
        if not found or outline.start > found[-1][0].start + seconds:
            found.append([])
        found[-1].append(outline)
    return found


def _stored(state: State, identities: set[str]) -> dict[str, Incident]:
    if not (state.reader and identities):
        return {}
    where = "id IN (SELECT value FROM json_each(?))"
    return {it.id: it for _, it in state.reader.incidents(where, [json.dumps([*identities])])}


def _strip(
    state: State, outlines: dict[str, list[Outline]], wanted: IncidentGroups
) -> dict[str, Any]:
    """It runs from the first incident up to now, or to the last if the times were chosen."""
    outlines = {model: own for model, own in outlines.items() if own}
    first = min(own[0].start for own in outlines.values())
    last = max(own[-1].start for own in outlines.values())
    if wanted.latest is None:
        last = max(last, *(now_of(state, model) for model in outlines))
    margin = max(_STRIP_MARGIN * (last - first), _TOGETHER_SECONDS)
    first, last = first - margin, last + margin
    bars = [it for own in outlines.values() for it in _bars(own, first, last)]
    return {"from": iso(first), "to": iso(last), "parts": _STRIP_PARTS, "bars": bars}


def _bars(outlines: list[Outline], first: float, last: float) -> Iterator[dict[str, Any]]:
    parts = defaultdict(list)
    for outline in outlines:
        parts[int(_STRIP_PARTS * (outline.start - first) / (last - first))].append(outline)
    for part, own in parts.items():
        worst = max(own, key=_SCORE)
        yield {
            "model": worst.model,
            "part": part,
            "count": len(own),
            "first": iso(own[0].start),
            "last": iso(own[-1].start),
            "id": worst.id,
            "score": worst.score,
        }
