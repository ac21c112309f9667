"""How far a rate always wanders, by the method of batch means.

Residuals are summed in blocks. At a constant rate each sum has a known variance, and what it has
beyond that is the variance of the rate itself. An incident also leaves large sums, but on one side
only, so a rate counts as wandering once both sides show it.
"""

import math

from streamer.families.rates.row import Wander
from streamer.jit import inline_kernel, kernel

_NOISE = 1 / 10  # a block's variance, on the log scale: small enough to show what a CUSUM can prove
_FEWEST_EVENTS = 3.5  # in a block, since the dispersion already covers what one event shows
_SPAN = 128.0  # blocks remembered
_CLIP = 9.0  # no block counts for more than 3 sigma
_MARGIN = 2.5  # over the root of the blocks seen: how far chance takes the lesser side, but rarely
_WIDTH = 2.5  # of the band, in standard deviations of the rate
_WIDEST = 10.0  # on the log scale, which keeps factors finite


@inline_kernel
def learn(wander: Wander, residual: float, variance: float, slope: float) -> None:
    """Take an event. `slope` is that of its mean against the log of the rate, or of the odds."""
    wander.residual += residual
    wander.variance += variance
    full = _NOISE * wander.variance * slope * slope > variance * variance
    if full and wander.variance > _FEWEST_EVENTS * variance:
        _end_block(wander, (variance / slope) ** 2 / wander.variance)


@kernel
def _end_block(wander: Wander, noise: float) -> None:
    square = min(
        wander.residual**2 / wander.variance, _CLIP * max(wander.above + wander.below, 1.0)
    )
    wander.blocks = min(wander.blocks + 1, _SPAN)
    wander.above += (square * (wander.residual > 0) - wander.above) / wander.blocks
    wander.below += (square * (wander.residual < 0) - wander.below) / wander.blocks
    band = 0.0
    if 2 * min(wander.above, wander.below) > 1 + _MARGIN / math.sqrt(wander.blocks):
        band = _WIDTH * math.sqrt((wander.above + wander.below - 1) * noise)
    wander.band = math.expm1(min(band, _WIDEST))
    restart(wander)


@inline_kernel
def restart(wander: Wander) -> None:
    wander.residual = wander.variance = 0.0
