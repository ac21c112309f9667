"""Simulated streams for `auto`, and the means to run it on many keys at once."""

import msgspec
import numpy as np

from streamer.families.auto import Auto, AutoSettings
from streamer.forecast.inputs import Observations
from streamer.state.rows import Arena

START, INTERVAL, DAY = 1_700_006_400.0, 300.0, 86400.0  # a midnight; five minutes


def clock(count, interval=INTERVAL):
    return START + interval * np.arange(count)


def _wave(times):
    return np.sin(2 * np.pi * times / DAY)


def _modes(random, count, centres, spreads, shares):
    which = random.choice(len(centres), count, p=shares)
    return random.normal(np.array(centres)[which], np.array(spreads)[which])


def _wandering(random, count, memory):
    values = random.normal(size=count)
    for i in range(1, count):
        values[i] += memory * values[i - 1]
    return values


def _office(random, times):
    working = (times // DAY % 7 < 5) & (abs(times % DAY - DAY / 2) < DAY / 5)
    return random.normal(20 + 60 * working, 2 + 3 * working)


# Each takes a random generator and the events' times. None holds an anomaly.
STREAMS = {
    "Normal": lambda r, t: r.normal(100, 5, len(t)),
    "log-Normal": lambda r, t: r.lognormal(3, 1, len(t)),
    "exponential": lambda r, t: r.exponential(10, len(t)),
    "skewed, below zero": lambda r, t: -r.gamma(2, 3, len(t)),
    "Student-t, 3 dof": lambda r, t: r.standard_t(3, len(t)),
    "Pareto, index 1.5": lambda r, t: 1 + r.pareto(1.5, len(t)),
    "5% wide outliers": lambda r, t: _modes(r, len(t), [0, 0], [1, 10], [0.95, 0.05]),
    "two modes": lambda r, t: _modes(r, len(t), [20, 80], [2, 6], [0.7, 0.3]),
    "three modes": lambda r, t: _modes(r, len(t), [-6, 0, 5], [1, 0.5, 1.5], [0.3, 0.5, 0.2]),
    "autoregressive": lambda r, t: _wandering(r, len(t), 0.9),
    "daily": lambda r, t: r.normal(100 + 30 * _wave(t), 3),
    "daily, skewed": lambda r, t: r.lognormal(3 + _wave(t), 0.4),
    "daily, heavy-tailed": lambda r, t: 10 * _wave(t) + r.standard_t(4, len(t)),
    "daily counts": lambda r, t: r.poisson(60 + 40 * _wave(t)).astype(float),
    "office hours": _office,
}


class Model:
    def __init__(self, **settings):
        self.family = Auto(msgspec.convert(settings, AutoSettings))
        self.arena = Arena(self.family.new_shared())

    def feed(self, values, times):
        """Learn a matrix with a row for each key, and return the predictions in its shape."""
        keys, count = values.shape
        self.arena.reserve_slots(keys)
        events = Observations(values.reshape(-1, 1).copy(), (), np.tile(times, keys))
        columns = self.family.feed(self.arena, np.repeat(np.arange(keys), count), events, True)
        names = "predicted", "log_prob", "p_value", "score", "alert"
        return {name: columns[name].reshape(keys, count) for name in names}


def sample(name, seed, keys, times):
    random = np.random.default_rng(seed)
    return np.array([STREAMS[name](random, times) for _ in range(keys)])
