"""Whether the events since a refit differ from those before it, so that another is due."""

import math

from streamer.columns import Floats
from streamer.families.gmm import layout as at
from streamer.families.gmm.columns import is_active
from streamer.jit import kernel


@kernel
def mean_peak(state: Floats, d: int) -> float:
    """Return the mean of the components' log peak densities, which rises as they narrow."""
    mean, total = 0.0, math.exp(state[at.LOG_TOTAL])
    for k in range(int(state[at.COMPONENTS])):
        end = at.component_at(d, k + 1)
        counted = state[end + at.COUNTED]
        mean += counted / total * (state[end + at.LOG_PEAK] - math.log(counted))
    return mean


@kernel
def has_drifted(state: Floats, d: int) -> bool:
    """Test each component's share, each column's mean and the spread, at about 3 sigma.

    Each limit has a part that does not shrink with the weight, so trifles never cost a refit.
    """
    count, total = int(state[at.COMPONENTS]), 0.0
    for k in range(count):
        total += state[at.component_at(d, k) + at.WEIGHT]
    for k in range(count):
        foreseen = state[at.component_at(d, k + 1) + at.FITTED_SHARE] * total
        if state[at.component_at(d, k) + at.WEIGHT] > 1.25 * foreseen + 3 * math.sqrt(foreseen) + 3:
            return True
    for j in range(d):
        column, shift = state[at.column_at(j) :], 0.0
        for k in range(count):
            component = state[at.component_at(d, k) :]
            shift += component[at.WEIGHT] / total * (component[1 + j] - column[at.FITTED_MEAN])
        if is_active(state, j) and shift**2 > (5 / total + 1e-4) * column[at.FITTED_VARIANCE]:
            return True
    limit = math.sqrt(3 * d / total) + count * d * d / total + 0.02
    return bool(abs(mean_peak(state, d) - state[at.FITTED_PEAK]) > limit)
