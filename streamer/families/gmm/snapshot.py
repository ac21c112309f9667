"""Many keys' mixtures, read out of their rows as plain arrays."""

import math
from typing import NamedTuple

import numpy as np

from streamer.columns import Floats, Ints
from streamer.families.gmm import layout as at
from streamer.families.gmm.columns import is_active
from streamer.families.gmm.components import merge, variance
from streamer.families.gmm.layout import Cluster, Head, Mixture, Scratch, Young
from streamer.families.gmm.upkeep import summarise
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
        dimensions, counts = states.field(Head.dimensions).astype(int), states.field(Head.count)
        sizes = np.where(counts < at.YOUTH, counts > 0, states.field(Head.components))
        bounds = np.concatenate(([0], np.cumsum(sizes))).astype(np.int64)
        d, total = int(dimensions.max(initial=1)), int(bounds[-1])
        by_key = [np.full((states.size, d), np.nan) for _ in range(3)]
        by_component = map(np.zeros, [total] * 3 + [(total, d)] + [(total, d, d)] * 2)
        snapshot = Snapshot._make((dimensions, bounds, *by_key, *by_component))
        _read(states, snapshot, at.new_scratch())
        return snapshot

    @property
    def posterior_covariances(self) -> Floats:
        """Each component's covariance with the prior's events counted in."""
        return self._scatters(np.maximum(self.counted - 1, 0) + (self._columns + 1) / 2)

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
    def _columns(self) -> Ints:
        return np.asarray(np.count_nonzero(np.diagonal(self.scales, axis1=1, axis2=2), axis=1))

    def _scatters(self, divisors: Floats) -> Floats:
        factors: Floats = self.dof / (1 + 1 / (np.maximum(self.counted - 1, 0) + 1)) / divisors
        return self.scales * factors[:, None, None]


@kernel
def _read(states: Rows, out: Snapshot, space: Floats) -> None:
    scratch, whole = Scratch(space), Cluster(Scratch(space).event)
    for key in range(len(states.starts)):
        state, d = states.data[states.starts[key] :], out.dimensions[key]
        mixture, young = Mixture(state), Head(state).count < at.YOUTH
        if mixture.count == 0:
            continue
        if young:
            summarise(Young(state), scratch.model[:], scratch, d)
            mixture = Mixture(scratch.model)
        scratch.event[: at.cluster_length(d)] = 0.0
        for s in range(1 if young else int(mixture.slots)):
            merge(whole, at.component(mixture, 0, d) if young else at.slot(mixture, s, d), d)
        for i in range(d):
            column = at.column(mixture, i)
            idle = column.centre if column.seen > 0 else math.nan
            out.events[key, i] = column.seen / mixture.count * whole.weight / mixture.unit
            out.mean[key, i] = whole.mean[i] if column.active else idle
            out.variance[key, i] = variance(whole, i, d) if column.active else column.typical
            for c in range(out.bounds[key], out.bounds[key + 1]):
                component = at.component(mixture, c - out.bounds[key], d)
                student = at.student(component, d)
                out.counted[c], out.dof[c] = student.counted, student.dof
                out.weights[c] = component.weight
                out.means[c, i] = component.mean[i] if column.active else idle
                for j in range(d):
                    if column.active and is_active(mixture, j):
                        out.covariances[c, i, j] = at.covariance(component, d)[at.entry(i, j)]
                        out.scales[c, i, j] = at.scale(component, d)[at.entry(i, j)]
