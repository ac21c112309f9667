"""What every family promises, checked on each of the cases in cases/."""

import itertools
import json
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import pytest

from streamer.engine.sizes import event_bytes
from streamer.families import FAMILIES
from streamer.forecast import threads
from streamer.forecast.loop import sections_length
from streamer.state.rows import HEADER, Header, Rows
from testbed.driving import Driver, joined, observations
from tests.seeds import numpy_rng

KEYS = 3
START, MINUTE, YEAR_2099 = 1.7e9, 60.0, 4.08e9
REQUIRED = {"value", "n", "predicted", "log_prob", "p_value", "alert"}
DESCRIBED = {"posterior", "mle", "map", "mean", "interval", "predictive_interval"}

CASES = [
    pytest.param((family, case), id=f"{family}-{case.name}")
    for family in FAMILIES
    if find_spec(f"tests.families.cases.{family}")
    for case in import_module(f"tests.families.cases.{family}").CASES
]
MEMORIES = pytest.mark.parametrize("half_life", [None, 40, "2h"])


class Stream:
    """A case's events, a minute apart, spread over a few keys."""

    def __init__(self, family, case):
        self.family, self.case, self.size = family, case, case.count
        random = numpy_rng(7)
        times = START + MINUTE * np.arange(self.size)
        self.events = observations(case.events(random, self.size), times)
        self.keys = random.integers(KEYS, size=self.size)
        self.pooled = case.settings.get("prior") == "pooled"

    def model(self, half_life=None):
        return Driver(self.family, **self.case.settings, half_life=half_life)

    def feed(self, model, which=slice(None), times=None, learn=True):
        return model.feed(self.events.take(which), self.keys[which], times, learn)


@pytest.fixture(params=CASES)
def stream(request):
    return Stream(*request.param)


def assert_same(left, right):
    assert left.keys() == right.keys()
    for name in left:
        np.testing.assert_array_equal(left[name], right[name], name)


def state(model):
    return {"rows": model.rows().data, "shared": model.arena.shared.copy()}


def assert_sound(predictions):
    assert predictions.keys() >= REQUIRED
    for name, column in predictions.items():
        if column.dtype == float and column.ndim == 1:
            assert not np.isinf(column).any(), name
    p_values = predictions["p_value"]
    assert not ((p_values < 0) | (p_values > 1)).any()
    assert predictions["alert"].dtype == bool


def test_every_family_has_cases():
    for family in FAMILIES:
        if find_spec(f"streamer.families.{family}"):
            assert import_module(f"tests.families.cases.{family}").CASES


@MEMORIES
def test_batching_and_restarts_change_no_bit(stream, half_life):
    whole = stream.model(half_life)
    expected = stream.feed(whole)
    cuts = numpy_rng(1).integers(stream.size, size=25)
    bounds = sorted({*range(60), *cuts, stream.size})
    for restarting in (False, True):
        model, parts = stream.model(half_life), []
        for start, end in itertools.pairwise(bounds):
            parts.append(stream.feed(model, slice(start, end)))
            model = model.restarted() if restarting else model
        assert_same(joined(parts), expected)
        assert_same(state(model), state(whole))


@pytest.mark.parametrize("count", [2, 3, 7])
def test_threads_change_no_bit(stream, count, monkeypatch):
    stream.keys = numpy_rng(count).geometric(0.3, stream.size) - 1
    stream.events = stream.events._replace(paces=np.full(stream.size, 10.0))
    stream.keys[-60:] = np.arange(60)
    settings = stream.case.settings | {"alert_below": 0.05, "expire_after": "1h"}

    def outcome(most):
        monkeypatch.setattr(threads, "_most", most)
        monkeypatch.setattr(threads, "LEAST_SHARE", 5 if most > 1 else 10**9)  # nor does grouping
        model, half = Driver(stream.family, **settings), stream.size // 2
        parts = [
            stream.feed(model, slice(half)),
            stream.feed(model, slice(half, None), learn=False),
        ]
        parts.append(stream.feed(model, slice(half, None)))
        _, spans, used, keys = model.arena.heap
        logged = {"episodes": model.transitions.view(float), "traces": model.traces}
        assert used[0] - used[1] == spans[:, 1].sum()
        return joined(parts) | state(model) | logged | {"keys": keys}

    assert_same(outcome(count), outcome(1))


@MEMORIES
def test_an_event_is_predicted_before_it_is_learned(stream, half_life):
    model, done = stream.model(half_life), 0
    for i in [*range(12), *range(12, stream.size, stream.size // 15)]:
        stream.feed(model, slice(done, i))
        unlearned = stream.feed(model, slice(i, i + 1), learn=False)
        assert_same(stream.feed(model, slice(i, i + 1)), unlearned)
        done = i + 1


def test_rows_and_predictions_keep_to_the_bounds_that_batches_are_cut_by(stream):
    model, longest = stream.model(), 0
    for start, end in itertools.pairwise([0, 1, 2, 5, 40, stream.size]):
        events, keys = stream.events.take(slice(start, end)), stream.keys[start:end]
        bound = model.family.longest_row(events, longest, np.bincount(keys, minlength=KEYS))
        size = model.family.prediction_size(events, longest)
        predictions = model.family.feed(model.arena, keys, events, True)
        lengths = model.rows(range(KEYS)).lengths
        assert (lengths <= bound + sections_length(model.family.policy)).all()
        own = [it for name, it in predictions.items() if name not in ("value", "label")]
        assert sum(event_bytes(column, len(keys)).sum() for column in own) <= size * len(keys)
        longest = lengths.max()


def test_scoring_without_learning_changes_nothing(stream):
    model, half = stream.model("2h"), stream.size // 2
    stream.feed(model, slice(half))
    before, census = state(model), model.now.state.copy()
    later = np.arange(half, stream.size)
    forward = stream.feed(model, later, learn=False)
    backward = stream.feed(model, later[::-1].copy(), learn=False)
    assert_same(forward, {name: column[::-1] for name, column in backward.items()})
    assert_same(state(model), before)
    np.testing.assert_array_equal(model.now.state, census)


def test_keys_are_independent_unless_pooled(stream):
    together, alone = stream.model("2h"), stream.model("2h")
    mine = np.flatnonzero(stream.keys == 1)
    among_others = {name: column[mine] for name, column in stream.feed(together).items()}
    on_its_own = stream.feed(alone, mine)
    if stream.pooled:
        assert not np.array_equal(among_others["predicted"], on_its_own["predicted"])
    else:
        assert_same(among_others, on_its_own)
        np.testing.assert_array_equal(together.row(1), alone.row(1))


@MEMORIES
def test_output_and_state_are_finite(stream, half_life):
    model = stream.model(half_life)
    predictions = stream.feed(model)
    assert_sound(predictions)
    assert np.isfinite(model.arena.shared).all()
    if stream.case.outcomes:
        assert np.isfinite(predictions["log_prob"][-stream.size // 4 :]).mean() > 0.5
    for key in range(KEYS):
        counts = predictions["n"][stream.keys == key]
        assert counts[0] == 0 and set(np.diff(counts)) <= {0, 1}
        assert 0 <= model.row(key)[Header.n] - counts[-1] <= 1


@pytest.mark.parametrize("half_life", [None, 40])
def test_predictive_mass_sums_to_one(stream, half_life):
    model = stream.model(half_life)
    predictions = stream.feed(model)
    if stream.case.outcomes is None:
        assert np.isnan(predictions["log_prob"]).all()
        return
    events, weights = stream.case.outcomes_for(model)
    masses = np.exp(model.peek(events)["log_prob"]) * weights
    assert masses.sum() == pytest.approx(1, abs=stream.case.tolerance)


@MEMORIES
def test_summaries_answer_for_old_young_and_no_keys(stream, half_life):
    model = stream.model(half_life)
    stream.feed(model)
    model.feed(stream.events.take(slice(1)), KEYS)
    family, shared = model.family, model.arena.shared
    before = state(model)
    assert (model.rows().lengths >= family.row_length).all()
    for rows in (model.rows(), Rows.of(family.new_row()), model.rows().take(slice(0))):
        parameters = family.parameters(rows, shared)
        assert list(parameters) == list(model.parameters())
        assert {len(column) for column in parameters.values()} <= {rows.size}
        mean, lower, upper = family.estimates(rows, shared, 0.95)
        assert len(mean) == len(lower) == len(upper) == rows.size
        assert ((lower <= upper) | np.isnan(lower) & np.isnan(upper)).all()
        for i in range(rows.size):
            answer = family.describe(rows.row(i), shared, 0.95)
            assert answer.keys() >= DESCRIBED
            assert "Infinity" not in json.dumps(answer)
    assert_same(state(model), before)


@MEMORIES
def test_an_old_key_has_an_interval_if_it_has_an_estimate(stream, half_life):
    model = stream.model(half_life)
    stream.feed(model)
    mean, lower, upper = model.estimates()
    assert (stream.case.doubt(model) > 0).all()
    if stream.case.has_estimate:
        assert ((lower <= mean) & (mean <= upper)).all()
    else:
        assert np.isnan([mean, lower, upper]).all()


def test_a_half_life_in_events_or_in_time_forgets(stream):
    def fading(half_life):
        return stream.case.fading(model := stream.model(half_life), stream.feed(model))

    remembered = fading(None)
    for brief, endless in ((20, 1e100), ("1h", f"{10**30}w")):
        assert not np.allclose(fading(brief), remembered, rtol=1e-4)
        assert np.median(abs(fading(endless) - remembered)) < 0.02


def test_a_silent_key_ages_and_a_copy_of_it_is_what_changes(stream):
    model = stream.model("2h")
    stream.feed(model)
    now, before = stream.events.times[-1], state(model)
    rows = model.rows()
    model.family.age(rows, START)
    np.testing.assert_array_equal(rows.data, before["rows"])
    model.family.age(rows, now + 7200)
    assert not np.array_equal(rows.data, before["rows"], equal_nan=True)
    model.family.age(rows, now + 1e9)
    for i in range(rows.size):
        assert "Infinity" not in json.dumps(
            model.family.describe(rows.row(i), model.arena.shared, 0.95)
        )
    assert_same(state(model), before)


@pytest.mark.parametrize("half_life", ["1m", "1s", 0.01])
def test_one_event_an_hour_with_a_short_half_life_stays_finite(stream, half_life):
    model = stream.model(half_life)
    assert_sound(stream.feed(model, times=START + 3600 * np.arange(stream.size)))
    assert "Infinity" not in json.dumps(model.describe())


@pytest.mark.parametrize("wild_time", [YEAR_2099, 0.0])
def test_a_wild_timestamp_hurts_no_other_key_and_its_own_recovers(stream, wild_time):
    times = stream.events.times.copy()
    times[np.flatnonzero(stream.keys == 0)[10]] = wild_time
    calm, wild = stream.model("1h"), stream.model("1h")
    stream.feed(calm)
    assert_sound(stream.feed(wild, times=times))
    np.testing.assert_array_equal(wild.row(0)[: HEADER - 1], calm.row(0)[: HEADER - 1])
    if not stream.pooled:
        np.testing.assert_array_equal(wild.row(1), calm.row(1))


def test_time_going_backwards_adds_no_weight(stream):
    model = stream.model("1h")
    assert_sound(stream.feed(model, times=stream.events.times[::-1]))
    remembering = stream.model()
    stream.feed(remembering, times=stream.events.times[::-1])
    assert (stream.case.doubt(model) >= 0.5 * stream.case.doubt(remembering)).all()
