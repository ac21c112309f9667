import math

import mpmath
import numpy as np
import pytest
from scipy import integrate, special, stats

from streamer.maths.belief import BetaBelief, GammaBelief, StudentBelief
from streamer.query.choose import thompson
from streamer.query.compare import lift, standings
from tests.seeds import FALSE_ALARM, numpy_rng


def beats(a, b):
    """P(b > a) for two Betas with whole parameters, as a finite sum."""
    with mpmath.workdps(40):
        terms = (
            mpmath.beta(a[0] + i, a[1] + b[1]) / (b[1] + i) / mpmath.beta(1 + i, b[1])
            for i in range(b[0])
        )
        return float(sum(terms) / mpmath.beta(*a))


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((1, 1), (1, 1)),
        ((3, 6), (21, 31)),
        ((1, 10**9), (3, 10**9)),
        ((10**9, 10**9), (1, 1)),
        ((3 * 10**7, 10**9), (4, 100)),
        ((601, 601), (640, 560)),
    ],
)
def test_two_rates_match_the_exact_sum(a, b):
    chances, losses = standings([BetaBelief(*a), BetaBelief(*b)])
    assert chances == pytest.approx([1 - beats(a, b), beats(a, b)], abs=1e-8)
    loss = b[0] / sum(b) * beats(a, (b[0] + 1, b[1])) - a[0] / sum(a) * beats((a[0] + 1, a[1]), b)
    assert losses[0] == pytest.approx(loss, rel=1e-6)
    flipped, same_losses = standings([BetaBelief(*a[::-1]), BetaBelief(*b[::-1])], lowest=True)
    assert flipped == pytest.approx(chances, abs=1e-7)
    assert same_losses == pytest.approx(losses, rel=1e-5)


def test_a_billion_trials_each_match_the_normal_limit():
    a, b = BetaBelief(5e8, 5e8), BetaBelief(5e8 + 2e4, 5e8 - 2e4)
    spread = math.sqrt(a.scipy().var() + b.scipy().var())
    assert standings([a, b])[0][1] == pytest.approx(stats.norm.cdf(2e-5 / spread), abs=1e-8)
    assert lift(a, b, 0.95)["difference_interval"] == pytest.approx(
        stats.norm(2e-5, spread).interval(0.95), rel=1e-6
    )


def test_rates_piled_against_either_end():
    """Where only 0.05 and 0.1 matter, the two are powers of uniform variables."""
    assert standings([BetaBelief(0.05, 1), BetaBelief(0.1, 1)])[0][1] == pytest.approx(2 / 3)
    assert standings([BetaBelief(1, 0.05), BetaBelief(1, 0.1)])[0][0] == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    "beliefs",
    [
        [BetaBelief(1, 1), BetaBelief(30, 70), BetaBelief(3.5, 6), BetaBelief(400, 900)],
        [GammaBelief(0.5, 1), GammaBelief(40, 50), GammaBelief(3, 2)],
        [StudentBelief(0, 1, 3), StudentBelief(1, 0.2, 50), StudentBelief(-1, 3, 4)],
    ],
)
def test_several_keys_match_scipy(beliefs):
    laws = [belief.scipy() for belief in beliefs]
    chances, losses = standings(beliefs)

    def while_best(law, weight):
        def integrand(x):
            rivals = math.prod(other.cdf(x) for other in laws if other is not law)
            return weight(x) * law.pdf(x) * rivals

        edges = law.ppf([1e-15, 1e-6, 0.01, 0.3, 0.7, 0.99, 1 - 1e-6, 1])
        return integrate.tanhsinh(integrand, edges[:-1], edges[1:], minlevel=5).integral.sum()

    assert chances == pytest.approx([while_best(law, np.ones_like) for law in laws], abs=1e-8)
    best = sum(while_best(law, np.positive) for law in laws)
    assert losses == pytest.approx([best - law.mean() for law in laws], abs=1e-7)


def test_constant_keys_and_tails_with_no_mean():
    five, six = StudentBelief(5.0, 0.0, 9), StudentBelief(6.0, 0.0, 9)
    assert np.ravel(standings([five, six])) == pytest.approx([0, 1, 1, 0])
    assert standings([five, five])[0] == pytest.approx([0.5, 0.5])
    assert lift(five, six, 0.95)["interval"] == pytest.approx([0.2, 0.2])
    for lowest in (False, True):
        chances, losses = standings([five, StudentBelief(6.0, 1.0, 1)], lowest)
        assert chances[int(lowest)] == pytest.approx(0.25) and np.isnan(losses).all()


@pytest.mark.parametrize(("a", "b"), [(0.5, 3), (40, 55), (1e6, 1.001e6)])
def test_the_lift_of_two_gammas_is_a_beta_prime(a, b):
    shares = special.betaincinv(b, a, [0.5, 0.05, 0.95])
    answer = lift(GammaBelief(a, 2), GammaBelief(b, 3), 0.9)
    expected = shares / (1 - shares) * 2 / 3 - 1
    assert [answer["median"], *answer["interval"]] == pytest.approx(expected, rel=1e-6)


def test_lift_is_null_where_a_mean_may_be_negative_and_a_ratio_under_logs():
    signed = lift(StudentBelief(0, 1, 1), StudentBelief(2, 3, 1), 0.5)
    assert math.isnan(signed["median"])
    assert signed["difference_interval"] == pytest.approx([-2, 6])  # Cauchy scales add
    logged = lift(StudentBelief(0, 0.1, 1, "log"), StudentBelief(1, 0.2, 1, "log"), 0.5)
    assert logged["interval"] == pytest.approx(np.expm1([0.7, 1.3]))


@pytest.mark.parametrize("lowest", [False, True])
def test_thompson_picks_each_key_as_often_as_it_is_best(lowest):
    beliefs = [BetaBelief(1, 1), BetaBelief(30, 70), BetaBelief(4, 6)]
    random = numpy_rng()
    picks = np.bincount([thompson(beliefs, random, lowest)[0] for _ in range(10_000)])
    assert stats.chisquare(picks, 10_000 * standings(beliefs, lowest)[0]).pvalue > FALSE_ALARM


def test_thompson_first_tries_a_key_that_has_no_posterior():
    beliefs = [StudentBelief(9, 1, 5), StudentBelief(math.nan, math.nan, 0)]
    assert thompson(beliefs, numpy_rng())[0] == 1
