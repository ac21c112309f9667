"""The window stage of one model: events go into a shard's rows, and closed windows come out."""

import math
from itertools import compress
from typing import NamedTuple

import numpy as np

from streamer.columns import Bools, Column, Floats, Ints
from streamer.config.models import Definition
from streamer.detect.budget import Budget
from streamer.detect.explain import Shares
from streamer.engine.events import Events
from streamer.engine.keys import tags_of
from streamer.engine.shard import Shard
from streamer.forecast.inputs import Observations
from streamer.state.rows import Rows
from streamer.state.sections import COUNTER, WINDOWS, section_of, with_sections
from streamer.windows import closing, opening
from streamer.windows.closing import Closed, Harvest
from streamer.windows.expiry import has_come_back
from streamer.windows.plan import DISTINCT, Calendar, Plan
from streamer.windows.rows import NEVER
from streamer.windows.sketches import MOST_CELLS

# In one step, so that neither input nor a query waits long for it.
_MOST_WINDOWS, _MOST_NUMBERS, _MOST_SHARES = 1 << 14, 1 << 17, 1 << 16


class Step(NamedTuple):
    """Some closed windows, in order of time."""

    slots: Ints
    events: Events
    shares: Shares
    facts: np.ndarray  # of Closed.dtype
    measured: Floats  # before thin windows were shrunk
    visited: Ints  # the slots that were looked at
    expired: Ints  # those of them whose keys end after these windows


class Windowing:
    """It holds a model's settings, and no state."""

    def __init__(self, definition: Definition) -> None:
        self._family = family = definition.family
        self._calendar = Calendar(family.settings.window, family.settings.timezone)
        self._plan = Plan.of(family, definition.counter, self._calendar)

    def add(self, shard: Shard, events: Events, shares: Shares) -> Floats:
        """Return for each event 0, or the lateness that would have let it in, or a code below 0."""
        (keys, it), local = events, self._calendar.local
        numbers, lateness = it.numbers, np.zeros(keys.size)
        if self._plan.measure == DISTINCT:
            hashes = [np.where(each.lengths > 0, tags_of(each), np.nan) for each in it.labels]
            numbers = np.column_stack(hashes)
        assert it.nows is not None
        slots, done = shard.bring(keys), 0
        shard.timers.cover(shard.resident)
        batch = opening.Arrivals(
            slots,
            local(it.times),
            local(it.nows),
            local(np.zeros(0) if it.limits is None else it.limits),
            np.ascontiguousarray(numbers),
            shares,
            float(local(np.array([it.arrived]))[0]),
            shard.ledger.budget,
            np.empty(MOST_CELLS, np.int64),
            shard.timers.dues,
            lateness,
            local(np.zeros(0) if it.fronts is None else it.fronts),
        )
        with shard.changing(slots, briefly=True) as arena:
            while True:
                done, lacking = opening.add_events(self._plan, arena.heap, batch, done)
                if done == len(slots):
                    break
                arena.reserve(lacking)
        shard.timers.moved(slots)
        return lateness

    def close(self, shard: Shard, number: int, most_keys: int) -> Step | None:
        """Take some of the windows that are due. The caller feeds them, and then calls `finish`."""
        plan = self._plan
        now = max(float(self._calendar.local(np.array([shard.now.time]))[0]), -NEVER)
        if not len(slots := shard.due(number, now, min(most_keys, _MOST_WINDOWS))):
            return None
        size = min(_MOST_WINDOWS, _MOST_NUMBERS // plan.width)
        out = Harvest.blank(plan, size, _MOST_SHARES if plan.most_shares > 1 else 1)
        expired = np.zeros(len(slots), np.bool_)
        with shard.changing(slots, briefly=True) as arena:
            visited = closing.close(plan, arena.heap, slots, shard.ledger.budget, now, out, expired)

        facts = out.facts[: out.used[0]].view(Closed.dtype).ravel()
        shard.ledger.budget[Budget.open_windows] -= np.count_nonzero(facts["events"])
        owners = facts["slot"].astype(np.int64)
        keys = shard.keys_at(owners)
        order = np.lexsort((tags_of(keys), facts["window"]))  # slots differ after a restart
        facts, measured = facts[order], self._arranged(out.numbers[order], facts["events"][order])
        observations = self._observations(facts, measured, out.centres[order])
        shares = Shares(out.shares.records, out.shares.starts[order], out.shares.ends[order])
        events = Events(keys.take(order), observations)
        return Step(owners[order], events, shares, facts, measured, slots[:visited], slots[expired])

    def finish(self, shard: Shard, step: Step) -> None:
        if len(step.expired):
            self._expire(shard, step.expired)
        with shard.changing(step.visited) as arena:
            closing.schedule(self._plan, arena.heap, step.visited, shard.timers.dues)
        shard.timers.moved(step.visited)

    def warm_up(self, shard: Shard) -> None:
        """So that the first window to close need not wait for these kernels."""
        slots, out = np.zeros(0, np.int64), Harvest.blank(self._plan, 0, 1)
        with shard.changing(slots) as arena:
            closing.close(
                self._plan, arena.heap, slots, shard.ledger.budget, 0.0, out, np.zeros(0, np.bool_)
            )
            closing.schedule(self._plan, arena.heap, slots, shard.timers.dues)

    def lines(
        self, step: Step, predictions: dict[str, Column], away: Bools
    ) -> tuple[dict[str, Column], Ints]:
        """Return the step's predictions as users see them, and which of them have a line."""
        facts, times = step.facts, step.events.observations.times
        place: dict[str, Column] = {
            "window": self._calendar.names(times),
            "events": facts["events"].astype(np.int64),
        }
        if (facts["trust"] < 1).any():
            value, log_prob = (np.asarray(predictions[name]) for name in ("value", "log_prob"))
            shrunk = np.isfinite(step.measured).sum(axis=1) * np.log(facts["trust"])
            measured = step.measured.reshape(value.shape)
            predictions = predictions | {"value": measured, "log_prob": log_prob + shrunk}
        return place | predictions, np.flatnonzero((facts["expected"] > 0) | away)

    def _expire(self, shard: Shard, slots: Ints) -> None:
        """A key that has since come back keeps its open windows, and starts anew with them."""
        shard.end_incidents(slots, self._plan.every)
        rows = [shard.row_at(slot) for slot in slots]
        back = np.array(list(map(has_come_back, rows)))
        shard.erase(slots[~back])
        kept = (
            {kind: section_of(row, kind) for kind in (COUNTER, WINDOWS)}
            for row in compress(rows, back)
        )
        fresh = [with_sections(self._family.new_row(), sections) for sections in kept]
        with shard.changing(slots[back]) as arena:
            arena.write(slots[back], Rows.joined(fresh))

    def _arranged(self, numbers: Floats, events: Floats) -> Floats:
        """Return a column for each of the family's inputs."""
        if self._plan.ragged:
            return numbers[:, : max(int((numbers != math.inf).any(axis=0).sum()), 1)].copy()
        if self._family.likelihood == "binomial":  # where they are separate events, a window's
            trials = events if numbers.shape[1] == 1 else numbers[:, 1]  # successes may be more
            return np.column_stack((numbers[:, 0], np.maximum(trials, numbers[:, 0])))
        return numbers

    def _observations(self, facts: np.ndarray, measured: Floats, centres: Floats) -> Observations:
        numbers, shown, utc = measured, None, self._calendar.utc
        if (thin := facts["trust"] < 1).any():
            numbers, centres = measured.copy(), centres[thin, : measured.shape[1]]
            numbers[thin] = centres + (measured[thin] - centres) * facts["trust"][thin, None]
            if measured.shape[1] == 1:
                shown = (np.log if self._family.policy.logged else np.copy)(measured[:, 0])
        return Observations(
            numbers,
            (),
            utc(facts["window"] * self._plan.every),
            utc(facts["due"].copy()),
            paces=facts["pace"].copy(),
            paused=facts["partial"] > 0,
            spans=facts["span"].copy(),
            measured=shown,
        )
