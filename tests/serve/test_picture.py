import numpy as np
import pytest
from scipy import stats

from tests.serve.helpers import EXTREMES, NAMES


def panels(live, model, key="a", **parameters):
    return live.get(f"/v1/models/{model}/picture", key=key, **parameters)["panels"]


def heights(panel, role="main"):
    return [np.array(series["y"]) for series in panel["series"] if series["role"] == role]


@pytest.mark.parametrize("model", NAMES)
@pytest.mark.parametrize("key", ["a", "once", "constant"])
def test_every_family_is_drawn_and_its_curves_hold_their_mass(live, model, key):
    drawn = panels(live, model, "all" if model == "network" else key)
    assert drawn
    for panel in drawn:
        assert key != "a" or panel["kind"] != "note"
        if panel["kind"] == "curves" and heights(panel):
            x, y = np.log(panel["x"]) if panel["log"] else panel["x"], heights(panel)[0]
            mass = y.sum() if panel["discrete"] else np.trapezoid(y, x)
            assert (0.99 if key == "a" else 0.9) < mass < 1.005, panel["title"]


def test_a_beta_is_drawn_against_its_prior(live):
    answer = live.get("/v1/models/beta/picture", key="a", at="true")
    curve, bars = answer["panels"]
    expected = stats.beta(*answer["posterior"].values()).pdf(curve["x"])
    assert heights(curve)[0] == pytest.approx(expected, abs=0.01)
    assert heights(curve, "prior")[0] == pytest.approx(1)
    assert curve["band"] == answer["interval"]
    assert [bar["label"] for bar in bars["bars"] if bar["marked"]] == ["true"]


def test_components_add_up_to_the_predictive(live):
    panel = panels(live, "gmm", "b")[0]
    parts, whole = heights(panel, "part"), heights(panel)[0]
    assert len(parts) >= 2
    assert sum(parts) == pytest.approx(whole, abs=0.01 * whole.max())


def test_an_ellipse_holds_the_level(live):
    answer = live.get("/v1/models/plane/picture", key="b", level=0.9, at="11,60")
    plane = answer["panels"][0]
    assert plane["marks"] == [{"label": "value", "x": 11, "y": 60}]
    for region, component in zip(plane["regions"], answer["components"], strict=True):
        offsets = np.column_stack((region["x"], region["y"])) - component["mean"]
        squares = (offsets @ np.linalg.inv(component["covariance"]) * offsets).sum(axis=1)
        assert squares == pytest.approx(stats.chi2(2).ppf(0.9))


def test_the_axis_stretches_to_a_near_mark_and_not_to_a_wild_one(live):
    near, wild = (panels(live, "normal", at=at)[0] for at in (25, 1e9))
    assert near["x"][-1] > 25
    assert wild["x"][-1] < 25
    assert wild["marks"] == [{"label": "value", "x": 1e9}]


@pytest.mark.parametrize("model", sorted(set(NAMES) - {"network"}))
def test_extreme_keys_are_drawn_with_finite_numbers_and_no_warning(live, model):
    for key in EXTREMES:
        for panel in panels(live, model, key):
            if panel["kind"] == "curves":
                assert np.isfinite(np.array(panel["x"], float)).all(), (key, panel["title"])
                assert panel["x"][0] < panel["x"][-1], (key, panel["title"])
                assert panel["series"], (key, panel["title"])
    assert "Warning" not in live.daemon.log
