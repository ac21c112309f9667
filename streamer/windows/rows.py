"""A key's open windows: a section of its row, so that they are saved and evicted with the rest."""

import math

from streamer.columns import Floats
from streamer.jit import inline_kernel
from streamer.state.layout import Array, Float, Layout, length_of
from streamer.state.sections import WINDOWS, section_of
from streamer.windows.plan import MEAN, PERCENTILE, Plan

KNOWN = 4  # windows with events, before a key's silence can mean anything


class Windows(Layout):
    """The start of the section. Any centres follow, and then entries by life, window, field."""

    due = Float()  # the now at which the key next has something to give
    awaited = Float()  # it has once the windows before this one are closed
    open = Float()  # windows
    used = Float()  # floats of their entries
    cursor = Float()  # the place among them of the latest event's window
    earlier = Float()  # and of one no later, for events that are a little out of order
    dimensions = Float()  # of its first array
    # Of its present life.
    life = Float()  # how often it has come back before its expiry was carried out
    opened = Float()  # windows
    latest = Float()  # of those
    closed = Float()  # the first window that is not
    clock = Float()  # the latest of its times that can be trusted
    stride = Float()  # the last step that it took
    lag = Float()  # how far that was behind now
    unplaced = Float()  # 1 if there was no now yet
    lead = Float()  # the shard's, once the lag allows for it
    last_times = Array(2)
    lates = Float()  # in a row
    earliest = Float()  # of its times
    # Of the windows that it has given.
    giving = Float()  # the life
    given = Float()  # the first that it has not
    filled = Float()  # how many had events
    last_filled = Float()
    gap = Float()  # a moving average of the windows from one of those to the next
    size = Float()  # and of their events, which leans to the larger
    pace = Float()  # as in the latest one's entry


class Entry(Layout):
    """One field of one window. Its sketch follows, if it has one."""

    life = Float()
    window = Float()
    field = Float()  # one past the last is for the shares of `explain_by`
    length = Float()  # in floats, with the sketch
    events = Float()  # these three are in the first field's entry
    earliest = Float()  # the key's
    pace = Float()  # the shard's windows a day, when this one opened
    weight = Float()  # the values that it has had
    total = Float()
    lowest = Float()
    highest = Float()
    taken = Float()  # cells of the sketch
    coarseness = Float()


ENTRY = length_of(Entry)
# Stands for never in a row, which holds only finite numbers.
NEVER = 1e300


@inline_kernel
def is_averaged(plan: Plan) -> bool:
    return plan.measure in (MEAN, PERCENTILE)


@inline_kernel
def head_length(plan: Plan) -> int:
    return length_of(Windows) + (plan.width if is_averaged(plan) else 0)


@inline_kernel
def floor(number: float) -> float:
    return float(math.floor(number)) if abs(number) < 2.0**62 else max(min(number, NEVER), -NEVER)


@inline_kernel
def first_window(plan: Plan, floats: Floats, at: int) -> float:
    """Return the window of the entry at this place among them, or NEVER past its life's last."""
    key, entry = Windows(floats), Entry(floats, head_length(plan) + at)
    return entry.window if at < key.used and entry.life == key.giving else NEVER


def count_open(row: Floats) -> float:
    return Windows(floats).open if len(row) and len(floats := section_of(row, WINDOWS)) else 0.0
