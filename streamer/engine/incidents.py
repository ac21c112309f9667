"""From a batch's episodes to a shard's incidents."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from msgspec import structs

from streamer.columns import Column, Floats, Ints, Sparse, Texts
from streamer.config.models import Definition
from streamer.detect import budget, explain, trace
from streamer.detect.budget import Budget
from streamer.detect.explain import Shares
from streamer.detect.incidents import Incident, incident_id
from streamer.detect.lapses import patience
from streamer.detect.transitions import (
    ACCEPTED,
    AMENDED,
    DELETED,
    ENDED,
    LAPSED,
    RECOVERED,
    WORSENED,
    Transition,
)
from streamer.engine.keys import tags_of
from streamer.engine.shard import Shard
from streamer.forecast.family import Family
from streamer.forecast.inputs import Observations
from streamer.state.layout import length_of
from streamer.state.sections import CONTRIBUTORS, section_of

NO_SHARES = Shares(np.zeros((0, explain.SHARE)), np.zeros(0, np.int64), np.zeros(0, np.int64))

_ENDINGS = {RECOVERED: "recovered", ACCEPTED: "accepted", DELETED: "deleted"}
_DIRECTIONS = {1: "high", -1: "low", 0: None}


def _by_surprise(family: Family[Any]) -> bool:
    """Whether events have no one number, so that labels are compared by their surprise."""
    several = family.multivariate and len(family.inputs) > 1
    return not family.settings.every and (several or not (family.continuous or family.rated))


def shares_of(
    family: Family[Any], events: Observations, predictions: Mapping[str, Column]
) -> Shares:
    """Return what each event adds to the labels of `explain_by`."""
    names, numbers, counts = family.settings.explain_by, events.numbers, np.ones(len(events.times))
    if not names or len(names) != len(events.explainers):  # another instance may have routed them
        return NO_SHARES
    if _by_surprise(family):
        totals = -np.asarray(predictions["log_prob"])
    elif family.rated and numbers.shape[1] == 2:  # successes may come apart from their trials
        totals, counts = np.nan_to_num(numbers).T
        counts = np.maximum(counts, 1e-9)
    else:
        totals = numbers[:, 0] if numbers.shape[1] else counts
    fields = [(name, it, tags_of(it)) for name, it in zip(names, events.explainers, strict=True)]
    return explain.shares_of(fields, counts, totals)


def _rounded(usual: float, value: float) -> float:
    """It is an estimate, so it has only the digits that measure the departure."""
    gap = min(abs(value - usual), abs(usual))
    return round(usual, 3 - math.floor(math.log10(gap))) if 0 < gap < math.inf else usual


def update_incidents(
    definition: Definition,
    shard: Shard,
    slots: Ints,
    observations: Observations,
    predictions: Mapping[str, Column],
    shares: Shares | None,
) -> None:
    """Open, amend and resolve a shard's incidents, after its family has learned a batch."""
    episodes, family = predictions["episode"], definition.family
    assert isinstance(episodes, Sparse)
    if len(episodes.events) or family.settings.explain_by:
        shares = shares or shares_of(family, observations, predictions)
        _Update(definition, shard, slots, observations, predictions, shares).run()
    else:
        shard.ledger.budget[Budget.watched] += len(slots)


class _Update:
    """One batch in which an episode has changed, or whose labels `explain_by` must learn."""

    def __init__(
        self,
        definition: Definition,
        shard: Shard,
        slots: Ints,
        observations: Observations,
        predictions: Mapping[str, Column],
        shares: Shares,
    ) -> None:
        self._definition, self._family, self._shard = definition, definition.family, shard
        self._slots, self._seen = slots, observations
        self._predictions, self._shares = predictions, shares
        self._absorbed = 0

    def run(self) -> None:
        episodes, traces = self._sparse("episode"), self._sparse("trace")
        records, ledger = episodes.values, self._shard.ledger
        admitted, floats = np.zeros(len(records), np.bool_), records.view(np.float64)
        policy, rows = self._family.policy, floats.reshape(-1, length_of(Transition))
        budget.admit(ledger.budget, rows, len(self._slots), policy, admitted)
        if admitted.any() or (ledger.open and len(records)):
            ended = np.cumsum(records["news"] == ENDED) - 1
            for j, key in self._of_note(episodes, admitted):
                record = dict(zip(Transition.dtype.names or (), records[j].item(), strict=True))
                if record["news"] == ENDED:
                    self._resolve(key, record, traces.values[ended[j]])
                elif admitted[j] or key in ledger.open:
                    self._update(key, record)
        self._absorb(len(self._slots))

    def _of_note(self, episodes: Sparse, admitted: np.ndarray) -> list[tuple[int, str]]:
        """Return the records that may change an incident, with their keys. Most change none."""
        news = np.flatnonzero(episodes.values["news"])
        slots, kinds = self._slots[episodes.events[news]], episodes.values["news"][news]
        order = np.argsort(slots, kind="stable")
        amends = kinds[order] == AMENDED
        outdone = order[:-1][amends[:-1] & amends[1:] & (np.diff(slots[order]) == 0)]
        news, slots = np.delete(news, outdone), np.delete(slots, outdone)
        distinct, places = np.unique(slots, return_inverse=True)
        keys = self._shard.keys_at(distinct).to_strings()
        wanted = np.array([key in self._shard.ledger.open for key in keys], np.bool_)
        wanted[places[admitted[news]]] = True
        chosen = wanted[places]
        return [(j, keys[k]) for j, k in zip(news[chosen].tolist(), places[chosen], strict=True)]

    def _update(self, key: str, record: dict[str, Any]) -> None:
        ledger, i = self._shard.ledger, int(record["event"])
        old = ledger.open.get(key)
        incident = structs.replace(old or self._new(key, record), **self._facts(record, not old))
        if record["news"] != AMENDED and self._family.settings.explain_by:
            incident = structs.replace(incident, explained_by=self._explanation(i, record))
        if old is None or record["kind"] == WORSENED:
            ledger.announce(incident, self._is_live(i))
        else:
            ledger.amend(incident)

    def _resolve(self, key: str, record: dict[str, Any], values: Floats) -> None:
        ledger, end = self._shard.ledger, record["time"]
        if record["kind"] == LAPSED:
            span = patience(self._family.policy, self._family.fading.expire_after)
            ledger.lapse(key, end, span, trace.packed(values))
        if not (incident := ledger.open.get(key)):
            return
        ledger.amend(structs.replace(incident, **self._facts(record, False)))
        if not incident.timed:
            end = self._seen.arrived
        elif record["kind"] == DELETED:
            end += self._family.fading.expire_after
        elif record["kind"] == RECOVERED:
            end = record["back"] or end
        live = self._is_live(int(record["event"]))
        ledger.resolve(key, _ENDINGS[record["kind"]], end, trace.packed(values), live)

    def _new(self, key: str, record: dict[str, Any]) -> Incident:
        name, timed = self._definition.name, not math.isnan(self._seen.times[int(record["event"])])
        # A key that has expired counts from 0 again, so its time is needed too.
        identity = incident_id(name, key, record["n"], record["start"] if timed else None)
        start = record["start"] if timed or self._family.policy.min_duration else self._seen.arrived
        direction = _DIRECTIONS[int(record["direction"])]
        began: dict[str, Any] = {"start": start, "n": int(record["n"]), "timed": timed}
        return Incident(id=identity, model=name, key=key, direction=direction, **began)

    def _facts(self, record: dict[str, Any], opens: bool) -> dict[str, Any]:
        family, i, facts = self._family, int(record["event"]), {"score": round(record["score"], 1)}
        if family.continuous or family.rated:
            value, usual, settings = record["value"], record["usual_then"], family.settings
            why = family.why(value, usual, record["reason"])
            if settings.measure not in (None, "count") and len(settings.value) == 1:
                why = f"{settings.measure} of {settings.value[0]}: {why}"
            return facts | {"value": value, "usual": _rounded(usual, value), "why": why}
        if opens:  # by an event that alerted, so its line has the labels
            told = {
                name: self._sparse(name).take(np.array([i])).values for name in ("usual", "why")
            }
            # A network's `usual` is a column of NaN, as it has no one label.
            facts |= {name: it[0] for name, it in told.items() if len(it) and it.dtype == object}
            if isinstance(
                label := self._predictions.get("label", self._predictions["value"]), Texts
            ):
                facts["value"] = label.take(slice(i, i + 1)).to_strings()[0]
        return facts

    def _is_live(self, i: int) -> bool:
        seen = self._seen
        now = seen.times[i] if seen.nows is None else max(seen.nows[i], seen.times[i])
        now = seen.arrived if math.isnan(seen.times[i]) else now
        return self._definition.is_live(float(now), seen.arrived)

    def _explanation(self, i: int, record: dict[str, Any]) -> list[dict[str, Any]]:
        self._absorb(i + 1)
        family, row = self._family, self._shard.row_at(self._slots[i])
        if family.multivariate and record["reason"] and not _by_surprise(family):
            return []  # the shares are of the first field
        adds_up = family.settings.adds_up and len(family.inputs) == 1
        ratio = record["value"] / max(record["usual_then"], 1e-100) if adds_up else None
        direction = 1.0 if _by_surprise(family) else record["direction"]
        names = family.settings.explain_by
        return explain.explanation(section_of(row, CONTRIBUTORS), names, direction, ratio)

    def _absorb(self, end: int) -> None:
        """Contributors learn in step with the questions that are put to them."""
        settings, done = self._family.settings, self._absorbed
        if not (settings.explain_by and len(self._shares.starts)) or done >= end:
            return
        away, most = np.asarray(self._predictions["away"]), explain.most_shares(settings.explain_by)
        away = away if self._seen.paused is None else away | self._seen.paused  # so it is not usual
        slots, windowed = self._slots[:end], bool(settings.every)
        with self._shard.changing(slots[done:]) as arena:
            while done < end:
                done, lacking = explain.absorb(
                    arena.heap, slots, self._shares, away, most, windowed, done
                )
                arena.reserve(lacking)
        self._absorbed = end

    def _sparse(self, name: str) -> Sparse:
        column = self._predictions[name]
        assert isinstance(column, Sparse)
        return column
