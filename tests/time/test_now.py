"""Now, against a plain model of its rule, and against the faults that the rule is there for."""

import math

import numpy as np
import pytest

from streamer.time.now import NEAR, VOTERS, Now
from tests.seeds import numpy_rng

START, HOUR, MACHINE = 1.7e9, 3600.0, 1.8e9
NEVER = -math.inf


def plain_nows(keys, times, bounds):
    """The manual's paragraph, for a replay: yield now after each event, and as it sees it."""
    reached, own, stream = {}, {}, [NEVER] * 2
    vote = now = NEVER
    for key, time, slowest in zip(keys, times, bounds, strict=True):
        stream.append(time if time <= MACHINE + NEAR else NEVER)
        own.setdefault(key, [NEVER] * 2).append(stream[-1])
        reached.pop(key, None)
        reached[key] = min(time, MACHINE) if len(own) >= 3 else min(own[key][-3:])
        votes = sorted(list(reached.values())[-VOTERS:], reverse=True)
        vote = max(vote, votes[math.ceil(len(votes) / 2) - 1])
        now = max(now, min(vote, slowest))
        yield now, max(now, min(*stream[-3:], slowest))


def hear(now, keys, times, arrived=MACHINE, slowest=math.inf):
    times = np.array(times, float)
    tags = np.array(np.broadcast_to(keys, times.shape), np.uint32)
    return now.advance(tags, times, arrived, slowest, HOUR)


CLOCKS = [
    lambda true: true,
    lambda true: true + 9 * HOUR,  # fast
    lambda true: START + (true - START) * 50,  # running away
    lambda true: true - 240 * HOUR,  # slow
    lambda true: np.minimum(true, START + HOUR),  # stuck
    lambda true: true - START * (true > START + 2 * HOUR),  # reset to 1970
    lambda true: true + 2.4e9,  # in 2099
]


@pytest.mark.parametrize("key_count", [1, 2, 3, 4, 10, 64, 65, 400])
@pytest.mark.parametrize("stream", range(4))
def test_it_follows_the_plain_model_however_it_is_batched_and_restarted(key_count, stream):
    random, size = numpy_rng(stream * 1000 + key_count), 1500
    keys = random.integers(key_count, size=size).repeat(random.choice([1, 1, 1, 9], size))[:size]
    true = START + np.cumsum(random.choice([0, 1, 30, 5000], size, p=[0.3, 0.4, 0.29, 0.01]))
    kinds = random.integers(len(CLOCKS), size=key_count) * (random.random(key_count) < 0.4)
    times = np.choose(kinds[keys], [clock(true) for clock in CLOCKS]) - random.integers(
        5, size=size
    )
    batches = np.split(np.arange(size), np.unique(random.integers(1, size, 40)))
    stalled = [true[batch[0]] - HOUR if random.random() < 0.3 else math.inf for batch in batches]
    bounds = np.repeat(stalled, list(map(len, batches)))
    after, seen = np.array(list(plain_nows(keys, times, bounds))).T

    now = Now()
    for batch, slowest in zip(batches, stalled, strict=True):
        now = Now(now.state.copy())
        assert (
            hear(now, keys[batch], times[batch], slowest=slowest).tolist() == seen[batch].tolist()
        )
        assert now.time == after[batch[-1]]


@pytest.mark.parametrize("healthy", [2, 100])
@pytest.mark.parametrize("live", [False, True])
def test_no_one_key_moves_it_however_much_it_sends(healthy, live):
    now, start = Now(), MACHINE - 10 if live else START
    forecast = np.append(start + HOUR * np.arange(5000), np.full(5000, MACHINE))
    hear(now, np.tile(np.arange(healthy), 3), np.full(3 * healthy, start))
    for second in range(3):
        hear(now, 999, forecast, arrived=MACHINE + second)
    assert start <= now.time <= start + 3


def test_a_sender_of_many_keys_is_outvoted():
    now = Now()
    hear(now, np.arange(100), np.full(100, START))
    hear(now, 1000 + np.arange(10_000) % 31, START + HOUR * np.arange(10_000))
    assert now.time == START


def test_live_it_keeps_the_machine_s_pace_when_most_keys_have_died():
    now = Now()
    hear(now, np.tile(np.arange(10), 3), np.full(30, MACHINE))
    for second in range(60, 7200, 60):
        hear(now, 0, [MACHINE + second], arrived=MACHINE + second)
        assert now.time == MACHINE + second


def test_a_slow_partition_holds_it_until_it_catches_up_with_no_event():
    now = Now()
    hear(now, np.arange(100), np.full(100, START + HOUR), slowest=START)
    assert now.time == START
    hear(now, [], [])
    assert now.time == START + HOUR


def test_another_now_that_hears_the_votes_agrees():
    now, other = Now(), Now()
    hear(now, np.arange(500), START + np.arange(500))
    hear(other, *now.votes())
    assert other.time == now.time == START + 500 - VOTERS / 2
