import json
import os
import signal
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from streamer import Model
from streamer.config.daemon import load
from streamer.daemon.expiry import Expiry
from streamer.engine.engine import Engine
from streamer.errors import StreamerError
from streamer.store.deleting import Mailbox, Request, carry_out, forget
from streamer.store.rejects import RejectsFile
from streamer.store.writer import CheckpointWriter
from testbed.requests import write_config
from testbed.running import jsonl, running, sql, streamer, until

STATE = Path("streamer.db")


@pytest.fixture
def writer():
    with closing(CheckpointWriter(STATE)) as writer:
        writer.define(load(None, {}, {"family": "normal"}).definitions)
        RejectsFile(STATE).append([b'{"record": "a, \\"\\""}'])
        yield writer


def test_an_empty_key_removes_no_rejected_record(writer):
    carry_out(writer, Request("value", [""]), Engine())
    assert RejectsFile(STATE).path.read_bytes()


def test_no_room_to_rewrite_the_file_is_an_answer_and_can_be_repeated(writer, monkeypatch):
    def fail():
        raise StreamerError("the disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(writer, "scrub", fail)
        assert "the disk is full" in carry_out(writer, Request("value", None), Engine()).error
    assert carry_out(writer, Request("value", None), Engine()).error is None
    assert writer.reader.model_names() == []


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_what_root_leaves_beside_a_state_belongs_to_its_owner(writer):
    for path in Path().iterdir():
        os.chown(path, 1234, 1234)
    Mailbox(STATE).answer(carry_out(writer, Request("value", ["a"]), Engine()))
    assert {path.stat().st_uid for path in Path().iterdir()} == {1234}


def test_forgetting_a_model_while_its_file_is_followed():
    def reload(text):
        seen = daemon.log.count("reloaded")
        write_config(text)
        daemon.process.send_signal(signal.SIGHUP)
        until(lambda: daemon.log.count("reloaded") > seen)

    Path("log").write_bytes(jsonl([{"key": "k", "value": 1}] * 2))
    flags = write_config("models: {a: {family: normal}, b: {family: normal}}")
    with running("run", "log", "--follow", *flags) as daemon:
        daemon.read(4)
        forget(STATE, Request("a", None))
        assert sorted(sql(STATE, "SELECT model FROM positions WHERE model != ''")) == [
            ("a",),
            ("b",),
        ]
        reload("models: {a: {family: normal}}")
        forget(STATE, Request("b", None))
        reload("models: {a: {family: normal}, b: {family: beta}}")
        assert [(p["model"], p["line"], p["n"]) for p in daemon.read(2)] == [
            ("b", 1, 0),
            ("b", 2, 1),
        ]


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="needs /proc")
def test_a_forgotten_row_leaves_the_swap_file(writer):
    def swap_files():
        links = (it for it in Path("/proc/self/fd").iterdir() if it.exists())
        return b"".join(it.read_bytes() for it in links if it.readlink().parent == folder)

    (folder := Path("swap").resolve()).mkdir()
    model, (secret, other) = Model("normal"), np.array([1234.5678, 8765.4321])
    model.update(["a", "b"], [secret, other])
    model._model.shards[0].swap_out(1.0, folder)
    assert secret.tobytes() in swap_files()
    assert carry_out(writer, Request("value", ["a"]), model._state.engine).deleted == 1
    assert secret.tobytes() not in swap_files() and other.tobytes() in swap_files()


def test_a_swapped_row_expires():
    model = Model("normal", time="ts", expire_after="1h")
    model.update(range(200), [1] * 200, ts=[1_700_000_000 + 9000 * (i >= 50) for i in range(200)])
    shard = model._model.shards[0]
    shard.swap_out(1.0, None)
    Expiry(model._state.engine).sweep(None, lambda: None)
    assert shard.totals.key_count == 150


def test_keys_expire_with_no_state_too():
    events = [{"key": f"k{i}", "value": 1, "ts": 1_700_000_000 + 60 * i} for i in range(1000)]
    flags = write_config("time: ts\nmodels: {m: {family: normal, expire_after: 1h}}")
    # Half of the last 64 keys are ahead of now, and an hour's worth are behind it.
    assert f" {32 + 60} keys" in streamer("run", *flags, "--no-state", stdin=events).log


@pytest.mark.parametrize("live", [False, True])
def test_one_sender_s_forecast_expires_no_other_key(live):
    start = time.time() - 5 if live else 1_700_000_000
    healthy = [{"key": f"k{i}", "value": 1, "ts": start} for i in range(100)]
    forecast = [{"key": "ahead", "value": 1, "ts": start + 3600 * i} for i in range(2400)]
    flags = write_config("time: ts\nmodels: {m: {family: normal, expire_after: 1h}}")
    streamer("run", *flags, stdin=healthy + forecast)
    assert {line["n"] for line in streamer("run", *flags, stdin=healthy).lines} == {1}


def test_records_that_where_leaves_out_move_now_even_through_a_crash():
    flags = write_config("time: ts\nmodels: {m: {family: normal, expire_after: 1h, where: {a: 1}}}")
    first = {"key": "old", "value": 1, "a": 1, "ts": 1_700_000_000}
    others = [first | {"key": key, "a": 2, "ts": 1_700_010_000} for key in "bcd"]
    with running("run", *flags) as daemon:
        daemon.send([first, *others])
        daemon.predict(first | {"key": "other"})
        daemon.read()
        daemon.stop(signal.SIGKILL)
    assert streamer("run", *flags, stdin=[first]).lines[0]["n"] == 0


def test_records_that_no_model_uses_leave_no_journal():
    run = streamer("run", "--family", "normal", stdin=b"key,value\na,1\n", status=1)
    assert "none of the 2 records: the record is not JSON" in run.log
    assert not list(Path().glob("*journal*"))


@pytest.mark.parametrize("format", ["jsonl", "csv"])
def test_only_the_keys_own_rejected_records_are_erased(format):
    events = [(1, "bad", 0), (2, "bad", 1), (1, 5, 0), (2, 5, 1)]
    if format == "csv":
        text = "\n".join(["key,value,n", *(",".join(map(str, it)) for it in events), "1,5\n"])
        kept = ["2,bad,1"]
    else:
        text = jsonl(dict(zip(("key", "value", "n"), it, strict=True)) for it in events).decode()
        text += '{"key": 1, "n": 2, "val\n{"key": 2, "n": 1, "val\n'
        kept = ['{"key": 2, "value": "bad", "n": 1}', '{"key": 2, "n": 1, "val']
    streamer("run", "--family", "normal", "--format", format, stdin=text.encode())
    streamer("forget", "value", "1")
    entries = RejectsFile(STATE).path.read_text().splitlines()
    assert [json.loads(entry)["record"] for entry in entries] == kept


def test_a_key_that_ends_with_its_field_takes_its_rejected_records_along():
    text = b"key,a,b\nann,1,2\nann,bad,2\nann,1\nbob,bad,2\n"
    flags = "--family", "normal", "--format", "csv", "--value", "a,b", "--name", "m"
    streamer("run", *flags, stdin=text)
    streamer("forget", "m", "ann|a")
    (entry,) = RejectsFile(STATE).path.read_text().splitlines()
    assert json.loads(entry)["record"] == "bob,bad,2"
