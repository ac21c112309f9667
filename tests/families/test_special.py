import math

import mpmath
import pytest
from scipy import special as reference
from scipy import stats

from streamer.maths import special
from tests.seeds import numpy_rng

DOFS = [0.05, 0.7, 1.0, 2.0, 3.5, 9.0, 31.0, 31.9, 32.0, 99.0, 100.0, 1e3, 1e6, 1e9]


def close(expected, rel):
    return pytest.approx(float(expected), rel=rel, abs=1e-305)


@pytest.mark.parametrize("dof", DOFS)
@mpmath.workdps(40)
def test_student_density_and_tail(dof):
    for t in [0.0, 1e-8, 0.3, 1.0, 2.0, 3.1, 3.2, 6.0, 9.9, 30.0, 1e3, 1e60, 1e200]:
        nu, square = mpmath.mpf(dof), mpmath.mpf(t) ** 2
        log_density = (
            mpmath.loggamma((nu + 1) / 2)
            - mpmath.loggamma(nu / 2)
            - mpmath.log(nu * mpmath.pi) / 2
            - (nu + 1) / 2 * mpmath.log1p(square / nu)
        )
        if dof > 1e3:  # mpmath's series does not converge here
            tail = 2 * stats.t.sf(t, dof)
        else:
            tail = mpmath.betainc(nu / 2, 0.5, 0, nu / (nu + square), regularized=True)
        assert special.student_score(-t, dof) == (close(log_density, 1e-13), close(tail, 1e-11))
        quick = special.quick_student_score(-t, dof)
        assert quick == (close(log_density, 1e-13), close(tail, 1e-6))


@pytest.mark.parametrize("dof", DOFS[1:])
def test_student_tail_inverse(dof):
    for p in [0.3, 1e-3, 1e-6, 1e-30]:
        t = special.student_tail_inverse(p, dof)
        assert special.student_score(t, dof)[1] == close(p, 1e-9)


def test_incomplete_beta():
    random = numpy_rng(1)
    for _ in range(3000):
        a, b = 10 ** random.uniform(-2, 9, 2)
        logit = math.log(a / b) + random.normal() * random.choice([1e-4, 1, 8]) * math.sqrt(
            1 / (a + 0.1) + 1 / (b + 0.1)
        )
        x = reference.expit(-abs(logit))
        a, b = (a, b) if logit < 0 else (b, a)
        assert special.incomplete_beta(a, b, x, 1 - x) == close(reference.betainc(a, b, x), 2e-8)
        assert special.incomplete_beta(b, a, 1 - x, x) == close(reference.betaincc(a, b, x), 2e-8)


def test_mahalanobis_tail_is_the_f_tail():
    for d in [1.0, 2.0, 3.0, 8.0, 32.0]:
        for dof in [1.5, 10.0, 300.0, 1e7]:
            for square in [0.0, 0.01, d, 5 * d, 300.0]:
                expected = stats.f.sf(square / d, d, dof)
                assert special.mahalanobis_tail(square, dof, d) == close(expected, 1e-8)


@mpmath.workdps(60)
def test_log_rising():
    for a in [1e-3, 1.0, 15.9, 16.0, 1e4, 1e15]:
        for k in [0.5, 3.0, 1e9]:
            expected = mpmath.loggamma(mpmath.mpf(a) + k) - mpmath.loggamma(a)
            assert special.log_rising(a, k) == close(expected, 1e-13)
