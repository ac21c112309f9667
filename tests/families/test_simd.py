import math

import mpmath
import pytest
from scipy import stats

from streamer.maths import simd
from tests.seeds import numpy_rng


def test_log_and_exp_agree_with_the_c_library():
    random = numpy_rng()
    for x in [1.0, 0.5**0.5, 2**0.5, 1 + 1e-15, 1e-307, *10 ** random.uniform(-300, 300, 2000)]:
        assert simd.log(x) == pytest.approx(math.log(x), rel=1e-15, abs=0)
    for x in [0.0, *random.uniform(-699, 699, 2000)]:
        assert simd.exp(x) == pytest.approx(math.exp(x), rel=2e-14, abs=0)
    for x in random.choice([-1, 1], 2000) * 10 ** random.uniform(-20, -1e-3, 2000):
        assert simd.expm1(x) == pytest.approx(math.expm1(x), rel=4e-15, abs=0)
        assert simd.log1p(x) == pytest.approx(math.log1p(x), rel=1e-15, abs=0)


@mpmath.workdps(40)
def test_student_score_is_exact_wherever_it_answers():
    random, answered = numpy_rng(1), 0
    cases = [
        (dof, random.normal(0, 3)) for dof in [*range(1, 20), *10 ** random.uniform(-1.3, 3, 300)]
    ]
    for dof, t in [*cases, (16, 5.243)]:  # the last is where the series is at its worst
        scale = 10 ** random.uniform(-140, 140)
        log_density, tail = simd.student_score(t * scale, scale, float(dof))
        if tail != simd.FAR:
            answered += 1
            x = dof / (dof + mpmath.mpf(t) ** 2)
            exact = float(mpmath.betainc(dof / 2, 0.5, 0, x, regularized=True))
            assert tail == pytest.approx(exact, rel=1e-11, abs=0)
            assert log_density == pytest.approx(stats.t.logpdf(t, dof) - math.log(scale), rel=1e-12)
    assert answered > 150


@pytest.mark.parametrize("dof", [0.05, 1.0, 15.9, 16.0, 1e4, 1e15])
def test_student_score_at_the_ends_of_its_range(dof):
    assert simd.student_score(0.0, 2.0, dof)[1] == 1
    assert simd.student_score(0.1, 1.0, dof)[1] == pytest.approx(2 * stats.t.sf(0.1, dof), 1e-12)
    for far in (1e3, 1e100):
        log_density, tail = simd.student_score(far, 1.0, dof)
        assert tail == simd.FAR
        assert log_density == pytest.approx(stats.t.logpdf(far, dof), rel=1e-9)
    assert simd.student_score(1e100, 1e-150, dof)[1] == simd.FAR
    assert math.isnan(simd.student_score(1e100, 1e-150, dof)[0])
