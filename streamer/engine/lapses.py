"""Ending the incidents of keys that have long been silent."""

import math
from typing import Any

from msgspec import structs

from streamer.columns import Texts
from streamer.detect.budget import Budget
from streamer.detect.incidents import Incident, values_of
from streamer.detect.lapses import patience, resume, time_left
from streamer.engine.shard import Shard
from streamer.forecast.family import Family
from streamer.state.rows import Header, Rows
from streamer.time.zones import HOUR


def end_silent(family: Family[Any], shard: Shard) -> None:
    """All windows that are due must have closed. With no event time, now is the latest arrival."""
    ledger, timed = shard.ledger, shard.now.time > -math.inf
    now = shard.now.time if timed else float(ledger.budget[Budget.latest])
    if now <= ledger.next_lapse or not ledger.open:
        return
    span = patience(family.policy, family.fading.expire_after)
    ledger.next_lapse = now + span
    for key, incident in list(ledger.open.items()):
        if key is None:
            continue
        if not incident.timed:
            _lapse_by_arrival(family, shard, key, incident, now, span)
            left = HOUR
        elif (left := incident.start + span - now) < 0 and timed:  # which spares reading most rows
            row = shard.row_at(shard.bring(Texts.of([key]))[0])
            if (left := time_left(row, now, span, family.fading.pauses)) < 0:
                ledger.lapse(key, Header(row).clock, span, values_of(row))
                continue
        ledger.next_lapse = min(ledger.next_lapse, now + left)


def _lapse_by_arrival(
    family: Family[Any], shard: Shard, key: str, incident: Incident, now: float, span: float
) -> None:
    """A row holds no time of arrival, so the incident notes when the key's `n` last moved."""
    slots = shard.bring(Texts.of([key]))
    row = shard.row_at(slots[0])
    n, since = incident.heard or (-1, now)
    if n != Header(row).n:
        shard.ledger.amend(structs.replace(incident, heard=(int(Header(row).n), now)))
    elif now - since > span:
        shard.ledger.lapse(key, since, span, values_of(row))
        resume(row, now if family.policy.min_duration else 0.0)
        with shard.changing(slots) as arena:
            arena.write(slots, Rows.of(row))
