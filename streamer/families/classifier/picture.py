"""The drawing of a classifier's classes."""

import math
from collections.abc import Iterator

import numpy as np

from streamer.forecast import panels
from streamer.forecast.panels import TAILS, Panel
from streamer.forecast.picture import Picture
from streamer.maths.belief import StudentBelief


def draw_classes(picture: Picture) -> Iterator[Panel]:
    classes, names = picture.facts["posterior"]["classes"], picture.facts["features"]
    largest = sorted(classes, key=lambda name: -classes[name]["count"])[: panels.MOST_BARS]
    gaussians = {name: classes[name] | {"weight": picture.facts["mean"][name]} for name in largest}
    if len(names) > 1:
        yield panels.plane(
            "The classes", names, gaussians, picture.mark, picture.level, picture.transform
        )
        return
    beliefs = {
        name: StudentBelief(each["mean"][0], math.sqrt(each["covariance"][0][0]), math.inf)
        for name, each in gaussians.items()
        if each["covariance"][0][0] > 0
    }
    ends = np.array([belief.ppf(TAILS) for belief in beliefs.values()] or [TAILS * math.nan])
    quantiles = np.append(ends.min(axis=0)[:2], ends.max(axis=0)[2:])
    x = panels.grid(quantiles, picture.modelled(picture.mark), picture.bounds)
    if x is not None:
        series = [
            (name, "part", gaussians[name]["weight"] * panels.density(belief, x))
            for name, belief in beliefs.items()
        ]
        marks = {"value": (picture.mark or [math.nan])[0]}
        yield panels.curves("The classes", names[0], x, series, marks, transform=picture.transform)
