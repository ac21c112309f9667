import signal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import streamer
from streamer.errors import StreamerError
from streamer.query.export import to_json
from testbed import running
from tests.seeds import FALSE_ALARM, numpy_rng, seed_of


def learned(family, values, **settings):
    model = streamer.Model(family, key=[], **settings)
    model.update(values=values)
    return model["all"]


def test_textbook_distributions():
    heights = learned("normal", [176, 177, 169, 168])
    assert heights.mle == {"mean": 172.5, "variance": 16.25}
    expected = stats.t(3, 172.5, np.sqrt(65 / 3 * 5 / 4))
    assert heights.predictive().sf(200) == pytest.approx(expected.sf(200))
    assert heights.distribution().interval(0.9) == pytest.approx(heights.interval(0.9))
    rain = learned("beta", [1, 0, 0, 0, 1, 0, 0])
    assert rain.distribution().args == (3, 6)
    assert rain.predictive().pmf(1) == pytest.approx(1 / 3) == np.exp(rain.at(True)["log_prob"])
    counts = learned("poisson", [3, 5, 4])
    assert counts.predictive().logpmf(7) == pytest.approx(counts.at(7)["log_prob"])
    assert counts.predictive(2).mean() == pytest.approx(2 * counts.mean)


@pytest.mark.parametrize("transform", [None, "log"])
@pytest.mark.parametrize("family", ["normal", "gmm", "auto"])
def test_the_predictive_is_what_the_kernel_scores_by(family, transform):
    random = numpy_rng()
    values = random.normal(random.choice([20, 40], 600), 2)
    posterior = learned(family, values, transform=transform)
    predictive = posterior.predictive()
    for value in (19.0, 43.0):
        scored = posterior.at(value)
        assert predictive.logpdf(value) == pytest.approx(scored["log_prob"], abs=0.02)
        assert predictive.cdf(value) == pytest.approx(scored["cdf"])
    assert predictive.sf(predictive.ppf(0.9)) == pytest.approx(0.1)
    sample = predictive.rvs(size=1000, random_state=seed_of(1))
    assert stats.kstest(sample, predictive.cdf).pvalue > FALSE_ALARM


@pytest.mark.parametrize("family", ["normal", "gmm", "auto"])
@pytest.mark.parametrize("values", [[1], [1, 1, 1, 1]])
def test_a_key_with_no_spread_has_no_density(family, values):
    with pytest.raises(streamer.StreamerError, match="density"):
        learned(family, values).predictive()


def test_tables_and_look_ups():
    model = streamer.Model("beta", key=["shop", "till"])
    assert pl.DataFrame(model.table()).height == 0
    model.update([("a|b", 1), ("a|b", 1), ("c", 2)], [1, 1, 0])
    assert model["a|b", 1].n == model["a\\|b|1"].n == 2
    assert ("c", 3) not in model and None not in model
    assert model.top()[0]["mean"] == 0.75
    for frame in (pd.DataFrame(model.table()), pl.DataFrame(model.table())):
        assert dict(zip(frame["key"], frame["alpha"], strict=True)) == {"a\\|b|1": 3, "c|2": 1}
    with pytest.raises(streamer.NotFoundError, match=r"^model value has no key 'z'"):
        model["z"]


def test_a_checkpoint_follows_its_daemon_and_survives_its_crash():
    with running.running("run", "--family", "beta", "--checkpoint-every", "50ms") as daemon:
        daemon.predict({"key": 1, "value": True})
        with streamer.load() as checkpoint:
            posteriors = checkpoint["value"]
            daemon.predict({"key": 2, "value": True})
            running.until(lambda: 2 in posteriors)
            assert checkpoint.time is not None
            with pytest.raises(KeyError, match="did you mean 'value'"):
                checkpoint["valve"]
    with running.running("run", "--family", "beta", "--checkpoint-every", "1h") as daemon:
        daemon.predict({"key": 1, "value": False}, {"key": 3, "value": False})
        daemon.stop(signal.SIGKILL)
    printed = running.streamer("query", "value", "1").stdout
    with streamer.load() as checkpoint:
        for posteriors in (checkpoint["value"], streamer.Model.load("streamer.db", "value")):
            assert (len(posteriors), posteriors[1].n) == (3, 2)
            assert to_json({"model": "value"} | posteriors[1].describe()) == printed.strip()


def test_a_rate_with_no_exposure_has_no_predictive():
    model = streamer.Model("poisson", exposure="hours")
    model.update(["idle"], [0], hours=[0])
    with pytest.raises(StreamerError, match="no exposure"):
        model["idle"].predictive()
