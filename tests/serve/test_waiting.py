"""What a look-up does not wait for."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from streamer.engine.shard import Shard
from streamer.query.state import State
from streamer.query.table import top


@pytest.mark.parametrize("copy", ["snapshot", "freeze"])
def test_a_look_up_passes_while_every_row_is_being_copied(live, monkeypatch, copy):
    began, finish, original = threading.Event(), threading.Event(), getattr(Shard, copy)

    def slowly(*arguments):
        began.set()
        finish.wait()
        return original(*arguments)

    monkeypatch.setattr(Shard, copy, slowly)
    with closing(State.open(live.state)) as state, ThreadPoolExecutor() as pool:
        jobs = {"snapshot": lambda: top(state, "beta"), "freeze": lambda: state.engine.freeze(True)}
        copying = pool.submit(jobs[copy])
        try:
            assert began.wait(60)
            assert pool.submit(state.require, "beta", "a").result(60).row[0] == 401
            if copy == "snapshot":
                assert not state.engine.lock.acquire(blocking=False), "learning must wait"
        finally:
            finish.set()
        assert copying.result()
        assert state.engine.lock.acquire(blocking=False)
