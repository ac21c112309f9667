from pathlib import Path

import numba
import numpy as np
import pytest

from streamer.codecs.machine import word_at
from streamer.jit import cache, kernel
from testbed.running import environment, streamer


def double(x):
    return 2 * x


def element(array, index):
    return array[index]


def word(data, at):
    return word_at(data, at)


@pytest.fixture(autouse=True)
def _own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("STREAMER_CACHE_DIR", str(tmp_path))


DAMAGE = {
    "empty": lambda entry, other: b"",
    "torn": lambda entry, other: entry[:40],
    "zeros in the machine code": lambda entry, other: (
        entry[: (at := entry.index(b"ELF") + 64)] + bytes(512) + entry[at + 512 :]
    ),
    "another signature's entry": lambda entry, other: other,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_compiled_and_written_again(damage):
    kernel(double)(1)
    (path,) = Path().rglob("*.kernel")
    kernel(double)(1.0)
    (other,) = set(Path().rglob("*.kernel")) - {path}
    path.write_bytes(DAMAGE[damage](path.read_bytes(), other.read_bytes()))
    for hits in (0, 1):
        again = kernel(double)
        assert repr(again(21)) == "42"
        assert again.outermost.stats.cache_hits.total() == hits
    assert set(path.parent.iterdir()) == {path, other}


def test_checked_and_unchecked_kernels_are_kept_apart(monkeypatch):
    first_two = np.arange(4)[:2]
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", 0)
    assert kernel(element)(first_two, 3) == 3
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", 1)
    with pytest.raises(IndexError):
        kernel(element)(first_two, 3)


@pytest.mark.parametrize("at", [-1, 3])
def test_bounds_checks_cover_every_byte_of_a_raw_read(monkeypatch, at):
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", 1)
    checked, data = kernel(word), np.zeros(10, np.uint8)
    assert checked(data, 2) == 0
    with pytest.raises(IndexError):
        checked(data, at)


def test_disabling_the_compiler_is_refused_in_words():
    refused = streamer("run", env=environment(NUMBA_DISABLE_JIT="1"), status=2)
    assert "unset NUMBA_DISABLE_JIT" in refused.log


def test_a_kernel_in_a_package_depends_on_what_the_package_imports(monkeypatch):
    fingerprint, source = cache._fingerprint.__wrapped__, cache._source
    before = fingerprint("streamer.families.normal")
    monkeypatch.setattr(cache, "_source", lambda m: source(m) + "#" * m.endswith(".gaussian"))
    assert fingerprint("streamer.families.normal") != before
