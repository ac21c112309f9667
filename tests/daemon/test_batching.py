"""Batches are cut to fit in memory, and no result depends on where."""

import time
import tracemalloc
from contextlib import closing
from pathlib import Path

import pytest

from streamer.config.daemon import load
from streamer.daemon import models
from streamer.daemon.batching import pieces
from streamer.daemon.output_queue import OutputQueue
from streamer.engine.engine import Engine
from streamer.query.state import State
from streamer.transport.files import FileSource
from streamer.transport.pipes import by_lines
from testbed.requests import write_config
from testbed.running import jsonl, sql, streamer
from tests.seeds import python_rng

ALLOWANCE = 4e6
VECTOR = list(range(32))
NETWORK = {"family": "network", "nodes": {"value": [], "b": ["value"], "c": ["value", "b"]}}
# Each is cheap until late in its first batch, so nothing seen before gives warning.
SUDDEN = {
    "long labels": (
        {"family": "categorical"},
        [{"key": 1, "value": f"{i}" * 500 if 0 <= i < 20 else "a"} for i in range(-3000, 3000)],
    ),
    "mixtures that grow at once": (
        {"family": "gmm"},
        [{"key": i % 200, "value": VECTOR} for i in range(3400)],
    ),
    "new labels in a network": (
        NETWORK,
        [{"key": i % 100, **dict.fromkeys(NETWORK["nodes"], i // 100)} for i in range(5500)],
    ),
}


def opened(model, events, positions=None, **flags):
    config, state = load(None, {"models": {"m": model}, **flags}, {}), State(Engine(), None)
    models.install(config, state, None)
    Path("in.jsonl").write_bytes(jsonl(events))
    source = FileSource([Path("in.jsonl")], config, positions or {})
    source.want({"m": state.engine.models["m"].wanted}, config.keep)
    return state.engine, source


def batches(source):
    with closing(source):
        while not source.finished:
            if batch := source.read(0):
                yield batch


@pytest.mark.parametrize("name", SUDDEN)
def test_no_piece_takes_more_than_it_is_allowed(name):
    engine, source = opened(*SUDDEN[name])
    engine.models["m"].warm_up()
    taken = []
    tracemalloc.start()
    for batch in batches(source):
        for piece in pieces(batch, engine.models.values(), lambda: ALLOWANCE):
            held, before = engine.nbytes, tracemalloc.get_traced_memory()[0]
            outcome = engine.process(piece)
            grown = engine.nbytes - held
            outputs = tracemalloc.get_traced_memory()[0] - before - grown
            # The heap also keeps a sixteenth of itself in reserve.
            taken.append(outputs + max(grown - engine.nbytes / 16, 0))
            del outcome
    tracemalloc.stop()
    assert max(taken) <= ALLOWANCE < sum(taken) / 3


def test_a_cheap_batch_is_not_cut():
    engine, source = opened({"family": "normal"}, [{"key": i, "value": 1} for i in range(3000)])
    batch = next(batches(source))
    assert list(pieces(batch, engine.models.values(), lambda: ALLOWANCE)) == [batch]


def test_a_file_resumes_after_any_piece():
    model, events = {"family": "normal"}, [{"key": i, "value": 1} for i in range(40)]
    engine, source = opened(model, events)
    for piece in pieces(next(batches(source)), engine.models.values(), lambda: 10_000):
        rest = batches(opened(model, events, piece.positions)[1])
        lines = [line for batch in rest for line in batch.place["line"]]
        assert lines == list(range(piece.place["line"][-1] + 1, 41))
        assert piece.table.raw.size < 40


def test_a_wide_keep_makes_batches_of_fewer_records():
    flags = {"keep": [f"field{i}" for i in range(200)], "memory": "400MB"}
    _, source = opened({"family": "normal"}, [{"key": 1, "value": 1}] * 5000, **flags)
    sizes = [batch.table.raw.size for batch in batches(source)]
    assert sum(sizes) == 5000 and max(sizes) < 1000


@pytest.mark.parametrize("text", [b"", b"a\n\nb\nc\n", b"a\nb\nc"])
@pytest.mark.parametrize("most", [1, 2])
def test_text_is_split_between_lines(text, most):
    parts = list(by_lines(text, most, b"\n"))
    assert b"".join(parts) == text
    assert all(part.count(b"\n") <= most for part in parts)


def test_heavy_output_holds_the_next_batch_back():
    queue, done = OutputQueue(stopping=lambda: False, on_stall=lambda: None), []
    for _ in range(2):
        queue.submit(lambda: (time.sleep(0.05), done.append(1)), weight=0.6)
    assert done


@pytest.mark.parametrize("piped", [False, True])
def test_results_do_not_depend_on_the_budget(piped):
    chance = python_rng(0)
    events = [
        {
            "key": chance.randrange(300),
            "value": f"{chance.randrange(30)}" * 100,
            "x": "bad" if chance.random() < 0.01 else chance.random(),
        }
        for _ in range(8000)
    ]
    Path("in.jsonl").write_bytes(jsonl(events))
    flags = write_config("keep: [x]\nmodels: {a: {family: categorical}, b: {value: x}}")
    results = []
    for memory in ("1MB", "8GB"):
        source = [] if piped else ["in.jsonl"]
        run = streamer("run", *source, *flags, "--memory", memory, "--state", memory, stdin=events)
        assert ("cannot be kept" in run.log) == (memory == "1MB")
        lines = sorted(run.lines, key=lambda line: line["model"])
        rows = [sql(memory, f"SELECT key, _row FROM state_{model} ORDER BY key") for model in "ab"]
        results.append((lines, rows, Path(f"{memory}.rejects.jsonl").read_text()))
    assert results[0] == results[1]
