"""The kinds of drawing, as plain data. Whatever draws these can draw every family.

Every panel has `kind` and `title`.

note    text
bars    bars: [{label, value, lower, upper, marked}]: probabilities; lower and upper may be NaN
curves  x, x_label, log (x is drawn on a log scale, and densities are per unit of log x),
        discrete (y is a probability at each whole x), band ([low, high] to shade, or None),
        series: [{name, role: main | prior | part, y}], marks: [{label, x}]
plane   x_label, y_label, log (both axes), marks: [{label, x, y}],
        regions: [{name, weight, centre: [x, y], x, y}], where x and y go round an outline

A mark may lie outside `x`, when showing it would flatten the drawing.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from streamer.columns import Floats
from streamer.maths.belief import Belief
from streamer.maths.transform import Transform, from_model

Panel = dict[str, Any]

LIMITS = (-1e100, 1e100)
MOST_BARS = 16
TAILS = np.array([0.001, 0.05, 0.95, 0.999])

_POINTS = 321
_REACH = 3.0  # in widths of the drawing: how far it stretches to show a mark


def note(title: str, text: str) -> Panel:
    return {"kind": "note", "title": title, "text": text}


def bars(
    title: str,
    values: Mapping[str, float],
    intervals: Mapping[str, Sequence[float]] | None = None,
    marked: str | None = None,
) -> Panel:
    shown = list(values)[:MOST_BARS]
    if marked is not None and marked not in shown:
        shown.append(marked)
    if not values.keys() <= set(shown):
        title += f" ({MOST_BARS} of {len(values):,})"
    entries = []
    for label in shown:
        lower, upper = (intervals or {}).get(label, (math.nan, math.nan))
        figures = {"value": values.get(label, math.nan), "lower": lower, "upper": upper}
        entries.append({"label": label, **figures, "marked": label == marked})
    return {"kind": "bars", "title": title, "bars": entries}


def curves(
    title: str,
    x_label: str,
    x: Floats,
    series: Iterable[tuple[str, str, Floats]],
    marks: Mapping[str, float],
    band: Sequence[float] | None = None,
    transform: Transform = None,
    discrete: bool = False,
) -> Panel:
    """`x` is on the modelled scale; the marks and the band are in the user's units."""
    return {
        "kind": "curves",
        "title": title,
        "x_label": x_label,
        "log": transform == "log",
        "discrete": discrete,
        "x": from_model(transform, x).tolist(),
        "series": [
            {"name": name, "role": role, "y": np.nan_to_num(y, posinf=0).tolist()}
            for name, role, y in series
            if np.isfinite(y).any()
        ],
        "band": list(band) if band and np.isfinite(band).all() else None,
        "marks": [{"label": label, "x": at} for label, at in marks.items() if math.isfinite(at)],
    }


def plane(
    title: str,
    names: Sequence[str],
    gaussians: Mapping[str, Mapping[str, Any]],
    mark: Sequence[float],
    level: float,
    transform: Transform,
) -> Panel:
    """Outline where each Gaussian holds `level` of its mass, in the first two columns."""
    angles = np.linspace(0, 2 * np.pi, 73)
    circle = math.sqrt(-2 * math.log1p(-level)) * np.array([np.cos(angles), np.sin(angles)])
    regions = []
    for name, gaussian in gaussians.items():
        centre, covariance = (
            np.array(gaussian["mean"][:2]),
            np.array(gaussian["covariance"])[:2, :2],
        )
        if np.isfinite(centre).all() and np.isfinite(covariance).all():
            variances, axes = np.linalg.eigh(covariance)
            outline = centre[:, None] + axes * np.sqrt(np.maximum(variances, 0)) @ circle
            x, y = from_model(transform, outline).tolist()
            place = {"centre": from_model(transform, centre).tolist(), "x": x, "y": y}
            regions.append({"name": name, "weight": gaussian["weight"], **place})
    if not regions:
        return note(title, "Too few events so far.")
    marked = len(mark) >= 2 and np.isfinite(mark[:2]).all()
    return {
        "kind": "plane",
        "title": title,
        "x_label": names[0],
        "y_label": names[1],
        "log": transform == "log",
        "regions": regions,
        "marks": [{"label": "value", "x": mark[0], "y": mark[1]}] if marked else [],
    }


def grid(
    quantiles: Floats, wanted: Iterable[float], bounds: tuple[float, float] = LIMITS
) -> Floats | None:
    """Span the quantiles at TAILS, cutting heavy tails short. None if they have no spread."""
    least, low, high, most = quantiles
    if not (math.isfinite(high - low) and high > low):
        return None
    low, high = max(least, low - (high - low)), min(most, high + (high - low))
    reach = _REACH * (high - low)
    ends = [low, high, *(x for x in wanted if low - reach <= x <= high + reach)]
    margin = 0.06 * (max(ends) - min(ends))
    start, stop = max(min(ends) - margin, bounds[0]), min(max(ends) + margin, bounds[1])
    points = np.unique(np.linspace(start, stop, _POINTS))
    return points if start < stop and len(points) > 2 else None


def density(belief: Belief, x: Floats, transform: Transform = None) -> Floats:
    """Return the mean density around each point, which is finite even where the density is not."""
    edges = np.concatenate((x[:1], x[:-1] / 2 + x[1:] / 2, x[-1:]))
    with np.errstate(all="ignore"):
        heights: Floats = np.diff(belief.cdf(from_model(transform, edges))) / np.diff(edges)
    return heights
