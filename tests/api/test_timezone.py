from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import streamer

# New York's clocks went forward that night, so these are one hour apart.
WALL = [datetime(2024, 3, 10, 1, 30), datetime(2024, 3, 10, 3, 30)]
ZONED = pd.DatetimeIndex(WALL).tz_localize("America/New_York")


def predicted(times):
    model = streamer.Model("beta", time="ts", timezone="America/New_York", half_life="1h")
    model.update(["k"], [1], ts=[ZONED[0].timestamp()])
    return model.update(["k", "k"], [1, 1], ts=times).predicted.tolist()


@pytest.mark.parametrize(
    "times",
    [
        *(WALL, list(map(str, WALL)), np.array(WALL, "datetime64[s]"), list(ZONED)),
        *(make(each) for make in (pd.Series, pl.Series, pa.array) for each in (WALL, ZONED)),
    ],
)
def test_times_with_no_zone_are_in_the_model_s(times):
    assert predicted(times) == predicted([time.timestamp() for time in ZONED])


@pytest.mark.parametrize("make", [list, pd.Series, pl.Series, pa.array])
def test_a_duration_is_its_seconds(make):
    model = streamer.Model("normal")
    model.update(["k", "k"], make([timedelta(seconds=1.5), timedelta(minutes=1)]))
    assert model["k"].mean == pytest.approx(30.75)


def test_a_lazy_frame_is_collected():
    model = streamer.Model("normal")
    assert model.update(pl.LazyFrame({"key": ["k", "k"], "value": [1, 2]})).n.tolist() == [0, 1]
