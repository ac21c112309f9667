"""The row of `beta` and `poisson`: counts and exposures, and what rate_watch.py keeps."""

import math

import numpy as np

from streamer.columns import Floats
from streamer.forecast import pooling
from streamer.forecast.numeric import side_of
from streamer.forecast.settings import Settings
from streamer.jit import inline_kernel
from streamer.state.rows import HEADER, Rows

# A row. For `beta`, counts are successes and exposures are trials.
COUNT = HEADER  # all that the posterior holds
EXPOSURE = HEADER + 1
RECENT = HEADER + 2  # a count and its exposure: a moving average
CURRENT = HEADER + 4  # a count and its exposure: since the last change
EVIDENCE = HEADER + 6  # the six CUSUMs, as likelihood ratios less 1
SHIFT = EVIDENCE + 6  # the log of the factor that opened the episode; 0 outside one
QUIET_LENGTH = SHIFT + 1  # enough for single trials, until an episode is near
USUAL = SHIFT + 1  # a count and its exposure: before the open episode
RETURN = SHIFT + 3  # a CUSUM of log evidence that the usual rate is back
DISPERSION = SHIFT + 4  # how many times more the counts vary than the model says
TICKET = SHIFT + 5  # in the pool
LENGTH = TICKET + 1

OUTGROWN = 10.0  # a rate that has lasted this many times as long as the usual one replaces it


@inline_kernel
def slowly(keep: float) -> float:
    """The watch remembers 8 times as long as the posterior, or it would absorb changes unseen."""
    return math.sqrt(math.sqrt(math.sqrt(keep)))


@inline_kernel
def fade(row: Floats, keep: float) -> None:
    for field in (COUNT, EXPOSURE, RECENT, RECENT + 1):
        row[field] *= keep
    if row[SHIFT]:
        row[USUAL] *= keep
        row[USUAL + 1] *= keep
    slow = slowly(keep)
    row[CURRENT] *= slow
    row[CURRENT + 1] *= slow
    for field in range(EVIDENCE, SHIFT):
        row[field] *= slow
    if keep < 1 / OUTGROWN:  # a silence this long ends an episode
        row[SHIFT] = 0.0


@inline_kernel
def report(pool: Floats, row: Floats) -> None:
    if len(pool):
        pooling.report(pool, row, TICKET, row[COUNT], row[EXPOSURE], 0.0)


def parameters(rows: Rows, settings: Settings, highest: float) -> dict[str, Floats]:
    """Return each key's recent rate, and whether it is in an episode that `alert_on` covers."""
    exposure, shift = rows.field(RECENT + 1), rows.field(SHIFT)
    recent = rows.field(RECENT) / np.where(exposure > 1e-200, exposure, np.nan)
    alerting = (shift != 0) & (shift * side_of(settings) >= 0)
    return {"recent_rate": np.minimum(recent, highest), "alerting": alerting.astype(float)}


def describe(row: Floats, settings: Settings, highest: float) -> dict[str, float | bool]:
    found = parameters(Rows.of(row), settings, highest)
    return {"recent_rate": found["recent_rate"].item(), "alerting": bool(found["alerting"].item())}
