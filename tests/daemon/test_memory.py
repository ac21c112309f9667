"""Making room takes seconds for a gigabyte of rows, and people go on asking meanwhile."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np

import streamer
from streamer.daemon.memory import make_room
from streamer.engine.spill import Spill
from streamer.query.activity import Activity
from tests.seeds import numpy_rng


def test_look_ups_and_scans_are_answered_while_rows_are_swapped_out(tmp_path, monkeypatch):
    model, keys = streamer.Model("gmm", name="m"), [f"k{i}" for i in range(3000)]
    model.update(np.repeat(keys, 60), numpy_rng().normal(size=60 * len(keys)))
    state, write, answers = model._state, Spill.write, []

    def ask():
        found = [it.row.tobytes() for it in state.find("m", keys)]
        scanned = sorted(
            rows.row(i).tobytes() for _, rows, _ in state.scan("m") for i in range(rows.size)
        )
        return found, scanned

    def write_and_ask(*arguments):
        write(*arguments)
        answers.append(asker.submit(ask).result(timeout=30))

    before, size = ask(), state.engine.nbytes
    monkeypatch.setattr(Spill, "write", write_and_ask)
    checkpointer = SimpleNamespace(writer=SimpleNamespace(reader=SimpleNamespace(folder=tmp_path)))
    with ThreadPoolExecutor(1) as asker:
        make_room(state.engine, checkpointer, size / 2, Activity())

    assert state.engine.nbytes < size / 2
    assert len(answers) > 1
    assert all(answer == before for answer in [*answers, ask()])
