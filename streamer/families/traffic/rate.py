"""The rate's drift about its seasons, and the noise of counts about the rate.

The drift is an autoregression in logs, filtered as a dynamic Poisson model (West, Harrison and
Migon 1985). Its diffusion and the noise, which follows Taylor's power law, are fitted by
recursive maximum likelihood.
"""

import math

from streamer.families.traffic import constants as c
from streamer.families.traffic.rows import KNOWN, NEW_HOUR, Drift, Noise, State
from streamer.jit import inline_kernel, kernel
from streamer.time.zones import DAY, HOUR

_WIDEST = 4.0  # variance: a rate that is all but unknown
_FARTHEST = 40.0  # in logs, which keeps every product finite


@inline_kernel
def start(state: State, time: float, count: float) -> None:
    state.born = state.time = state.last_event = time
    state.scale, state.novelty = max(count, 0.5), NEW_HOUR
    state.drift.variance = state.spread = c.FIRST_SPREAD
    state.diffusion = c.FIRST_DIFFUSION
    state.noise.power, state.noise.log_typical = 0.5, math.log(state.scale)


@kernel
def dispersion(noise: Noise, rate: float) -> float:
    """Return a window's variance over its mean. At an unfamiliar rate it errs on the high side."""
    gap = math.log(rate) - noise.log_typical
    power = noise.power + math.copysign(1 / math.sqrt(noise.power_weight + 4), gap)
    return 1 + noise.excess * math.exp(min(max(power, 0.0), 1.0) * gap) + c.LEAST_ERROR * rate


@inline_kernel
def advance(state: State, seconds: float) -> None:
    """Let time pass for the drift, and for what the runs expect of it.

    At a time never seen, the drift stands for the season too, and has no level to return to.
    """
    diffusion = max(state.diffusion, c.FIRST_DIFFUSION * (state.novelty == NEW_HOUR))
    gained = diffusion * seconds / HOUR
    keep, most = 1.0, _WIDEST
    if state.novelty == KNOWN:
        keep = math.exp(-min(gained / (2 * state.spread), seconds / c.QUICKEST_RETURN))
        most = state.spread
        for run in (state.low, state.high):  # the errors of known hours do not pile up
            run.bias *= c.QUICKEST_RETURN / (c.QUICKEST_RETURN + seconds)
    share = -math.expm1(-gained / most)
    if state.time % DAY < seconds:
        state.record, state.highest = max(c.RECORD_FADE * state.record, state.highest), 0.0
    state.recent += (state.drift.mean - state.recent) * seconds / (seconds + HOUR)
    for drift in (state.drift, state.low.drift, state.high.drift):
        drift.mean *= keep
        drift.variance = min(drift.variance + share * (most - drift.variance), _WIDEST)


@kernel
def reset_drift(state: State, fall: float) -> None:
    """The profile, which falls by so much, now holds what the drift stood for."""
    for drift in (state.drift, state.low.drift, state.high.drift):
        drift.mean, drift.variance = 0.0, min(drift.variance + (drift.mean + fall) ** 2, _WIDEST)
    state.noise.seen = state.noise.expected = state.noise.windows = 0.0
    state.recent = state.low.expected = state.high.expected = 0.0


@inline_kernel
def follow(drift: Drift, seen: float, expected: float, dispersion: float) -> None:
    prior = dispersion / min(drift.variance, _WIDEST)
    drift.mean += math.log((prior + seen) / (prior + expected))
    drift.mean = min(max(drift.mean, -_FARTHEST), _FARTHEST)
    drift.variance = dispersion / (prior + seen)


@inline_kernel
def learn_level(state: State, seconds: float) -> None:
    """Learn the level about which the drift moves, and how far it goes."""
    days, drift = seconds / DAY, state.drift
    state.days = min(state.days + days, c.SPREAD_MEMORY)
    square = min(drift.mean**2 + min(drift.variance, state.spread), c.CLIP * state.spread)
    state.spread += (square - state.spread) * days / (state.days + days + 1)
    state.spread = min(max(state.spread, c.LEAST_SPREAD), _WIDEST)
    shift = drift.mean * seconds / (seconds + c.LEVEL_MEMORY)
    state.scale = max(state.scale * math.exp(shift), c.LEAST_RATE)
    drift.mean -= shift


@inline_kernel
def breaks_record(state: State, rate: float) -> bool:
    broken = state.time - state.born > 7 * DAY and rate > c.RECORD * state.record
    broken = broken and state.drift.mean > math.log(c.RECORD)
    state.highest, state.record = max(state.highest, rate), rate if broken else state.record
    return broken


@inline_kernel
def learn_noise(state: State, seen: float, expected: float, windows: float) -> None:
    """Call it before the drift follows these windows."""
    noise = state.noise
    noise.seen, noise.expected = noise.seen + seen, noise.expected + expected
    noise.windows += windows
    if noise.expected >= c.BLOCK:
        _learn_block(state, noise)
        noise.seen = noise.expected = noise.windows = 0.0


@kernel
def _learn_block(state: State, noise: Noise) -> None:
    rate, drifting = noise.expected / noise.windows, state.drift.variance * noise.expected
    gap = math.log(rate) - noise.log_typical
    growth = math.exp(noise.power * gap)
    whole = 1 + noise.excess * growth + drifting  # variance over mean
    noise.blocks = min(noise.blocks + 1, c.NOISE_MEMORY)
    keep, most = 1 - 1 / c.NOISE_MEMORY, c.CLIP * (1 + (20 / noise.blocks) ** 2)
    miss = (noise.seen - noise.expected) / math.sqrt(whole * noise.expected)
    surplus = min(miss**2, most) - 1

    lever = noise.excess * growth / whole * gap
    noise.power_weight = keep * noise.power_weight + lever**2 / 2
    noise.power += lever * min(surplus, c.CLIP) / 2 / (noise.power_weight + 4)
    noise.power = min(max(noise.power, 0.0), 1.0)
    lever = min((1 + noise.excess) * growth / whole, 1.0)
    noise.excess_weight = keep * noise.excess_weight + lever**2
    step = max(lever * surplus / (noise.excess_weight + 0.1), -0.5)
    noise.excess = max(noise.excess + (1 + noise.excess) * step, 0.0)
    noise.excess *= math.exp(noise.power * gap / noise.blocks)
    noise.log_typical += gap / noise.blocks

    # Misses that lean the way of earlier ones say that the drift is followed too slowly.
    miss, gain = min(max(miss, -3.0), 3.0), drifting / whole
    state.diffusion_weight = min(state.diffusion_weight + state.sensitivity**2, c.DIFFUSION_MEMORY)
    state.diffusion *= math.exp(miss * state.sensitivity / (state.diffusion_weight + 1))
    state.diffusion = min(max(state.diffusion, c.LEAST_DIFFUSION), _WIDEST)
    state.sensitivity += gain * (miss / 2 - state.sensitivity)
