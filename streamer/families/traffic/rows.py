"""What the model of counts keeps for a key. Rates are in events a window."""

from typing import NamedTuple

import numpy as np

from streamer.columns import Floats
from streamer.state.layout import Array, Float, Layout, Part
from streamer.state.rows import Header

WEEK_SLOTS, ANY_SLOT = 24, 24 + 168  # where they start: the day's come first
KNOWN, NEW_WEEKDAY, NEW_HOUR = range(3)  # how much of a time is new to a key


class Drift(Layout):
    """How far the rate is above its seasonal profile, in logs."""

    mean = Float()
    variance = Float()


class Run(Layout):
    """The latest windows that lean to one side, and their forecast from before they began."""

    drift = Part(Drift)
    first_variance = Float()
    start = Float()
    seen = Float()
    expected = Float()
    noise = Float()  # the variance of `seen`, were the rate known
    error = Float()  # the rate's relative variance, summed over the expected events
    bias = Float()  # how wrong the seasons may have been since its start, in logs
    routine = Float()  # the departure that is usual at these hours
    jump = Float()  # the size of a step that may have begun it, at a time never seen before
    excess = Float()  # of this side's evidence over the start of its tail, less the 1 of theory
    excesses = Float()


class Noise(Layout):
    """Variance over mean is 1 + excess * (rate / typical) ** power."""

    excess = Float()
    log_typical = Float()
    power = Float()
    excess_weight = Float()
    power_weight = Float()
    blocks = Float()
    seen = Float()  # these three are of the open block
    expected = Float()
    windows = Float()


class State(Layout):
    """All that each window may change."""

    born = Float()
    time = Float()  # the end of the last window
    offset = Float()  # of the time zone, then
    events = Float()  # ever
    last_event = Float()  # the end of its window
    scale = Float()
    profile = Float()  # in logs, for the last window
    novelty = Float()
    drift = Part(Drift)
    recent = Float()  # the drift's mean over the last hour or so
    diffusion = Float()  # the variance that the drift gains in an hour
    diffusion_weight = Float()
    sensitivity = Float()  # of the drift's mean to the log of the diffusion
    spread = Float()  # the variance about which the drift settles
    days = Float()  # over which that was learned
    record = Float()  # the highest rate before today, and today's
    highest = Float()
    noise = Part(Noise)
    low = Part(Run)
    high = Part(Run)
    # An excursion: the key is away from its usual, which stands still. It may be only a routine.
    side = Float()
    since = Float()
    alerted = Float()
    calm = Float()
    seen = Float()  # lately
    expected = Float()


class Totals(Layout):
    """All of a key's windows, and the scatter of their batch means."""

    windows = Float()
    events = Float()
    batch_windows = Float()
    batch_excess = Float()
    batched = Float()
    squares = Float()


class CurrentSlot(Layout):
    """The slot that a key is in: what the profile says of it, and what has come so far."""

    zone = Float()  # a checksum of the time zone's name
    slot = Float()  # counted from 1970
    middle = Float()  # of the profile, in logs
    weekday = Float()  # its part in that
    slope = Float()
    bend = Float()  # what the slope may miss
    steepest = Float()  # change from a neighbour
    error = Float()  # relative variance
    routines = Array(2)  # low, then high
    peaks = Array(2)
    burst = Float()  # the peak of the rises that began in this slot
    tallies = Array(2, 3)  # outside excursions, and with those that may recur: see `tally`


class Flat(Header):
    """The row of a key with few events, or with no seasons."""

    totals = Part(Totals)
    state = Part(State)


class Seasonal(Flat):
    """The row of any other key."""

    current = Part(CurrentSlot)
    contrasts = Array(2)  # the relative variance between the slots of a day, and between weekdays
    overnight = Float()  # the variance of the step at midnight
    rates = Array(ANY_SLOT + 1, dtype=np.float32)  # as multiples of the scale
    samples = Array(ANY_SLOT + 1, dtype=np.uint8)
    peaks = Array(ANY_SLOT + 1, 2, 3, dtype=np.uint8)  # by side, of the last three samples


class Cycles(NamedTuple):
    """A model's windows and seasons."""

    window: float
    slots: int  # in a day; 0 with no seasons
    weekly: bool
    zone: float


class SeasonalTerm(Layout):
    """What the seasons say of one stretch of windows."""

    profile = Float()
    shape = Float()  # the rate, as a multiple of its slot's
    error = Float()
    bias = Float()  # that it may add to a forecast made before it
    routines = Array(2)
    jumps = Array(2)


class Stretch(NamedTuple):
    """One window, or several empty ones, with its forecast."""

    start: float
    windows: float
    seen: float
    plain: float  # the count expected with no drift
    expected: float
    dispersion: float
    power: float  # the share of the extra noise that comes from a flickering rate


class Finding(Layout):
    """What one observation came to."""

    usual = Float()  # these two are of all its windows together
    variance = Float()
    restored = Float()  # to the usual, which had begun to follow what is now an excursion
    evidence = Float()
    side = Float()
    recovered = Float()


class Call(NamedTuple):
    """One batch, as this family's kernels see it: settings, inputs, outputs and scratch."""

    cycles: Cycles
    threshold: float  # in nats
    counts: Floats
    spans: Floats
    times: Floats
    offsets: Floats
    predicted: Floats
    log_prob: Floats
    p_value: Floats
    score: Floats
    draft: Floats  # the row as it will be once the observation is learned
    term: Floats
    finding: Floats
    trial: Floats  # a run
