"""The textbook models, a Normal and a log-Normal, and their average with the mixture.

They are all that a young key has. Weights follow Bayes' rule, and a member that falls far behind
the mixture is dropped (Madigan and Raftery's Occam's window), so it costs nothing from then on.
"""

import math

from streamer.columns import Floats
from streamer.families.auto import constants as c
from streamer.families.auto.usual import clip
from streamer.forecast import pooling
from streamer.jit import inline_kernel, kernel
from streamer.maths import gaussian
from streamer.maths.gaussian import Moments, Nig
from streamer.maths.special import quick_student_score
from streamer.maths.transform import LARGEST_LOG
from streamer.state.layout import Array, Layout, Part, length_of
from streamer.state.rows import Header

NORMAL, LOG_NORMAL, MIXTURE = range(3)
VOTES = 2 * pooling.LENGTH  # with `prior: pooled`, keys share a pool for each member, then these
DROPPED = -20.0  # nats behind
_NEGLIGIBLE = 1e-3  # a weight
_LONG_CONSTANT = 300  # events after which any change is worth the default threshold
_VOTE_AT, _VOTES_KEPT = 4, 2000.0  # a key's event; keys


class Young(Header):
    """The whole row of a key with few events, or only one value. It starts as `normal`'s does."""

    values = Part(Moments)
    logs = Part(Moments)
    pool_entries = Array(2)
    credits = Array(2)  # each member's log odds against the mixture


class Members(Layout):
    """What the members make of one event. Arrays have an entry for each."""

    weights = Array(3)
    centres = Array(3)
    scales = Array(2)
    dofs = Array(2)
    log_densities = Array(3)
    p_values = Array(3)


_MOMENTS, _STRIDE, _ENTRIES = Young.values, length_of(Moments), Young.pool_entries


@inline_kernel
def _score(row: Floats, k: int, prior: Nig, value: float, log_value: float, it: Members) -> bool:
    """Fill in one member's entries, and return whether it has a density."""
    centre, scale, dof = gaussian.predictive(row, _MOMENTS + k * _STRIDE, prior)
    it.centres[k], it.scales[k], it.dofs[k] = centre, scale, dof
    own, jacobian = (log_value, log_value) if k == LOG_NORMAL else (value, 0.0)
    it.log_densities[k], it.p_values[k] = -math.inf, 0.0
    if scale > 0 and not math.isnan(own):
        log_density, it.p_values[k] = quick_student_score((own - centre) / scale, dof)
        it.log_densities[k] = log_density - math.log(scale) - jacobian
    return scale > 0


@inline_kernel
def average(
    row: Floats,
    priors: tuple[Nig, Nig],
    shared: Floats,
    value: float,
    log_value: float,
    it: Members,
) -> tuple[float, float, float]:
    """Return the centre, log density and p-value. The mixture's entries are filled in already."""
    top = it.log_densities[MIXTURE] if it.weights[MIXTURE] else -math.inf
    for k in (NORMAL, LOG_NORMAL):
        credit = Young(row).credits[k]
        if credit > DROPPED and _score(row, k, priors[k], value, log_value, it):
            it.weights[k], top = math.exp(credit), max(top, it.log_densities[k])
            if len(shared):
                it.weights[k] *= (shared[VOTES + k] + 1) / (shared[VOTES] + shared[VOTES + 1] + 2)
    if top == -math.inf:
        it.weights[:] = 0.0
        return gaussian.score(row, _MOMENTS, priors[NORMAL], value)
    total = it.weights[NORMAL] + it.weights[LOG_NORMAL] + it.weights[MIXTURE]
    centre = counted = density = p_value = 0.0
    for k in range(3):
        weight = it.weights[k] = it.weights[k] / total
        if weight > _NEGLIGIBLE:  # or a member that a glitch has thrown would show
            own = math.exp(min(it.centres[k], LARGEST_LOG)) if k == LOG_NORMAL else it.centres[k]
            centre, counted = centre + weight * own, counted + weight
        if weight > 0:
            density += weight * math.exp(it.log_densities[k] - top)
            p_value += weight * it.p_values[k]
    return centre / counted, top + math.log(density), min(p_value, 1.0)


@inline_kernel
def learn(
    row: Floats, shared: Floats, value: float, log_value: float, log_prob: float, it: Members
) -> None:
    key, lead = Young(row), c.LEAD
    rival = it.log_densities[MIXTURE] if it.weights[MIXTURE] else log_prob
    for k in (NORMAL, LOG_NORMAL):
        if it.weights[k] > 0:
            key.credits[k] += clip(it.log_densities[k] - rival, c.CLIP)
            lead = max(lead, key.credits[k])
    if not it.weights[MIXTURE]:  # the better of the two starts one bad event short of the most lead
        lead = max(key.credits[NORMAL], key.credits[LOG_NORMAL]) + c.CLIP
    for k in (NORMAL, LOG_NORMAL):
        if key.credits[k] > DROPPED:
            key.credits[k] -= lead - c.LEAD
    gaussian.learn(row, _MOMENTS, value)
    if math.isnan(log_value):
        key.credits[LOG_NORMAL] = DROPPED
    else:
        gaussian.learn(row, _MOMENTS + _STRIDE, log_value)
    if len(shared):
        _pool(row, shared, it)


@kernel
def _pool(row: Floats, shared: Floats, it: Members) -> None:
    for k in (NORMAL, LOG_NORMAL):
        moments, pool = Moments(row[_MOMENTS + k * _STRIDE :]), shared[k * pooling.LENGTH :]
        if moments.weight > 1:
            pooling.report(pool, row, _ENTRIES + k, moments.weight, moments.mean, moments.scatter)
        if Young(row).n == _VOTE_AT:  # online EM, for the weights that new keys start from
            shared[VOTES + k] += it.weights[k] - shared[VOTES + k] / _VOTES_KEPT


@inline_kernel
def first_change(key: Young, value: float, logged: bool) -> float:
    """Return the evidence in a constant key's first other value: its wait, and its size."""
    constant, wait = key.values.last, math.log(key.values.weight + 1)
    change = math.expm1(min(value - constant, LARGEST_LOG)) if logged else value - constant
    size = math.log(abs(change))
    if constant or logged:  # a share of the constant says more than units that mean nothing
        size = 2 * (size if logged else size - math.log(abs(constant)))
    return max(wait + size, wait * math.log(1e4) / math.log(_LONG_CONSTANT))
