"""Keys' clocks and the watermark, under timestamps that are late, stuck or wrong."""

import time

import numpy as np
import pytest

from streamer.families.rows import WATERMARK
from tests.families.driving import Driver

START, HOUR, DAY, YEAR_2099 = 1.7e9, 3600, 86400, 4.08e9
A, B = 0, 1


def hear(model, key, times):
    """Return each event's `n`."""
    times = np.array(times, float)
    return model.feed(
        np.ones(times.size), np.broadcast_to(key, times.shape).ravel(), times.ravel()
    )["n"]


def watermark(model):
    return model.arena.heap.census[WATERMARK]


def weight(model, key):
    """As a query shows it."""
    rows = model.rows([key])
    model.family.age(rows, watermark(model))
    return model.family.parameters(rows, model.arena.shared)["alpha"][0] - 1


@pytest.mark.parametrize(
    ("times", "halvings"),
    [
        ([*range(-DAY, -HOUR, 1800), 1], 1 / HOUR),  # some of yesterday's, and then today's
        ([-1e7 + 36 * i for i in range(164)] + [1], 1),  # a long backlog, and its end
        ([-1e7] * 64 + [-1e6], 1),  # a backlog that skips months
        ([-START + 1800 * i for i in range(68)], 2),  # a clock that was reset
        ([YEAR_2099, YEAR_2099 + 1, 1, 2, 3602], 3602 / HOUR),
    ],
)
def test_stray_times_forget_only_the_time_that_is_known_to_have_passed(times, halvings):
    model = Driver("beta", half_life="1h")
    model.feed([1] * 64, times=[START] * 64)
    model.feed([0] * len(times), times=START + np.array(times))
    assert model.describe()["posterior"]["alpha"] == pytest.approx(1 + 64 * 0.5**halvings)


def test_a_key_recovers_from_one_time_that_is_hours_ahead():
    random = np.random.default_rng(0)
    times = START + np.arange(36_000) + random.uniform(-30, 30, 36_000)
    model = Driver("normal", half_life="1h")
    model.feed([0], keys=1, times=[START + 20 * HOUR])
    model.feed(random.normal(size=72_000), np.tile([0, 1], 36_000), times.repeat(2))
    clean, wild = model.parameters()["kappa"]
    assert wild == pytest.approx(clean, rel=0.01)


BAD_CLOCKS = {
    "slow": lambda i: START - DAY + i,
    "reset": lambda i: START + i - DAY * (i >= 1000),
    "stuck": lambda i: START + np.minimum(i, 1000),
    "backwards": lambda i: START - i,
    "in 2099": lambda i: YEAR_2099 + i,
    "stuck in 2099": lambda i: np.where(i < 1000, START + i, YEAR_2099),
    "pairs in 2099": lambda i: np.where(i % 4 < 2, YEAR_2099, START) + i,
    "some zeros": lambda i: (START + i) * (i % 3 > 0),
    "coarse and reset": lambda i: START + (i + 3) // 7 * 7 - DAY * (i >= 1000),
}


def beside_a_good_clock(model, name, seconds):
    """B speaks first: until there is a watermark, nothing says which clock is the bad one."""
    times = [*[START + seconds] * 3, BAD_CLOCKS[name](seconds)]
    return hear(model, [B, B, B, A], np.column_stack(times))


@pytest.mark.parametrize("expiry", [{}, {"expire_after": "1h"}], ids=str)
@pytest.mark.parametrize("name", BAD_CLOCKS)
def test_a_key_with_a_bad_clock_keeps_learning_and_forgetting(name, expiry):
    model, i = Driver("beta", half_life="5m", **expiry), np.arange(9000)
    counts = beside_a_good_clock(model, name, i)
    assert counts[-4:].tolist() == [26_997, 26_998, 26_999, 8999]
    steady = 1 / (1 - 0.5 ** (1 / 300))
    assert weight(model, B) == pytest.approx(3 * steady)
    assert weight(model, A) == pytest.approx(steady, rel=0.03)


@pytest.mark.parametrize("name", BAD_CLOCKS)
def test_a_key_with_a_bad_clock_fades_and_expires_once_it_is_silent(name):
    model, i = Driver("beta", half_life="5m", expire_after="1h"), np.arange(2000)
    beside_a_good_clock(model, name, i)
    before = weight(model, A)
    hear(model, B, START + np.arange(2000, 5000))
    assert weight(model, A) == pytest.approx(before / 2**10, rel=0.02)  # coarse: 7 s of 300
    assert model.peek([1], A, [np.nan])["n"] == 2000
    hear(model, B, START + np.arange(5000, 6000))
    assert model.peek([1], A, [np.nan])["n"] == 0


def test_a_backlog_is_not_silence():
    model = Driver("beta", half_life="5m", expire_after="1h")
    hear(model, A, START + np.arange(1000))
    hear(model, A, START - 2400 + np.arange(64))
    hear(model, B, START + np.arange(1000, 1600))
    assert hear(model, A, [START + 1600]) == 1064


def test_keys_that_are_read_one_after_another_each_keep_their_own_time():
    model, times = Driver("beta", half_life="5m", expire_after="1h"), START + 400 * np.arange(100)
    assert hear(model, A, times).tolist() == hear(model, B, times).tolist() == list(range(100))
    assert weight(model, A) == weight(model, B)


@pytest.mark.parametrize(
    ("settings", "live", "burst"),
    [
        ({"expire_after": "1h"}, False, 60),
        ({"expire_after": "1h"}, True, 1500),
        ({"expire_after": "1h", "half_life": "1m"}, True, 1500),
        ({"half_life": "1h"}, True, 1500),
    ],
)
def test_a_fast_clock_does_not_fade_or_expire_other_keys(settings, live, burst):
    model, now = Driver("beta", **settings), time.time() // 1 if live else START
    for minute in range(3):
        hear(model, B, now + 60 * (minute - 3) + np.arange(60))
        before = weight(model, B)
        hear(model, A, now + 2 * HOUR + burst * minute + np.arange(burst))
        assert weight(model, B) == pytest.approx(before, rel=0.02)
    assert hear(model, B, [now]) == 180


@pytest.mark.parametrize(
    ("keys", "times"), [(1, np.zeros(66)), (500, np.zeros(503)), (500, [0, 2000, 2000])]
)
def test_the_watermark_follows_a_leap_that_nothing_disputes(keys, times):
    model, times = Driver("beta", expire_after="1h"), START + DAY + np.array(times)
    hear(model, np.arange(keys).repeat(3), np.full(3 * keys, START))
    hear(model, keys, times[:1])
    for at in times[1:-1]:
        hear(model, keys, [at + 1])
    assert watermark(model) == START
    hear(model, keys, times[-1:] + 2)
    assert watermark(model) >= START + DAY


def test_a_key_that_comes_back_after_a_leap_has_expired():
    model = Driver("beta", expire_after="1h")
    hear(model, A, START + np.arange(10))
    hear(model, B, START + DAY + np.arange(2))
    assert hear(model, A, [START + DAY + 2]) == 0


def test_a_time_in_2099_does_not_stop_a_seasonal_key_s_clock():
    model = Driver("auto")
    hear(model, A, [START, YEAR_2099, START + 1, START + 2, START + 3])
    assert watermark(model) == START + 1
