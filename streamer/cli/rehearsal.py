"""A small run of every family, format and query. Its purpose is to have their kernels compiled."""

import csv
import io
import random
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from kafka.record import MemoryRecordsBuilder

from streamer.cli.first_start import compile_text
from streamer.codecs import open_codec
from streamer.codecs.avro.columns import AvroReader
from streamer.codecs.batch import Wanted
from streamer.codecs.derive.route import routes
from streamer.codecs.frames import as_cells, as_column
from streamer.codecs.protobuf_wire import as_rows, find_messages
from streamer.codecs.settings import InputSettings
from streamer.codecs.values.labels import text_cells
from streamer.columns import Texts
from streamer.config.daemon import Config, load
from streamer.daemon.batching import pieces
from streamer.engine.engine import Engine
from streamer.engine.model import ShardedModel
from streamer.engine.render import origin_of, prediction_lines, rejected_records
from streamer.errors import StreamerError
from streamer.evaluation.replay import sample_of
from streamer.evaluation.report import report
from streamer.jit.status import CORES
from streamer.query.export import export
from streamer.query.posterior import Question, posterior
from streamer.query.ranking import top
from streamer.query.state import State
from streamer.store.writer import CheckpointWriter
from streamer.transport.files import FileSource
from streamer.transport.kafka import decode, encode, framing

# One for each loop, and for each way of reading a field.
MODELS: dict[str, dict[str, Any]] = {
    "auto": {"family": "auto", "value": "x", "prior": "pooled"},
    "normal": {"family": "normal", "value": "x", "key": ["key", "label"], "prior": "pooled"},
    "robust": {"family": "normal", "value": "x", "robust": True, "where": {"label": "red"}},
    "beta": {"family": "beta", "value": "flag"},
    "trials": {"family": "beta", "value": "count", "trials": "trials", "prior": "pooled"},
    "poisson": {"family": "poisson", "value": "count", "prior": "pooled"},
    "windows": {"family": "normal", "value": "x", "every": "1s", "explain_by": "label"},
    "traffic": {"family": "auto", "every": "1s", "measure": "count"},
    "gmm": {"family": "gmm", "value": "x", "key": []},
    "vectors": {"family": "gmm", "value": "vector", "key": []},
    "categorical": {"family": "categorical", "value": "label"},
    "classifier": {"family": "classifier", "value": ["x", "count"], "label": "label"},
    "network": {"family": "network", "nodes": {"label": [], "flag": ["label"]}},
}
_MOST_COMPILERS = 4  # each takes about 350 MB
_QUESTIONS = (
    Question(),
    Question(at=["1"]),
    Question(at=["1", "1"]),
    Question(at=["label=red", "flag=true"]),
    Question(quantile=0.9),
    Question(target="label"),
)


def compile_in_parallel() -> None:
    """Give each family's loop, and the kernels for text, to a core. They are most of the work."""
    with ProcessPoolExecutor(min(CORES, _MOST_COMPILERS)) as compilers:
        jobs = [compilers.submit(_warm_up, name) for name in MODELS if name != "vectors"]
        for job in [*jobs, compilers.submit(compile_text)]:
            job.result()


def _warm_up(name: str) -> None:
    ShardedModel.new(
        load(None, {"time": "ts", "models": {name: MODELS[name]}}, {}).models[name]
    ).warm_up()


def rehearse(folder: Path) -> None:
    models = {name: settings | {"half_life": "1d"} for name, settings in MODELS.items()}
    config = load(None, {"time": "ts", "keep": ["label"], "models": models}, {})
    with closing(CheckpointWriter(folder / "state.db")) as writer:
        writer.define(config.definitions)
        engine = Engine()
        engine.models = {each.name: writer.reader.model(each) for each in config.definitions}
        for sample in _write_samples(folder):
            _learn(engine, config, sample)
            frozen = engine.freeze()
            _learn(engine, config, sample)  # so that frozen rows are spilled
            writer.save(frozen, {})
            engine.saved()
            for model, _, shard in engine.shards():
                shard.swap_out(0.5, folder)
                shard.evict(0.5, writer.reader.cold_rows(model.name))
        _ask(State(engine, writer.reader))
        for model, _, shard in engine.shards():
            shard.delete(Texts.of(["a"]))
            shard.expire(model.family.fading)
    with closing(FileSource([sample], config, None)) as source:
        report(sample_of(source), [config.models["beta"]], limit=100, truth="flag")
    _use_kafka_format()
    _use_avro()
    _use_logs()
    for keys in (["a"], [1], np.zeros(1, "datetime64[s]")):
        as_cells(as_column(keys))


def _write_samples(folder: Path) -> list[Path]:
    chance = random.Random(0)
    events = [
        {
            "ts": 1_700_000_000 + number,
            "key": "a" if number % 2 else chance.randrange(60),
            "x": chance.gauss(10, 1),
            "flag": chance.random() < 0.3,
            "count": chance.randrange(9),
            "trials": 10,
            "label": chance.choice(["red", "green"]),
            "vector": [chance.random(), chance.random()],
        }
        for number in range(1200)
    ]
    events[-1] |= {"ts": "2023-11-15 00:00", "x": "many"}
    lines, rows = folder / "events.jsonl", folder / "events.csv"
    lines.write_bytes(b"\n".join(map(orjson.dumps, events)))
    with rows.open("w", newline="") as file:
        csv.writer(file).writerows([events[0].keys(), *(event.values() for event in events)])
    return [lines, rows]


def _learn(engine: Engine, config: Config, sample: Path) -> None:
    with closing(FileSource([sample], config, {})) as source:
        source.want({name: model.wanted for name, model in engine.models.items()}, config.keep)
        while not source.finished:
            whole = source.read(0)
            for batch in pieces(whole, engine.models.values(), lambda: 1 << 22) if whole else ():
                outcome = engine.process(batch)
                list(engine.follow_up())
                rejected_records(outcome)
                for scored in outcome.scored:
                    origin = origin_of(batch, config.time, config.keep)
                    prediction_lines(scored, origin, batch.table.raw.size)


def _ask(state: State) -> None:
    for name in MODELS:
        export(state, name, 0.95, "csv", io.BytesIO())
        top(state, name, containing="a")
        key = top(state, name, by="n")[0]["key"]
        for question in _QUESTIONS:
            with suppress(StreamerError):  # no family answers them all
                posterior(state, name, key, question)


def _use_avro() -> None:
    AvroReader('"int"', [], ["x"], "x").read(datum := Texts.of(["a"]))
    AvroReader('"null"', [], []).shown(datum)


def _use_logs() -> None:
    line = 'T stdout F a - - [13/Feb/2024:15:04:05 +0000] "GET / HTTP/1.1" 200 1'
    codec = open_codec(["time"], InputSettings(format="combined", container=True))
    table = codec.decode(Texts.of([line]))
    table.extract(Wanted([], [], {}, "time", False))
    routes(table.raw)


def _use_kafka_format() -> None:
    builder = MemoryRecordsBuilder(magic=2, compression_type=0, batch_size=1024)
    builder.append(0, b"key", b"{}")
    builder.close()
    records = decode.decode(bytes(builder.buffer()), 0).records
    text_cells(records.keys)
    list(
        framing.grouped(framing.Frames.of(records.values, records.headers, "").ids, records.origins)
    )
    framing.indexes_in(b"")
    find_messages(as_rows(records.values)[0], 0, 1)
    for _, which in encode.group(encode.partitions_of(records.keys, 1), 1):
        list(encode.encode(records.keys, records.values, which, np.empty(1024, np.uint8)))
