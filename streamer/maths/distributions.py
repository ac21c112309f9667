"""Posteriors and predictives as scipy.stats distributions."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from streamer.errors import StreamerError
from streamer.maths.belief import Belief, StudentBelief, stats
from streamer.maths.students import Part
from streamer.maths.transform import Transform, from_model, to_model


def frozen(belief: Belief) -> Any:
    if isinstance(belief, StudentBelief) and not belief.scale > 0:
        raise StreamerError("this key's values have not varied yet, so it has no density")
    return belief.scipy()


def _stretched(part: Part, logged: bool) -> Any:
    """Return the law of knee * sinh(Student-t), or of its exponential."""
    student = stats().t(part.dof, part.centre, part.scale)
    transform: Transform = "log" if logged else None

    def inner(x: Any) -> Any:
        return np.arcsinh(to_model(transform, x) / part.knee)

    class Stretched(stats().rv_continuous):  # type: ignore[misc]
        def _pdf(self, x: Any) -> Any:
            stretch = np.hypot(to_model(transform, x), part.knee) * (x if logged else 1)
            return student.pdf(inner(x)) / stretch

        _cdf = staticmethod(lambda x: student.cdf(inner(x)))
        _sf = staticmethod(lambda x: student.sf(inner(x)))
        _ppf = staticmethod(lambda q: from_model(transform, part.knee * np.sinh(student.ppf(q))))

    return Stretched(a=0 if logged else -np.inf, shapes="")()


def mixture(students: Sequence[Part], logged: bool, quantile: Callable[[float], Any]) -> Any:
    parts = [
        _stretched(it, logged)
        if it.knee
        else frozen(StudentBelief(*it[1:4], "log" if logged or it.of_log else None))
        for it in students
    ]
    if len(parts) == 1:
        return parts[0]
    if not parts:
        raise StreamerError("this key has learned too little to have a density")
    weights = np.array([it.weight for it in students]) / sum(it.weight for it in students)

    def averaged(method: str) -> Any:
        return staticmethod(
            lambda x: np.tensordot(weights, [getattr(p, method)(x) for p in parts], 1)
        )

    class Mixture(stats().rv_continuous):  # type: ignore[misc]
        _pdf, _cdf, _sf = map(averaged, ("pdf", "cdf", "sf"))
        _ppf = staticmethod(np.vectorize(quantile, [float]))

        def _rvs(self, size: Any = None, random_state: Any = None) -> Any:
            chosen = np.asarray(random_state.choice(len(parts), size, p=weights))
            draws = np.empty(chosen.shape)
            for index, part in enumerate(parts):
                mine = chosen == index
                draws[mine] = part.rvs(size=mine.sum(), random_state=random_state)
            return draws

    return Mixture(a=min(part.support()[0] for part in parts), shapes="")()
