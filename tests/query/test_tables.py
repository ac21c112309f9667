"""Rankings and exports, which read every key, against look-ups of one key at a time."""

import csv
import io
import json
import sqlite3
from contextlib import closing
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import polars
import pytest

from streamer import Model
from streamer.columns import Texts
from streamer.engine.shard import Shard
from streamer.errors import StreamerError
from streamer.forecast.inputs import Observations
from streamer.forecast.pooling import Pool
from streamer.query.export import export, to_json
from streamer.query.ranking import top
from streamer.query.state import State
from streamer.store import fetch
from streamer.store.fetch import scan
from tests.seeds import numpy_rng

KEYS = 700  # which a scan of a checkpoint takes in three chunks
AWKWARD = ["a,b", 'say "x"', "two\nlines", "nul\0", "ÿé"]
MODELS = {
    "normal": {"family": "normal", "value": "x"},
    "logged": {"family": "normal", "value": "x", "transform": "log"},
    "beta": {"family": "beta", "value": "flag"},
    "faded": {"family": "beta", "value": "flag", "half_life": 3},
    "poisson": {"family": "poisson", "value": "count"},
    "gmm": {"family": "gmm", "value": ["x", "count"]},
    "categorical": {"family": "categorical", "value": "label"},
    "classifier": {"family": "classifier", "value": ["x", "count"]},
    "network": {
        "family": "network",
        "nodes": {"label": [], "flag": [], "count": ["flag", "label"]},
    },
}


@cache
def learned(name):
    rng, count = numpy_rng(), 5 * KEYS
    keys = np.array([*AWKWARD, *(f"k{i}" for i in range(KEYS))], object)
    events = {
        "key": rng.choice(keys, count).tolist(),
        "x": rng.lognormal(size=count).round(1) + 0.1,
        "flag": rng.random(count) < 0.3,
        "count": rng.poisson(2, count),
        "label": rng.choice(np.array(AWKWARD, object), count).tolist(),
    }
    model = Model(name=name, **MODELS[name])
    model.update(events)
    return model


def saved(model):
    model.save("state.db")
    return closing(State.open(Path("state.db")))


def exported(state, name, style):
    export(state, name, 0.9, style, file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize("name", MODELS)
def test_a_ranking_is_the_head_of_the_sorted_table(name):
    with saved(learned(name)) as state:
        table = learned(name).table(0.9)
        for by, ascending, limit in product(("mean", "lower", "upper"), (False, True), (1, 80)):
            expected = np.sort(table[by]) if ascending else -np.sort(-table[by])
            ranked = top(state, name, by, limit, 0.9, ascending)
            np.testing.assert_array_equal([entry[by] for entry in ranked], expected[:limit])
        assert len(top(state, name, "lower", 2 * KEYS)) == len(table["key"])


@pytest.mark.parametrize("part", ["k69", "é", "\0", "9k", "nowhere" * 5])
def test_containing_ranks_just_the_keys_that_hold_the_text(part):
    with saved(learned("beta")) as state:
        ranked = top(state, "beta", "lower", KEYS, containing=part)
    assert {entry["key"] for entry in ranked} == {key for key in learned("beta") if part in key}


@pytest.mark.parametrize(("typed", "held"), [("K69", "k69"), ("ŸÉ", "ÿé")])
def test_a_search_may_ignore_case(typed, held):
    with saved(learned("beta")) as state:
        assert not top(state, "beta", containing=typed)
        found = top(state, "beta", containing=typed, any_case=True)
        assert found == top(state, "beta", containing=held) != []


@pytest.mark.parametrize("name", MODELS)
def test_every_format_holds_what_look_ups_give(name):
    model = learned(name)
    with saved(model) as state:
        lines = list(map(json.loads, exported(state, name, "jsonl").splitlines()))
        rows = list(csv.DictReader(io.StringIO(exported(state, name, "csv").decode(), newline="")))
        records = polars.read_parquet(exported(state, name, "parquet")).to_dicts()
    assert sorted(line["key"] for line in lines) == sorted(model)
    for line, row, record in zip(lines, rows, records, strict=True):
        assert list(line) == list(row) == list(record)
        for field, value in line.items():
            assert value == (row[field] if field == "key" else json.loads(row[field] or "null"))
            nested = isinstance(value, list | dict)
            assert value == (json.loads(record[field]) if nested else record[field])
    for line in lines[::20]:
        facts = json.loads(to_json(model[line["key"]].describe()))
        known = {"components": facts["components"]} if name == "gmm" else facts["posterior"]
        known.pop("mean", None)
        assert known and known.items() <= line.items()


def test_csv_cells_that_a_spreadsheet_would_run_are_marked_as_text():
    formulas, plain = ["=1", "  +1", "-1,2", "@a", "\tx", "\rx", "＝1", "＠"], ["a=1", "é=", "！"]  # noqa: RUF001
    model = Model("beta")
    model.update([*formulas, *plain], np.ones(len(formulas) + len(plain)))
    rows = csv.DictReader(io.StringIO(exported(model._state, "value", "csv").decode(), newline=""))
    assert {row["key"] for row in rows} == {*(f"'{key}" for key in formulas), *plain}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_with_no_keys_still_names_its_columns(name):
    state, names = Model(name=name, **MODELS[name])._state, list(learned(name).table())
    assert exported(state, name, "jsonl") == b""
    assert exported(state, name, "csv").decode() == ",".join(names) + "\r\n"
    assert polars.read_parquet(exported(state, name, "parquet")).columns == names


def test_a_scan_passes_gaps_and_stretches_too_long_to_join():
    learned("categorical").save("state.db")
    family = learned("categorical")._model.family
    with closing(sqlite3.connect("state.db", isolation_level=None)) as connection:
        connection.execute("DELETE FROM state_categorical WHERE rowid BETWEEN 30 AND 400")
        connection.execute("UPDATE state_categorical SET rowid = rowid << 40 WHERE rowid % 7 = 0")
        stored = dict(connection.execute("SELECT key, n FROM posterior_categorical"))
        for longest in (1 << 30, 1000):
            connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, longest)
            found = [
                pair
                for _, keys, rows in scan(connection, "categorical", family, [0])
                for pair in zip(keys.to_strings(), rows.field(0).tolist(), strict=True)
            ]
            assert sorted(found) == sorted(stored.items())
            assert not connection.in_transaction


def test_each_key_is_scanned_once_with_its_own_shard_s_prior_and_newest_row():
    model = Model("beta", prior="pooled")
    model.update(np.arange(KEYS), np.arange(KEYS) % 2)
    with saved(model) as state:
        with closing(sqlite3.connect("state.db", isolation_level=None)) as connection:
            connection.execute("UPDATE state_value SET _shard = key % 4")
        shards, cold = state.model("value").shards, state.reader.cold_rows("value")
        totals = shards[0].totals
        for number in (1, 2):  # the third is another instance's
            shards[number] = Shard(totals._replace(shared=totals.shared + (number == 1)), cold)
        event = Observations(np.ones((1, 1)), (), np.full(1, np.nan))
        shards[1].feed(state.family("value"), shards[1].bring(Texts.of(["5"])), event, True)
        found = sorted(
            (int(key), n, shared[Pool.prior] - totals.shared[Pool.prior])
            for keys, rows, shared in state.scan("value")
            for key, n in zip(keys.to_strings(), rows.field(0), strict=True)
        )
    expected = [(key, 1 + (key == 5), key % 4 == 1) for key in range(KEYS) if key % 4 != 3]
    assert [(key, n, round(gap)) for key, n, gap in found] == expected


@pytest.mark.parametrize("damage", ["_row = substr(_row, 9)", "_row = ''", "key = x'61ff62'"])
def test_a_damaged_row_stops_a_scan(damage):
    with saved(learned("beta")) as state:
        with closing(sqlite3.connect("state.db", isolation_level=None)) as connection:
            connection.execute(f"UPDATE state_beta SET {damage} WHERE rowid = 500")
        with pytest.raises(StreamerError, match="damaged"):
            top(state, "beta")


@pytest.mark.parametrize("by", ["mean", "lower", "n"])
def test_ties_go_by_key_however_the_keys_are_stored(by):
    model, keys = Model("beta", name="m"), [f"{'ab'[i % 2] * 20}{i}" for i in range(KEYS)][::-1]
    model.update(keys, [True] * KEYS)
    with saved(model) as state:
        assert [entry["key"] for entry in top(state, "m", by, 5)] == sorted(keys)[:5]


def test_rows_are_read_the_same_in_the_way_that_old_sqlite_needs(monkeypatch):
    with saved(learned("normal")) as state:
        whole, found = exported(state, "normal", "jsonl"), state.find("normal", AWKWARD)
        monkeypatch.setattr(fetch, "IN_HEX", True)
        assert exported(state, "normal", "jsonl") == whole
        for before, after in zip(found, state.find("normal", AWKWARD), strict=True):
            assert before.row.tolist() == after.row.tolist()
