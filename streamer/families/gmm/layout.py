"""Where a mixture keeps its state, which is a stored format, and its working space.

A key is `Young` until its YOUTH-th event, and then a `Mixture`. A matrix is its lower triangle, by
rows. A layout's last array is declared at its longest, and holds only what d dimensions need.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from streamer.columns import Floats
from streamer.families.gmm import tuning
from streamer.forecast.inputs import MAX_DIMENSIONS
from streamer.jit import inline_kernel, kernel, slicing_kernel
from streamer.jit.lanes import lanes
from streamer.maths.recalibration import Unforeseen
from streamer.state.layout import Array, Float, Lanes, Layout, Part, length_of

YOUTH = 16
KNOTS = 64
VECTOR = 16  # loops over the sketch take this many slots at a time
LANE = lanes(*range(VECTOR))
MOST_SLOTS, MOST_COMPONENTS = 512, 32
SHELLS = VECTOR - 1  # along each ray of tails.py
SPLITS = 4  # the kinds in splits.py

_MATRIX = MAX_DIMENSIONS * (MAX_DIMENSIONS + 1) // 2
_COMPONENT = 5 + MAX_DIMENSIONS + 3 * _MATRIX
_SEARCHED = MOST_COMPONENTS + tuning.OVERSHOOT
_ROW = MOST_SLOTS + 8  # rows a power of two apart would compete for the same lines of the cache

Function = TypeVar("Function", bound=Callable[..., Any])


def unrolling_kernel(function: Function) -> Function:
    """A `kernel` whose last argument is d. It has copies, unrolled, for one and two columns."""
    body = inline_kernel(function)

    def branch(*given: Any) -> Any:
        if given[-1] > 2:
            return body(*given)
        one, two = given[:-1] + (1,), given[:-1] + (2,)  # noqa: RUF005 (numba cannot unpack here)
        return body(*one) if given[-1] == 1 else body(*two)

    branch.__module__, branch.__qualname__ = function.__module__, f"{function.__name__}_unrolled"
    return cast(Function, kernel(branch))


class Plan(NamedTuple):
    """The size of a mixture."""

    most: int  # components
    fewest: int
    slots: int  # in the sketch of a one-dimensional mixture; a multiple of VECTOR


class Start(Layout):
    """What a state of any age starts with. A new one is all zeros."""

    dimensions = Float()
    count = Float()  # events learned


class Young(Start):
    """A key's first events, as they came: each is a weight and d values."""

    events = Array(YOUTH * (1 + MAX_DIMENSIONS))


class Head(Start):
    """A mixture's single numbers."""

    components = Float()
    most = Float()  # components that there is room for
    slots = Float()  # clusters in the sketch
    capacity = Float()
    active_columns = Float()
    unit = Float()  # a new event's weight, which rises in place of fading every old one
    log_total = Float()  # ln of the components' summed `counted`
    table_top = Float()  # the log density at the table's first knot
    table_step = Float()  # 0 while there is no table
    until_table = Float()  # events
    until_refit = Float()
    unexplained = Float()  # a decaying count of events that no component explains
    tokens = Float()  # refits that such events may still bring forward
    collinear = Float()  # 1 if some column has always been a linear function of others
    full_at = Float()  # slots at which the sketch is compressed; it rises to `capacity`
    last_slot = Float()  # where the last event went
    fitted_peak = Float()  # the components' mean log peak at the last refit
    fitted_weight = Float()  # the sketch's weight then
    slack = Float()  # a squared distance so short that the next compression would close it anyway
    lightest = Float()  # a component under this weight is of outliers; 0 until that is known
    overlapping = Float()  # 1 if its components are pieces of a shape that is not Gaussian
    unforeseen = Part(Unforeseen)


class Mixture(Head):
    """After the head come d columns, the table, `most` components, the index and the slots."""

    body = Array(1 << 18)


class Column(Layout):
    """One field alone. It is left out of the density until it is active, which needs it to vary."""

    active = Float()
    seen = Float()  # events that had a value for it
    first = Float()
    others = Float()  # values unlike the first
    last = Float()
    before_last = Float()
    step = Float()  # the smallest gap seen between values, or 0
    tied = Float()  # 1 once a value has repeated, which suggests rounding to `step`
    typical = Float()  # the variance that a component is expected to have
    centre = Float()  # the prediction; until the column is active, the mean of its values
    fitted_mean = Float()  # of all its values, at the last refit
    fitted_variance = Float()


class Cluster(Layout):
    """A weight, d means and a covariance. A component adds a whitener, a scale and a `Student`."""

    weight = Float()
    mean = Array(_COMPONENT)


class Student(Layout):
    """The end of a component: with its mean and scale matrix, its Student-t predictive."""

    fitted_share = Float()  # of the weight, at the last refit
    counted = Float()  # its weight when the predictive was worked out
    dof = Float()
    log_peak = Float()  # ln of `counted` times its density at its mean


class Block(Layout):
    """So many entries of one of the scratch's rows."""

    each = Lanes(VECTOR)


class Scratch(Layout):
    """Working space, of which a mixture touches only what its size needs."""

    # The sketch, with an entry for each slot, so that loops over slots vectorise
    weights = Array(_ROW)
    means = Array(MAX_DIMENSIONS, _ROW)
    covariances = Array(_MATRIX, _ROW)
    offsets = Array(MAX_DIMENSIONS, _ROW)  # from the mean that was last maximised
    claimed = Array(_ROW)  # the weights that it took
    weighted = Array(_ROW)  # one row of offsets, times those
    highest = Array(_ROW)  # the log density under the likeliest component
    total = Array(_ROW)  # of the components' densities, over the likeliest's
    local = Array(_ROW)  # the weights on which a split is tried
    # Responsibilities, a row for each component
    working = Array(_SEARCHED, _ROW)
    best_fit = Array(_SEARCHED, _ROW)
    trials = Array(SPLITS, 2, _ROW)
    best_split = Array(2, _ROW)
    # Searching and compressing the sketch
    distances = Array(_ROW)
    costs = Array(_ROW)
    partners = Array(_ROW)
    precisions = Array(MAX_DIMENSIONS, _ROW)
    masses = Array(KNOTS)
    ordered = Array(_ROW, 3)  # the clusters of one dimension, by their means
    inverse = Array(_MATRIX)  # of a component's scale matrix
    members = Float()  # the slots, from the first, on which a split is tried
    points = Float()  # 1 if no slot has any spread, as in most young sketches of several dimensions
    # What scoring an event leaves for learning it
    copied = Float()  # 1 if `model` scored it, as its key is young or it lacks a field
    best = Float()  # the likeliest component
    nearest = Float()  # the least fall in log density from a component's peak to the event
    square = Float()  # the squared distance from the last component
    p_value = Float()  # before it was recalibrated
    events = Float()  # the weight behind it
    shares = Array(MOST_COMPONENTS)  # each component's responsibility
    event = Array(1 + MAX_DIMENSIONS + _MATRIX)  # a cluster
    gains = Array(MAX_DIMENSIONS, MAX_DIMENSIONS)  # of missing fields on the whitened others
    young = Array(length_of(Young))
    # Rays
    direction = Array(MAX_DIMENSIONS)
    product = Array(MAX_DIMENSIONS)
    shells = Array(5, SHELLS + 1)
    whole = Array(KNOTS)
    model = Array((_SEARCHED + 2) * _COMPONENT)  # a mixture with no sketch, and a spare component


def new_scratch() -> Floats:
    """It starts a cache line, so that no vector straddles two."""
    floats = np.empty(length_of(Scratch) + 8)
    return floats[-floats.ctypes.data % 64 // 8 :]


@inline_kernel
def triangle(d: int) -> int:
    """Return a matrix's length, which is also where its row d would start."""
    return (d * (d + 1)) >> 1


@inline_kernel
def entry(i: int, j: int) -> int:
    """Return the place of a symmetric matrix's entry."""
    return triangle(max(i, j)) + min(i, j)


@inline_kernel
def cluster_length(d: int) -> int:
    return 1 + d + triangle(d)


@slicing_kernel
def covariance(cluster: Cluster, d: int) -> Floats:
    return cluster.mean[d:]


@slicing_kernel
def whitener(component: Cluster, d: int) -> Floats:
    """Return the inverse of the Cholesky factor of a component's scale matrix."""
    return component.mean[d + triangle(d) :]


@slicing_kernel
def scale(component: Cluster, d: int) -> Floats:
    return component.mean[d + 2 * triangle(d) :]


@inline_kernel
def student(component: Cluster, d: int) -> Student:
    return Student(component.mean[d + 3 * triangle(d) :])


@inline_kernel
def column(mixture: Mixture, j: int) -> Column:
    return Column(mixture.body[j * length_of(Column) :])


@slicing_kernel
def table(mixture: Mixture, d: int) -> Floats:
    """Return the log p-value at each knot."""
    return mixture.body[d * length_of(Column) :][:KNOTS]


@inline_kernel
def components_end(count: int, d: int) -> int:
    """Return where so many components end in a mixture's body."""
    return d * length_of(Column) + KNOTS + count * (1 + d + 3 * triangle(d) + length_of(Student))


@inline_kernel
def component(mixture: Mixture, k: int, d: int) -> Cluster:
    return Cluster(mixture.body[components_end(k, d) :])


@slicing_kernel
def index(mixture: Mixture, j: int, d: int) -> Floats:
    """Return the slots' means in one column again, laid out for searching."""
    return mixture.body[components_end(int(mixture.most), d) + j * int(mixture.capacity) :]


@inline_kernel
def slot(mixture: Mixture, s: int, d: int) -> Cluster:
    return Cluster(index(mixture, d, d)[s * cluster_length(d) :])


@inline_kernel
def early_event(young: Young, i: int) -> Cluster:
    return Cluster(young.events[i * (1 + int(young.dimensions)) :])


@inline_kernel
def capacity(plan: Plan, d: int) -> int:
    """Return the size of the sketch. More dimensions need a finer one, memory permitting."""
    if d == 1:
        return plan.slots
    affordable = tuning.LARGEST_SKETCH // (d + cluster_length(d))
    return max(plan.slots, min(plan.slots * d, MOST_SLOTS, affordable) & -VECTOR)


@inline_kernel
def padded(slots: float) -> int:
    return (int(slots) + VECTOR - 1) & -VECTOR
