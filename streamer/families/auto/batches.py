"""How far autocorrelation widens the interval of a key's mean, by the method of batch means."""

from streamer.jit import inline_kernel
from streamer.maths.gaussian import Moments
from streamer.state.layout import Float, Layout

_BATCHES = 16  # a batch is this part of all values so far, so it outgrows any cycle


class Batches(Layout):
    """Batches count by their length, so the late and long ones decide."""

    length = Float()  # of the open batch
    total = Float()  # its values, less the mean of all so far
    weight = Float()
    squares = Float()


@inline_kernel
def learn(batches: Batches, values: Moments, value: float) -> None:
    batches.length += 1
    batches.total += value - values.mean
    if batches.length * _BATCHES >= values.weight:
        batches.weight += batches.length
        batches.squares += batches.total**2
        batches.length = batches.total = 0.0


@inline_kernel
def effective_weight(batches: Batches, values: Moments) -> float:
    """Return the number of independent values that would pin the mean down as well."""
    if not batches.weight * values.scatter > 0:
        return values.weight
    excess = max(batches.squares / batches.weight * values.weight / values.scatter - 1, 0.0)
    inflation = 1 + excess * min(excess, 1.0)  # a small excess is likely to be chance
    return max(values.weight / inflation, min(values.weight, _BATCHES / 4))
