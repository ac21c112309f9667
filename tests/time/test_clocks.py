"""Keys' own clocks, under timestamps that are late, stuck or wrong."""

import time

import numpy as np
import pytest

from testbed.driving import Driver
from tests.seeds import numpy_rng

START, HOUR, DAY, YEAR_2099 = 1.7e9, 3600, 86400, 4.08e9
A, B, C = 0, 1, 2


def hear(model, key, times):
    """Return each event's `n`."""
    times = np.array(times, float)
    return model.feed(
        np.ones(times.size), np.broadcast_to(key, times.shape).ravel(), times.ravel()
    )["n"]


def weight(model, key):
    """As a query shows it."""
    rows = model.rows([key])
    model.family.age(rows, model.now.time)
    return model.family.parameters(rows, model.arena.shared)["alpha"][0] - 1


@pytest.mark.parametrize(
    ("times", "halvings"),
    [
        ([*range(-DAY, -HOUR, 1800), 1], 1 / HOUR),  # some of yesterday's, and then today's
        ([-1e7 + 36 * i for i in range(164)] + [1], 1 + 1 / HOUR),  # a long backlog, and its end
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
    random = numpy_rng()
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
    """B speaks first: until there is a now, nothing says which clock is the bad one."""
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
    "settings",
    [
        {"expire_after": "1h"},
        {"half_life": "1h"},
        {"expire_after": "1h", "half_life": "10m"},
        {"expire_after": "30d", "half_life": "1h"},
    ],
    ids=str,
)
@pytest.mark.parametrize(("live", "burst"), [(False, 1500), (True, 1500)])
def test_a_fast_clock_does_not_fade_or_expire_other_keys(settings, live, burst):
    model, alone = Driver("beta", **settings), Driver("beta", **settings)
    now = time.time() // 1 if live else START
    for minute in range(3):
        times = now + 60 * (minute - 3) + np.arange(-2, 60)  # one is late, and one tied
        for key in (B, C):
            assert hear(model, key, times).tolist() == hear(alone, key, times).tolist()
        assert weight(model, B) == weight(alone, B)
        hear(model, A, now + 12 * HOUR + 60 * minute + np.arange(burst) / 100)
        assert weight(model, B) == weight(alone, B)


def test_keys_that_are_all_ahead_of_the_machine_fade_by_their_own_steps():
    model, ahead = Driver("beta", half_life="1h"), time.time() // 1 + 9 * HOUR
    hear(model, [A, B, C] * 3, ahead + HOUR * np.arange(3).repeat(3))
    assert model.now.time <= time.time()
    assert model.parameters()["alpha"].tolist() == [2.75] * 3


def test_a_fast_clock_that_opens_a_replay_costs_the_others_nothing():
    model, i = Driver("beta", expire_after="1h"), np.arange(100)
    hear(model, A, START + 9 * DAY + HOUR * i)
    for minute in range(3):
        assert (hear(model, 1 + i, START + 60 * minute + 0 * i) == minute).all()
        hear(model, A, START + (20 + 5 * minute) * DAY + HOUR * i)


def is_expired(model, key):
    return model.peek([1], key, [np.nan])["n"] == 0


def test_keys_expire_once_half_of_them_have_moved_on():
    model = Driver("beta", expire_after="1h")
    hear(model, np.arange(10), [START] * 10)
    for key in range(1, 6):
        assert not is_expired(model, A)
        hear(model, key, [START + DAY])
    assert is_expired(model, A)


def test_a_key_that_comes_back_after_a_leap_has_expired():
    model = Driver("beta", expire_after="1h")
    hear(model, A, START + np.arange(10))
    hear(model, B, START + DAY + np.arange(3))
    assert hear(model, A, [START + DAY + 3]) == 0


@pytest.mark.parametrize("lag", [3 * DAY, START - 1000])
def test_a_slow_clock_neither_stops_expiry_nor_suffers_it(lag):
    model, i = Driver("beta", expire_after="1d"), np.arange(6000)
    times = START + 60 * i + 13 * HOUR * (i >= 1000)  # with an outage
    slow = numpy_rng(1).random(len(i)) < 0.1
    slow[:3] = False
    keys = np.where(slow, A, 1 + i)
    counts = hear(model, keys, times - lag * slow)
    assert counts[slow].tolist() == list(range(slow.sum()))
    gone = model.peek(np.ones(len(i)), keys, np.full(len(i), np.nan))["n"] == 0
    silence = times[-1] - times
    assert gone[~slow & (silence > DAY + HOUR)].all()
    assert not gone[slow | (silence < DAY)].any()


@pytest.mark.parametrize(
    "times", [START - 200 * DAY + HOUR * np.arange(2400), YEAR_2099 + 365 * DAY * np.arange(3)]
)
def test_a_key_s_own_steps_do_not_put_off_its_expiry(times):
    model = Driver("beta", half_life="1h", expire_after="1d")
    hear(model, A, [*START + np.arange(10), *times])
    hear(model, B, START + HOUR * np.arange(30))
    assert is_expired(model, A)


def test_a_time_in_2099_does_not_stop_a_seasonal_key_s_clock():
    model = Driver("auto")
    hear(model, A, [START, YEAR_2099, START + 1, START + 2, START + 3])
    assert model.now.time == START + 1
