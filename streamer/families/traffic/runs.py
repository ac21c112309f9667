"""The evidence that a key's rate has changed, and then that it is back.

On each side, a run starts at the likeliest change point (Page 1954). Its total is judged by its
deviance from what was forecast before it began. How often the key has had such evidence then sets
the tail, a generalised Pareto.
"""

import math

from streamer.families.traffic import constants as c
from streamer.families.traffic.rows import KNOWN, Run, SeasonalTerm, State, Stretch
from streamer.jit import inline_kernel, kernel
from streamer.time.zones import DAY, HOUR


@kernel
def _deviance(seen: float, expected: float, variance: float) -> float:
    """Half of a negative binomial's, whose rate has this relative variance."""
    shape = 1 / max(variance, 1e-7)
    own = seen * math.log(seen / expected) if seen else 0.0
    return max(own - (seen + shape) * math.log((seen + shape) / (expected + shape)), 1e-12)


@kernel
def departure(seen: float, expected: float, noise: float, error: float, power: float) -> float:
    """Return the evidence in a total, given its variance at a known rate and that rate's error.

    Extra noise comes from clumps, which make silence likelier, or from a flickering rate. The
    share `power` is of the second kind. A rate is taken to have the heavier tail on each side: a
    gamma's below, and a lognormal's above.
    """
    extra = noise / expected - 1
    clump, error = 1 + (1 - power) * extra, error + power * extra / expected
    if seen <= expected:
        return _deviance(seen / clump, expected / clump, error)
    counting = _deviance(seen, expected, (clump - 1) / expected)
    return 1 / (1 / counting + 2 * math.log1p(error) / math.log(seen / expected) ** 2)


@inline_kernel
def _variances(run: Run) -> tuple[float, float]:
    """Return the rate's relative variance at the run's start, and what it has gained since.

    Drift is gradual, so a deep fall can blame only what it gained in its first few events.
    """
    share = min((2 * run.seen + c.FEW * run.noise / run.expected) / run.expected, 1.0)
    gained = run.error / run.expected - run.first_variance
    return run.first_variance + min(gained, 0.0), max(gained, 0.0) * share


@inline_kernel
def evidence(run: Run, side: float, power: float, routine: float, bias: float) -> float:
    """Return a run's evidence beyond a routine departure, which may well be half as large again."""
    ratio = math.exp(side * routine) if routine else 1.0
    if not (run.expected > 0 and (run.seen - ratio * run.expected) * side > 0):
        return 0.0
    error = sum(_variances(run)) + bias**2 + (min(routine, 1.0) / 2) ** 2
    return departure(run.seen, ratio * run.expected, ratio * run.noise, error, power)


@inline_kernel
def restart(run: Run, mean: float, variance: float, time: float) -> None:
    run.drift.mean, run.drift.variance = mean, variance
    run.start = time
    run.seen = run.expected = run.noise = run.error = run.bias = run.routine = run.jump = 0.0


@inline_kernel
def extend(run: Run, at: SeasonalTerm, side: float, it: Stretch) -> None:
    expected, which = it.plain * math.exp(run.drift.mean), int(side > 0)
    run.seen, run.expected = run.seen + it.seen, run.expected + expected
    run.noise += expected * it.dispersion
    run.bias = min(run.bias + at.bias, c.MOST_BIAS)
    apart = min(2 * HOUR / (HOUR + it.start - run.start), 1.0)  # slots' errors average out
    variance = run.drift.variance + run.bias**2 + at.error * apart + c.LEAST_ERROR
    run.error += expected * variance
    run.first_variance = variance if it.start == run.start else run.first_variance
    run.routine = max(run.routine, at.routines[which])
    run.jump = max(run.jump, at.jumps[which])


@inline_kernel
def peak(run: Run, side: float, with_bias: bool) -> float:
    """Return the part of a run's departure, in logs, that chance does not explain."""
    if not run.expected > 0:
        return 0.0
    error = run.error / run.expected if with_bias else run.drift.variance
    chance = c.CHANCE**2 * (run.noise + error * run.expected * min(run.seen, run.expected))
    if side * (run.seen - run.expected) < math.sqrt(chance) / 1.5:  # spares most a logarithm
        return 0.0
    deviations = math.sqrt(2 * departure(run.seen, run.expected, run.noise, error, 1.0))
    size = abs(math.log((run.seen + 0.5) / (run.expected + 0.5)))
    return size * max(1 - c.CHANCE / deviations, 0.0)


@kernel
def _tail(state: State, run: Run, evidence: float, drifted: float) -> float:
    """Return -ln of how often a healthy window has this much evidence.

    An estimated variance makes the tail a Student's. `drifted` is the share of it that rests on the
    drift's spread, of which a day gives only a few independent looks.
    """
    if evidence <= c.TAIL_FROM:
        return evidence
    excess = max(run.excess, 0.0)
    shape = c.TAIL_SHAPE + c.TAIL_GROWTH * min(excess, 2.0) + 2 / (state.noise.blocks + 0.5)
    shape += drifted**2 / (2 + state.days)
    return c.TAIL_FROM + math.log1p(shape * (evidence - c.TAIL_FROM) / (1 + excess)) / shape


@inline_kernel
def calibrated(state: State, run: Run, evidence: float) -> float:
    if evidence <= c.TAIL_FROM:
        return evidence
    first, gained = _variances(run)
    gained *= state.novelty == KNOWN
    return _tail(state, run, evidence, gained / (first + gained + run.noise / run.expected**2))


@inline_kernel
def drift_evidence(state: State, run: Run, at: SeasonalTerm, side: float) -> float:
    """Return the evidence in how far the drift has gone, for a change too slow to make a run."""
    gap = side * state.drift.mean - at.routines[int(side > 0)]
    if state.novelty != KNOWN or gap <= 0:
        return 0.0
    spread = max(state.spread, state.drift.variance)  # an uncertain drift swings with each window
    return _tail(state, run, gap**2 / 2 / (spread + at.error), 1.0)


@inline_kernel
def learn_tail(run: Run, evidence: float, weight: float) -> None:
    """The windows of one run tell much the same, so each has less weight than the last."""
    if evidence > c.TAIL_FROM:
        run.excesses = min(run.excesses + weight, c.TAIL_MEMORY)
        excess = min(evidence - c.TAIL_FROM, 6 * (1 + max(run.excess, 0.0))) - 1
        run.excess += weight * (excess - run.excess) / (run.excesses + 20)


@kernel
def begin_excursion(state: State, run: Run, side: float) -> None:
    """Take back what the run's first windows taught the drift."""
    state.side, state.since, state.calm = side, run.start, 0.0
    state.seen, state.expected = run.seen, run.expected
    job = side > 0 and run.routine > 0  # after which the key will be where it was just before
    state.drift.mean = min(state.drift.mean, run.drift.mean) if job else run.drift.mean
    state.recent = min(state.recent, state.drift.mean) if job else state.drift.mean
    state.drift.variance = run.drift.variance + run.bias**2
    (state.low if side > 0 else state.high).expected = 0.0


@kernel
def calmness(state: State, it: Stretch, error: float) -> float:
    """Return the log likelihood ratio of the usual rate against the excursion's.

    That is taken to be clear of the usual, so that a slow return ends it; and no further than a
    window can tell, so that a partial one does not.
    """
    _, windows, seen, _, expected, dispersion, _ = it
    gap = state.side * math.log((state.seen + 0.5) / (state.expected + 0.5))
    gap = min(gap, max(0.5, 5 * math.sqrt(dispersion * windows / expected)))
    ratio = math.exp(state.side * max(gap, min(3 * math.sqrt(error), 0.7), 0.1))
    flicker = (dispersion - 1) / expected
    return _deviance(seen, ratio * expected, flicker) - _deviance(seen, expected, flicker)


@inline_kernel
def has_returned(state: State, it: Stretch, calmness: float, seconds: float) -> bool:
    """Add a stretch to an excursion, and to the CUSUM that ends it."""
    keep = max(1 - 3 * seconds / (state.time - state.since + HOUR), 0.5)
    state.seen, state.expected = keep * state.seen + it.seen, keep * state.expected + it.expected
    needed = min(c.HOLD, c.SURE + math.log(max(DAY * it.windows / seconds, 1.0)))
    state.calm = max(state.calm + min(calmness / needed, 1.001 * it.windows / c.FEWEST_CALM), 0.0)
    return state.calm >= 1
