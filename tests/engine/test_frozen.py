"""A scan or a checkpoint sees one instant, and learning does not wait for it."""

from pathlib import Path

import numpy as np
import pytest

from streamer.columns import Texts
from streamer.config.daemon import load
from streamer.engine.shard import Shard
from streamer.engine.snapshots import Totals
from streamer.errors import StreamerError
from streamer.forecast.inputs import Observations
from tests.seeds import numpy_rng

KEYS = 30_000


def by_key(chunks):
    pairs = [
        (k, rows.row(i).tobytes()) for keys, rows in chunks for i, k in enumerate(keys.to_bytes())
    ]
    assert len(pairs) == len(dict(pairs))
    return dict(pairs)


@pytest.mark.parametrize("name", ["normal", "gmm"])  # a mixture's rows move as they grow
def test_frozen_rows_stay_as_they_were_through_learning_and_eviction(name):
    family = load(None, {}, {"family": name}).definitions[0].family
    shard, random = Shard(Totals.new(family)), numpy_rng()

    def learn(count, keys):
        numbers = random.normal(size=(count, 1))
        names = Texts.of(f"k{i}" for i in random.integers(keys, size=count))
        shard.feed(
            family, shard.bring(names), Observations(numbers, (), np.full(count, np.nan)), True
        )

    learn(3 * KEYS, KEYS)
    then = by_key(shard.freeze_resident().copy().chunks())
    checkpoint, scan, seen = shard.freeze(), shard.freeze_resident(), []
    learn(5000, 100)
    for chunk in checkpoint.chunks():
        seen.append(chunk)
        learn(5000, 2 * KEYS)
    shard.saved()
    shard.evict(0.9, lambda keys: Shard(Totals.new(family)).find(keys))
    learn(5000, KEYS)

    assert len(seen) > 3
    assert by_key(seen) == by_key(scan.chunks()) == then
    assert by_key(shard.freeze().chunks()).items().isdisjoint(then.items())


def test_with_no_place_for_changed_rows_the_reader_fails_and_learning_goes_on(tmp_path):
    family = load(None, {}, {"family": "normal"}).definitions[0].family
    shard = Shard(Totals.new(family))
    event = shard.bring(Texts.of(["a"])), Observations(np.ones((1, 1)), (), np.full(1, np.nan))
    shard.feed(family, *event, True)
    scan = shard.freeze_resident(tmp_path / "gone")
    assert shard.feed(family, *event, True)["n"] == [1]
    with pytest.raises(StreamerError, match=r"cannot keep a temporary file in .*gone"):
        list(scan.chunks())


def test_swapped_rows_are_learned_found_and_saved_as_if_they_had_stayed(tmp_path):
    family = load(None, {}, {"family": "gmm"}).definitions[0].family
    staying, swapping, random = Shard(Totals.new(family)), Shard(Totals.new(family)), numpy_rng()
    everyone, pending = Texts.of(f"k{i}" for i in range(2000)), []
    for turn in range(12):  # enough for the file to be replaced under the frozen rows
        keys = everyone.take(random.integers(500 + 100 * turn, size=1500))
        seen = Observations(random.normal(size=(1500, 1)), (), np.full(1500, np.nan))
        for shard in (staying, swapping):
            shard.feed(family, shard.bring(keys), seen, True)
        swapping.swap_out(0.5, tmp_path)
        pending.append((by_key(staying.freeze().chunks()), swapping.freeze()))
        swapping.swap_out(0.5, tmp_path)

    assert swapping.row_bytes < staying.row_bytes / 2
    assert all(by_key(frozen.chunks()) == then for then, frozen in pending)
    for ours, theirs in zip(swapping.find(everyone)[1], staying.find(everyone)[1], strict=True):
        assert ours.tobytes() == theirs.tobytes()
    with pytest.raises(StreamerError, match=r"cannot keep a temporary file in .*gone"):
        staying.swap_out(1.0, tmp_path / "gone")
    assert by_key(staying.freeze_resident().chunks()) == by_key(swapping.freeze_resident().chunks())


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="needs /proc")
def test_checkpoints_of_busy_keys_leave_the_swap_file_as_it_is(tmp_path):
    def nameless_bytes():
        links = (it for it in Path("/proc/self/fd").iterdir() if it.exists())
        return sum(it.stat().st_size for it in links if it.readlink().parent == tmp_path.resolve())

    family = load(None, {}, {"family": "normal"}).definitions[0].family
    shard, seen = Shard(Totals.new(family)), Observations(np.ones((2, 1)), (), np.full(2, np.nan))
    shard.feed(family, shard.bring(Texts.of(["cold", "colder"])), seen, True)
    shard.swap_out(1.0, tmp_path)
    size, busy = nameless_bytes(), shard.bring(Texts.of(["busy", "deleted"]))
    shard.feed(family, busy, seen, True)
    shard.delete(Texts.of(["deleted"]))
    frozen = shard.freeze(folder=tmp_path)
    shard.feed(family, busy, seen, True)
    lengths = {key: len(row) for key, row in by_key(frozen.chunks()).items()}
    assert lengths == {b"cold": size / 2, b"colder": size / 2, b"busy": size / 2, b"deleted": 0}
    assert nameless_bytes() == size


def test_the_store_is_asked_for_every_evicted_key_and_few_others():
    family = load(None, {}, {"family": "normal"}).definitions[0].family
    shard, asked = Shard(Totals.new(family)), set()
    old, new = ([f"{age}{i}" for i in range(KEYS)] for age in ("old", "new"))

    def cold(keys):
        asked.update(keys.to_strings())
        return Shard(Totals.new(family)).find(keys)

    shard.bring(Texts.of(old))
    shard.evict(1.0, cold)
    shard.bring(Texts.of(old + new))
    assert asked >= set(old)
    assert len(asked) < 1.05 * KEYS
