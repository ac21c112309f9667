"""A model's window settings, as kernels take them, and where its windows lie on the clock."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamer.columns import Floats, Texts
from streamer.detect.explain import most_shares
from streamer.forecast.family import Family
from streamer.forecast.inputs import MAX_DIMENSIONS, Vector
from streamer.time.zones import DAY, WEEK, iso, utc_offsets

# The first three give 0 for an empty window.
COUNT, SUM, DISTINCT, MEAN, PERCENTILE, MIN, MAX = range(7)
_MEASURES = {"count": COUNT, "sum": SUM, "distinct": DISTINCT, "mean": MEAN, "min": MIN, "max": MAX}

_MONDAY = 4 * DAY  # 1970 began on a Thursday
_FEWEST_TO_ACCEPT = 32  # windows: a little more than an episode needs


class Calendar(NamedTuple):
    """Windows of a day or more start at local midnight, so their clock is the zone's."""

    every: float
    timezone: str

    def local(self, times: Floats) -> Floats:
        if self.every < DAY:
            return times
        return times + np.nan_to_num(utc_offsets(self.timezone, times)) - self._origin

    def utc(self, local: Floats) -> Floats:
        if self.every < DAY:
            return local
        wall = local + self._origin
        # Of two midnights it is the first, and where there is none, the hour after.
        early, late = (wall - utc_offsets(self.timezone, wall + it) for it in (-DAY, DAY))
        only_late = (self.local(early) != local) & (self.local(late) == local)
        return np.where(only_late, late, early)

    def names(self, starts: Floats) -> Texts:
        distinct, places = np.unique(starts, return_inverse=True)
        return Texts.of(map(iso, distinct.tolist())).take(places)

    @property
    def _origin(self) -> float:
        return 0.0 if self.every % WEEK else _MONDAY


class Plan(NamedTuple):
    """Times are on the calendar's clock, and a window is known by its start over `every`."""

    every: float
    lateness: float
    measure: int
    quantile: float
    width: int  # the numbers in an observation
    ragged: bool  # they come as arrays, of any length
    zeros: bool  # whether an empty window is an observation
    runs: bool  # whether many of those may be one
    counter: bool
    most_shares: int  # for `explain_by`, in a window
    acceptance: float  # the windows after which a key that has stopped is taken to be gone
    expire_after: float
    pauses: Floats
    row_length: int

    @staticmethod
    def of(family: Family[Any], counter: bool, calendar: Calendar) -> "Plan":
        settings, name = family.settings, family.measure
        measure = _MEASURES.get(name, PERCENTILE)
        ragged = any(isinstance(it, Vector) for it in family.reads)
        return Plan(
            settings.window,
            settings.allowed_lateness,
            measure,
            float(name[1:]) / 100 if measure == PERCENTILE else math.nan,
            MAX_DIMENSIONS if ragged else max(len(family.reads), 1),
            ragged,
            measure <= DISTINCT and (family.multivariate or len(family.inputs) == 1),
            family.takes_runs,
            counter,
            most_shares(settings.explain_by),
            max(float(math.ceil(family.policy.accept_nothing_after / settings.window)), 1.0)
            + _FEWEST_TO_ACCEPT * (not family.takes_runs),
            family.fading.expire_after,
            calendar.local(family.fading.pauses.ravel()).reshape(-1, 2),
            family.row_length,
        )
