"""Many keys' mixtures, read out of their rows as plain arrays."""

import math
from typing import NamedTuple

import numpy as np

from streamer.columns import Floats, Ints
from streamer.families.gmm import layout as at
from streamer.families.gmm import youth
from streamer.families.gmm.columns import is_active
from streamer.families.gmm.components import merge
from streamer.families.gmm.layout import Plan
from streamer.families.gmm.mixture import new_scratch
from streamer.jit import kernel
from streamer.state.nested import Groups, Members, Objects
from streamer.state.rows import Rows


class Snapshot(NamedTuple):
    """Columns past a key's own dimensions are zero. One that has not varied has no variance."""

    # By key:
    dimensions: Ints
    bounds: Ints  # key i owns components bounds[i]:bounds[i + 1]
    events: Floats  # their faded count, by column
    mean: Floats  # of all the key's events, by column
    variance: Floats
    # By component:
    weights: Floats  # in events
    counted: Floats  # the weights that the predictive uses
    dof: Floats
    means: Floats
    covariances: Floats  # of the events that the component took
    scales: Floats  # of its Student-t predictive

    @staticmethod
    def of(states: Rows) -> "Snapshot":
        dimensions = states.field(at.DIMENSIONS).astype(np.int64)
        counts = states.field(at.COUNT)
        sizes = np.where(counts < at.YOUTH, counts > 0, states.field(at.COMPONENTS))
        bounds = np.concatenate(([0], np.cumsum(sizes))).astype(np.int64)
        d, total = int(dimensions.max(initial=1)), int(bounds[-1])
        by_key = np.full((3, states.size, d), np.nan)
        numbers, means = np.zeros((3, total)), np.zeros((total, d))
        matrices = np.zeros((2, total, d, d))
        scratch = new_scratch(Plan(1, 1, at.LANES, 1.0), d)
        _read(states, bounds, scratch.model, scratch.event, by_key, numbers, means, matrices)
        events, mean, variance = by_key
        weights, counted, dof = numbers
        covariances, scales = matrices
        return Snapshot(
            dimensions,
            bounds,
            events,
            mean,
            variance,
            weights,
            counted,
            dof,
            means,
            covariances,
            scales,
        )

    @property
    def posterior_covariances(self) -> Floats:
        """Each component's covariance with the prior's events counted in."""
        return self._scatters(self._events + (self._columns + 1) / 2)

    @property
    def modal_covariances(self) -> Floats:
        """The covariances at the mode of each component's Normal-Inverse-Wishart posterior."""
        return self._scatters(self.dof + 2 * self._columns + 1)

    def components(self, covariances: Floats) -> Groups:
        """Return each key's components, in the order of their means."""
        owners = np.repeat(np.arange(len(self.dimensions)), np.diff(self.bounds))
        shares = self.weights / np.bincount(owners, self.weights)[owners]
        order = np.lexsort((self.means[:, 0], owners))
        lines = Members.of(self.dimensions[owners])
        cells = Members.of(self.dimensions[owners][lines.owners])
        own = order[lines.owners]
        entries = covariances[own[cells.owners], lines.ranks[cells.owners], cells.ranks]
        fields: dict[str, Floats | Groups] = {
            "weight": shares[order],
            "mean": Groups(self.means[own, lines.ranks], lines.bounds),
            "covariance": Groups(Groups(entries, cells.bounds), lines.bounds),
        }
        return Groups(Objects(fields, len(order)), self.bounds)

    @property
    def _events(self) -> Floats:
        return np.maximum(self.counted - 1, 0)

    @property
    def _columns(self) -> Ints:
        active: Ints = np.count_nonzero(np.diagonal(self.scales, axis1=1, axis2=2), axis=1)
        return active

    def _scatters(self, divisors: Floats) -> Floats:
        factors = self.dof / (1 + 1 / (self._events + 1)) / divisors
        return self.scales * factors[:, None, None]


@kernel
def _read(
    states: Rows,
    bounds: Ints,
    model: Floats,
    whole: Floats,
    by_key: Floats,
    numbers: Floats,
    means: Floats,
    matrices: Floats,
) -> None:
    for key in range(len(states.starts)):
        state = states.data[states.starts[key] : states.ends[key]]
        d = int(state[at.DIMENSIONS])
        if state[at.COUNT] == 0:
            continue
        young = state[at.COUNT] < at.YOUTH
        if young:
            youth.summarise(state, model, whole)
            state = model
        for entry in range(at.cluster_length(d)):
            whole[entry] = 0.0
        for s in range(1 if young else int(state[at.SLOTS])):
            merge(whole, state[at.component_at(d, 0) if young else at.slot_at(state, d, s) :], d)
        for i in range(d):
            column, active = state[at.column_at(i) :], is_active(state, i)
            idle = column[at.CENTRE] if column[at.SEEN] > 0 else math.nan
            share = column[at.SEEN] / state[at.COUNT]
            by_key[0, key, i] = share * whole[at.WEIGHT] / state[at.UNIT]
            by_key[1, key, i] = whole[1 + i] if active else idle
            by_key[2, key, i] = whole[1 + d + at.triangle(i) + i] if active else column[at.TYPICAL]
            for c in range(bounds[key], bounds[key + 1]):
                start = at.component_at(d, c - bounds[key])
                component = state[start : start + at.component_length(d)]
                numbers[0, c], numbers[1, c] = component[at.WEIGHT], component[at.COUNTED]
                numbers[2, c] = component[at.DOF]
                means[c, i] = component[1 + i] if active else idle
                for j in range(i + 1):
                    if active and is_active(state, j):
                        entry = at.triangle(i) + j
                        matrices[0, c, i, j] = matrices[0, c, j, i] = component[1 + d + entry]
                        scale = component[at.scale_at(d) + entry]
                        matrices[1, c, i, j] = matrices[1, c, j, i] = scale
