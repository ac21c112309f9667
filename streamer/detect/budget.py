"""How much evidence an incident needs, so that a healthy model opens only so many a day.

A healthy observation passes a score of s once in 10^s, which gives the bar from the number of
observations a day. Real tails are often heavier than a family believes, and that shows as blips:
episodes of one or two observations. So a blip must also beat what the model's past blips make
likely, by a power law through their scores (Weissman 1978). An episode that persists is held to
the slighter ones of its own kind, and to at most twice the bar, so real failures cannot hide the
next.
"""

import math

import numpy as np

from streamer.columns import Bools, Floats
from streamer.detect.episodes import Policy
from streamer.detect.transitions import ACCEPTED, RECOVERED, REVIEWED, Transition
from streamer.jit import inline_kernel, kernel
from streamer.state.layout import Array, Float, Layout, length_of
from streamer.time.zones import DAY

_FARTHEST = 1e100
# With no event time, a day's count is not known until a day has passed. The bar then follows the
# count so far, times the number of e-folds that this is likely to grow through.
_UNTIMED_HEADROOM = 8.0
_BLIP = 2  # observations
_FEWEST = 3  # blips near the threshold, to fit a tail to
_BINS, _BINS_AN_OCTAVE = 72, 8  # of scores, from 1 up
_ANCHOR = 32.0  # the rank from which the tail is extrapolated: real spikes seldom fill as many
_MEMORY = 16.0  # in false incidents allowed; with the default, days


class Budget(Layout):
    """One shard's state. All zeros to begin with."""

    opened = Float()  # incidents, ever
    open_windows = Float()
    began = Float()  # the first now that its windows saw
    heard = Float()  # its first few events, and the latest of their times
    foremost = Float()
    lead = Float()  # how far one of its first keys was ahead of all before it, and now just then
    led_at = Float()
    count = Float()  # observations between these two times
    first = Float()
    latest = Float()
    watched = Float()  # the observations in which the episodes below were counted
    episodes = Float()
    repeated = Float()  # episodes with more than one observation past the threshold
    blips = Array(_BINS)  # by their score
    lasting = Array(_BINS)  # the others


def new_budget() -> Floats:
    return np.zeros(length_of(Budget))


@inline_kernel
def count(budget: Budget, time: float, timed: bool) -> float:
    """Count an observation, and return how many the shard has a day."""
    budget.count += 1
    if (budget.latest or -_FARTHEST) < time < math.inf:
        budget.first, budget.latest = budget.first or time, time
        if time - budget.first > 2 * DAY:
            budget.count, budget.first = budget.count * DAY / (time - budget.first), time - DAY
    span = budget.latest - budget.first
    if span > 0 and (timed or span >= DAY):
        return budget.count * DAY / max(span, 1.0)
    return budget.count * _UNTIMED_HEADROOM


@kernel
def count_all(state: Floats, times: Floats, nows: Floats, arrived: float, paces: Floats) -> None:
    budget = Budget(state)
    for i in range(len(paces)):
        timed = not math.isnan(times[i])
        paces[i] = count(budget, nows[i] if timed else arrived, timed)


@kernel
def _ranked(blips: Floats, rank: float) -> float:
    """Return the score that so many blips have passed."""
    for j in range(_BINS - 1, -1, -1):
        if blips[j] >= rank:
            return float(2 ** ((j + 1 - rank / blips[j]) / _BINS_AN_OCTAVE))
        rank -= blips[j]
    return 0.0


@inline_kernel
def _bin(score: float) -> int:
    return int(min(math.log2(max(score, 1.0)) * _BINS_AN_OCTAVE, _BINS - 1))


@kernel
def _expected(counts: Floats, episode: Transition, threshold: float) -> tuple[float, float]:
    """Return how many such scores the slight episodes lead to, and how many are not slight."""
    first = _bin(threshold)
    step = max((_bin(episode.bar) - first + 1) // 2, _BINS_AN_OCTAVE // 2)
    near = middle = far = 0.0
    for j in range(_BINS):
        near += counts[j] if j < first + step else 0.0
        middle += counts[j] if first + step <= j < first + 2 * step else 0.0
        far += counts[j] if j >= first + 2 * step else 0.0
    if near + middle < _FEWEST:
        return 0.0, far
    decay = min((middle + 0.1) / (near + 1), 0.9)
    steps = math.log2(max(episode.score / threshold, 1.0)) * _BINS_AN_OCTAVE / step
    return (near + middle) * decay**steps / (1 - decay**2), far


@kernel
def _is_unusual(budget: Budget, episode: Transition, policy: Policy, allowed: float) -> bool:
    """`allowed` is how many false incidents each of the two kinds may have cost so far."""
    threshold, again = policy.threshold, min((budget.repeated + 1) / (budget.episodes + 2), 0.5)
    # Where each event is judged alone, a few blips may run together by chance.
    chance = budget.episodes * again ** (episode.passes - 1) if policy.pointwise else 0.0
    if episode.passes > _BLIP and chance <= allowed:
        expected, _ = _expected(budget.lasting, episode, threshold)
        return expected <= allowed or episode.score > 2 * episode.bar
    expected, far = _expected(budget.blips, episode, threshold)
    if far < _ANCHOR:  # these few may be real
        return expected <= allowed
    rank = min(budget.blips.sum() / 4, _ANCHOR)
    if allowed >= rank:
        return episode.score > _ranked(budget.blips, allowed)
    upper, lower = _ranked(budget.blips, rank), max(_ranked(budget.blips, 4 * rank), threshold)
    return bool(episode.score > upper * (rank / allowed) ** (math.log(upper / lower) / math.log(4)))


@kernel
def admit(state: Floats, records: Floats, events: int, policy: Policy, admitted: Bools) -> None:
    """Say which of a batch's transitions may open an incident, and learn from those that end."""
    budget, counted = Budget(state), 0.0
    for j in range(len(records)):
        episode = Transition(records[j])
        budget.watched, counted = budget.watched + episode.event + 1 - counted, episode.event + 1
        allowed = budget.watched * 10**-episode.bar
        if episode.kind in (RECOVERED, ACCEPTED):
            budget.episodes += 1
            budget.repeated += episode.passes > 1
            budget.blips[_bin(episode.score)] += episode.passes <= _BLIP
            budget.lasting[_bin(episode.score)] += episode.passes > _BLIP
            if allowed > _MEMORY:
                for k in range(_WATCHED, len(state)):
                    state[k] *= _MEMORY / 2 / allowed
        elif episode.news == REVIEWED:
            admitted[j] = _is_unusual(budget, episode, policy, allowed / 2)
    budget.watched += events - counted


_WATCHED = Budget.watched
