"""Where a mixture keeps its state. This is a stored format.

A young state is DIMENSIONS, COUNT and then each event so far, as its weight and its d values.
From event YOUTH on it is:

    head          the fields below
    columns       d x COLUMN fields
    table         KNOTS log p-values (tails.py)
    components    MOST x (cluster, whitener, scale matrix, the four fields below)
    index         d x CAPACITY: the sketch's means again, laid out for searching; UNUSED elsewhere
    sketch        up to CAPACITY clusters, of which the state holds room for those in use

A cluster is a weight, d means and a covariance matrix. A matrix is its lower triangle, by rows.
"""

from typing import NamedTuple

from streamer.columns import Floats
from streamer.jit import inline_kernel

YOUTH = 16
LANES = 16  # loops over the sketch run to a multiple of this, so that they vectorise whole
KNOTS = 64
UNUSED = 1e150
MOST_SLOTS = 512
_LARGEST_SKETCH = 1 << 16  # floats

DIMENSIONS = 0
COUNT = 1  # events learned
EVENTS = 2  # where a young state's events start
COMPONENTS = 2
MOST = 3  # components that there is room for
SLOTS = 4  # clusters in the sketch
CAPACITY = 5
ACTIVE_COLUMNS = 6
UNIT = 7  # a new event's weight, which rises in place of fading every old one
LOG_TOTAL = 8  # ln of the components' summed COUNTED
TABLE_TOP = 9
TABLE_STEP = 10  # 0 while there is no table
UNTIL_TABLE = 11  # events
UNTIL_REFIT = 12
ALARM = 13  # a decaying count of events that no component explains
CREDIT = 14  # refits that such events may still bring forward
COLLINEAR = 15  # 1 if some column has always been a linear function of others
FULL_AT = 16  # slots at which the sketch is compressed; it rises to CAPACITY with the weight
LAST_SLOT = 17  # where the last event went
FITTED_PEAK = 18  # drift.mean_peak at the last refit
FITTED_WEIGHT = 19  # the sketch's weight then
SLACK = 20  # a squared distance so short that the next compression would close it anyway
HEAD = 21

# A column's fields. It is left out of the density until it is ACTIVE, which needs it to vary.
ACTIVE = 0
SEEN = 1  # events that had a value for it
FIRST = 2
OTHERS = 3  # values unlike FIRST
LAST = 4
BEFORE_LAST = 5
STEP = 6  # the smallest gap seen between values, or 0
TIED = 7  # 1 once a value has repeated, which suggests rounding to STEP
TYPICAL = 8  # the variance that a component is expected to have
CENTRE = 9  # the prediction; until the column is active, the mean of its values
FITTED_MEAN = 10  # of all its values, at the last refit
FITTED_VARIANCE = 11
COLUMN = 12

WEIGHT = 0  # of a cluster; its means start at 1

# A component ends with these. The last three describe its Student-t predictive.
FITTED_SHARE = -4  # its share of the weight at the last refit
COUNTED = -3  # its weight when that was worked out
DOF = -2
LOG_PEAK = -1  # ln of COUNTED times its density at its mean

# The start of Scratch.notes: what scoring an event leaves for the calls that follow.
COPIED = 0  # 1 if it was scored by Scratch.model, as its key is young or it lacks a field
BEST = 1  # the likeliest component
NEAREST = 2  # the least fall in log density from a component's peak to the event
SQUARE = 3  # the squared distance from the last component
SHARES = 4  # each component's responsibility


class Plan(NamedTuple):
    """The size of a mixture, and the work spent on it."""

    most: int  # components
    fewest: int
    slots: int  # in the sketch of a one-dimensional mixture; a multiple of LANES
    patience: float  # how many times longer a small one-dimensional mixture waits to refit


class Scratch(NamedTuple):
    """Working space. Nothing in it outlasts an event."""

    notes: Floats
    event: Floats  # a cluster
    spare: Floats  # room for a young state, a matrix, or the sums of tails.py
    model: Floats  # a state without its sketch
    lanes: Floats  # rows with an entry for each slot of the sketch


@inline_kernel
def triangle(d: int) -> int:
    """Return a matrix's length, which is also where its row d would start."""
    return (d * (d + 1)) >> 1


@inline_kernel
def cluster_length(d: int) -> int:
    return 1 + d + triangle(d)


@inline_kernel
def component_length(d: int) -> int:
    return 5 + d + 3 * triangle(d)


@inline_kernel
def whitener_at(d: int) -> int:
    """Return where a component keeps the inverse of its scale matrix's Cholesky factor."""
    return cluster_length(d)


@inline_kernel
def scale_at(d: int) -> int:
    return cluster_length(d) + triangle(d)


@inline_kernel
def column_at(j: int) -> int:
    return HEAD + COLUMN * j


@inline_kernel
def component_at(d: int, k: int) -> int:
    return column_at(d) + KNOTS + k * component_length(d)


@inline_kernel
def index_at(state: Floats, d: int) -> int:
    return component_at(d, int(state[MOST]))


@inline_kernel
def slot_at(state: Floats, d: int, slot: int) -> int:
    return index_at(state, d) + d * int(state[CAPACITY]) + slot * cluster_length(d)


@inline_kernel
def capacity(plan: Plan, d: int) -> int:
    """Return the size of the sketch. More dimensions need a finer one, memory permitting."""
    if d == 1:
        return plan.slots
    affordable = _LARGEST_SKETCH // (d + cluster_length(d))
    return max(plan.slots, min(plan.slots * d, MOST_SLOTS, affordable) & -LANES)


@inline_kernel
def padded(slots: int) -> int:
    return (slots + LANES - 1) & -LANES
