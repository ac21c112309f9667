"""Scoring alerts against labelled incidents.

An incident counts once, however long it lasts and however many alerts fall in it. There is no point
adjustment, under which even random alerts score well (Kim and others, 2022).
"""

import math
from typing import NamedTuple

import numpy as np

from streamer.columns import Bools, Floats, Ints
from streamer.jit import kernel

# Labels are loose, so an alert this many of a key's events outside one still catches the incident.
EARLY, LATE = 2, 5
# A false alert within either span of the last one counted wakes nobody again.
QUIET_EVENTS, QUIET_SECONDS = 3, 1800.0


class Detections(NamedTuple):
    """How many incidents there were and were caught, and how many false alarms were raised."""

    incidents: int
    caught: int
    false: int

    def summary(self) -> dict[str, float]:
        alarms = self.caught + self.false
        return self._asdict() | {
            "recall": self.caught / self.incidents if self.incidents else math.nan,
            "precision": self.caught / alarms if alarms else math.nan,
            "f1": 2 * self.caught / max(alarms + self.incidents, 1),
        }


class Truth:
    """The incidents of a stream: runs of a key's labelled events, joined where their margins touch.

    Each argument has an entry for each event, in the stream's order; times may be NaN. An event
    that is not `scored` raises no false alarm, and an incident that begins on one does not count.
    """

    def __init__(self, keys: Ints, times: Floats, labelled: Bools, scored: Bools) -> None:
        self._order = order = np.argsort(keys, kind="stable")
        self._keys, self._times, labelled = keys[order], times[order], labelled[order]
        marks, inside = np.flatnonzero(labelled), np.zeros(len(keys), np.bool_)
        for shift in range(-EARLY, LATE + 1):
            near = np.clip(marks + shift, 0, len(keys) - 1)
            inside[near[self._keys[near] == self._keys[marks]]] = True
        continues = np.r_[False, inside[:-1] & (np.diff(self._keys) == 0)]
        self._incident = np.cumsum(inside & ~continues) * inside  # numbered from 1
        numbers, firsts = np.unique(self._incident[marks], return_index=True)
        self._counted = numbers[scored[order][marks[firsts]]]
        self.normal = scored[order] & ~inside  # by key, and then in the stream's order

    def score(self, alerts: Bools) -> Detections:
        alerts = alerts[self._order]
        caught = int(np.isin(self._counted, self._incident[alerts]).sum())
        false = _false_alarms(np.flatnonzero(alerts & self.normal), self._keys, self._times)
        return Detections(len(self._counted), caught, false)


@kernel
def _false_alarms(alerts: Ints, keys: Ints, times: Floats) -> int:
    count, last = 0, -1
    for event in alerts:
        soon = event - last < QUIET_EVENTS or abs(times[event] - times[last]) < QUIET_SECONDS
        if last < 0 or keys[event] != keys[last] or not soon:
            count, last = count + 1, event
    return count
