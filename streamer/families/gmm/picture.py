"""The drawings of a mixture."""

import math
from collections.abc import Iterator

import numpy as np

from streamer.columns import Floats
from streamer.families.gmm.predictive import Predictive, column_names
from streamer.forecast import panels
from streamer.forecast.panels import TAILS, Panel
from streamer.forecast.picture import Picture
from streamer.maths.belief import StudentBelief
from streamer.state.rows import HEADER

_MOST_COLUMNS = 4


def columns(picture: Picture) -> Iterator[Panel]:
    fitted, fields = picture.facts["components"], picture.settings.value
    names = column_names(fields, len(picture.facts["mean"]))
    gaussians = {f"component {i + 1}": each for i, each in enumerate(fitted)}
    yield panels.plane(
        "The components", names, gaussians, picture.mark, picture.level, picture.transform
    )
    quantiles = np.array(
        [picture.family.quantile(picture.row, picture.shared, tail) for tail in TAILS]
    )
    for column, name in enumerate(names[:_MOST_COLUMNS]):
        title, mark = f"The next {name}", picture.mark[column : column + 1] or [math.nan]
        x = panels.grid(
            picture.modelled(quantiles[:, column]), picture.modelled(mark), picture.bounds
        )
        if x is None:
            yield panels.note(title, "It has not varied so far.")
            continue
        x, parts = components(picture, column, x)
        series = [("predictive", "main", np.sum([y for *_, y in parts], axis=0)), *parts]
        band = picture.facts["predictive_interval"][column]
        yield panels.curves(title, name, x, series, {"value": mark[0]}, band, picture.transform)


def components(
    picture: Picture, column: int, x: Floats
) -> tuple[Floats, list[tuple[str, str, Floats]]]:
    """Return the grid, made finer around each component, and their curves on it."""
    mixture = Predictive.of(picture.row[HEADER:])
    means, spreads = mixture.means[:, column], mixture.spreads[:, column]
    near = (means[:, None] + spreads[:, None] * np.linspace(-4, 4, 33)).ravel()
    x = np.union1d(x, near[(x[0] < near) & (near < x[-1])])
    x = x[np.diff(x, prepend=-np.inf) > 1e-9 * (x[-1] - x[0])]
    parts = []
    for number, k in enumerate(np.argsort(mixture.means[:, 0], kind="stable"), 1):
        part = StudentBelief(means[k], spreads[k], mixture.dof[k])
        heights = mixture.weights[k] * panels.density(part, x)
        parts.append((f"component {number}", "part", heights))
    return x, parts
