"""Which key is best, how sure that is, what a wrong pick would cost, and by how much it leads."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from streamer.columns import Floats
from streamer.errors import ConfigError, NotFoundError, StreamerError
from streamer.maths.belief import Belief, BetaBelief, StudentBelief, interval
from streamer.query.posterior import check_probability
from streamer.query.quadrature import QUANTILES, Quantity, highest
from streamer.query.state import State
from streamer.state.rows import Rows

MAX_KEYS = 50


def compare(
    state: State, model: str, keys: Sequence[str], level: float = 0.95, lowest: bool = False
) -> dict[str, Any]:
    """The first key is the baseline. With `lowest`, less is better."""
    check_probability("level", level)
    if not 2 <= len(keys) <= MAX_KEYS or len(set(keys)) < len(keys):
        raise ConfigError(f"compare takes from 2 to {MAX_KEYS} different keys")
    family, beliefs, entries = state.family(model), [], []
    for key, found in zip(keys, state.find(model, keys), strict=True):
        if found is None:
            raise NotFoundError(f"model {model} has no key {key!r}")
        belief = family.belief(*found)
        if math.isnan(belief.ppf(0.5)):
            raise StreamerError(
                f"key {key!r} has too few events to compare; wait for more, or set a `prior`"
            )
        if isinstance(belief, StudentBelief) and belief.scale == 0:
            raise StreamerError(
                f"key {key!r} has shown only one value, so its spread is unknown;"
                " wait for more, or set a `prior`"
            )
        beliefs.append(belief)
        ends = list(map(float, interval(belief, level)))
        sizes = {name: it.item() for name, it in family.sample_sizes(Rows.of(found.row)).items()}
        entries.append({"key": key, **sizes, "mean": float(belief.mean), "interval": ends})

    chances, losses = standings(beliefs, lowest)
    for entry, chance, loss in zip(entries, chances.tolist(), losses.tolist(), strict=True):
        entry |= {"prob_best": chance, "expected_loss": loss}
    return {
        "model": model,
        "best": keys[int(chances.argmax())],
        "keys": entries,
        "lift": [
            {"key": key, "over": keys[0], **lift(beliefs[0], belief, level)}
            for key, belief in zip(keys[1:], beliefs[1:], strict=True)
        ],
    }


def standings(beliefs: Sequence[Belief], lowest: bool = False) -> tuple[Floats, Floats]:
    """Return each belief's chance of being best, and the expected loss from picking it.

    Under `transform: log` the loss is in logs, because on the raw scale it is infinite.
    """
    beliefs = [_untransformed(belief) for belief in beliefs]
    if mirrored := _mirrored(beliefs):
        beliefs, lowest = mirrored, not lowest
    chances, losses = highest([_quantity(belief, negated=lowest) for belief in beliefs])
    if any(isinstance(each, StudentBelief) and each.dof <= 1 and each.scale for each in beliefs):
        losses[:] = math.nan  # such tails have no mean
    return chances, losses


def lift(baseline: Belief, other: Belief, level: float) -> dict[str, Any]:
    """Return the median and interval of other / baseline - 1, and of other - baseline."""
    probabilities = 0.5, (1 - level) / 2, (1 + level) / 2
    base, rival = (_quantity(_untransformed(belief)) for belief in (baseline, other))
    reach = max(np.ptp(base.marks[3:-3]), np.ptp(rival.marks[3:-3]))
    gap = rival.marks[4] - base.marks[4]
    differences = _quantiles(base.plus, rival, gap, reach, probabilities)
    log_ratios = np.full(3, math.nan)
    if isinstance(baseline, StudentBelief) and baseline.transform:
        log_ratios, differences = differences, log_ratios
    elif max(base.cdf(0.0), rival.cdf(0.0)) < (1 - level) / 100:  # or a ratio would mean little
        logs = np.log(np.maximum([base.marks[3:-3], rival.marks[3:-3]], 1e-300))
        log_ratios = _quantiles(
            lambda x: base.times(math.exp(min(max(x, -400), 400))),
            rival,
            logs[1, 1] - logs[0, 1],
            np.ptp(logs, axis=1).max(),
            probabilities,
        )
    with np.errstate(over="ignore"):
        median, *ends = np.expm1(np.where(log_ratios < 700, log_ratios, math.nan)).tolist()
    return {
        "median": median,
        "interval": ends,
        "difference": float(differences[0]),
        "difference_interval": differences[1:].tolist(),
    }


def _quantiles(
    moved: Callable[[float], Quantity],
    rival: Quantity,
    guess: float,
    reach: float,
    probabilities: Sequence[float],
) -> Floats:
    """For each probability, find the x at which moved(x) beats the rival that often."""
    from scipy.optimize import brentq

    def excess(steps: float, probability: float) -> float:
        with np.errstate(over="ignore"):
            return float(highest([moved(guess + steps * reach), rival])[0][0]) - probability

    def solve(probability: float) -> float:
        for bound in 2.0 * 8 ** np.arange(8):
            if excess(-bound, probability) < 0 < excess(bound, probability):
                return float(guess + reach * brentq(excess, -bound, bound, probability, 1e-8))
        return math.nan

    return np.array([solve(each) if reach else guess for each in probabilities])


def _quantity(belief: Belief, negated: bool = False) -> Quantity:
    marks = belief.ppf(QUANTILES).clip(-1e120, 1e120)
    if negated:
        return Quantity(lambda x: belief.sf(-x), -marks[::-1])
    return Quantity(belief.cdf, marks)


def _untransformed(belief: Belief) -> Belief:
    return replace(belief, transform=None) if isinstance(belief, StudentBelief) else belief


def _mirrored(beliefs: Sequence[Belief]) -> list[Belief] | None:
    """Return 1 - x for rates that crowd against 1, where floats are too far apart."""
    rates = [belief for belief in beliefs if isinstance(belief, BetaBelief)]
    if rates and max(rate.sf(1 - 1e-12) for rate in rates) > max(r.cdf(1e-12) for r in rates):
        return [BetaBelief(rate.beta, rate.alpha) for rate in rates]
    return None
