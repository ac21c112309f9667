"""Keys that expire, and come back."""

import numpy as np
import pandas as pd
import pytest

from testbed.windowed import START, Run, traffic
from tests.seeds import numpy_rng


@pytest.mark.parametrize("settings", [{"measure": "count"}, {"transform": "rate"}], ids=str)
def test_a_key_starts_anew_alike_within_a_batch_and_between_two(settings, tmp_path):
    random = numpy_rng()
    rates = 12.0 * (random.random((20, 40)) < 0.4).repeat(5, axis=1)
    rates[:3] = 30
    events = traffic(random, rates)
    events["value"] = events["value"].cumsum()
    events["time"] -= random.exponential(15, len(events))  # so some are late
    settings = settings | {"every": "1m", "lateness": "20s", "expire_after": "4m"}
    whole = Run(**settings).feed(events)
    rough = Run(tmp_path / "state", **settings).feed_roughly(events, random)
    pd.testing.assert_frame_equal(whole.windows(), rough.windows(), check_like=True)
    assert (whole.windows()["n"] == 0).sum() > 2 * len(rates)
    late, late_too = (sum(it.records.sum() for it in run.rejected) for run in (whole, rough))
    assert late == late_too > 0
    assert whole.shard.totals.key_count == rough.shard.totals.key_count


def test_batches_change_nothing_when_keys_expire_among_the_stream_s_first_events():
    seconds = np.array([1594, 4257, 5656, 5723, 5736, 9030, 9223, 9239])
    events = pd.DataFrame({"key": list("10000111"), "time": START + seconds})
    settings = {"measure": "count", "every": "1m", "lateness": "20s", "expire_after": "10m"}
    whole, singly = Run(**settings).feed(events), Run(**settings)
    for i in range(len(events)):
        singly.feed(events[i : i + 1])
    pd.testing.assert_frame_equal(whole.windows(), singly.windows(), check_like=True)


def test_a_key_that_comes_back_with_an_earlier_clock_loses_nothing():
    events = traffic(numpy_rng(), np.full((5, 90), 20))
    minutes, own = (events["time"] - events["time"].min()) // 60, events["key"] == "0"
    events.loc[own & (minutes >= 60), "time"] -= 86400
    run = Run(every="1m", expire_after="10m").feed(events[~(own & minutes.between(30, 59))])
    assert not run.rejected
    assert (run.windows().loc["0", "n"] == 0).sum() == 2
