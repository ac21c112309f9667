from pathlib import Path

import pytest

from streamer.jit import cache, kernel


def double(x):
    return 2 * x


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_torn_cache_file_is_compiled_and_written_again(monkeypatch, tmp_path, suffix):
    monkeypatch.setenv("STREAMER_CACHE_DIR", str(tmp_path))
    kernel(double)(1)
    (path,) = Path().rglob(f"*.{suffix}")
    path.write_bytes(path.read_bytes()[:40])
    assert kernel(double)(21) == 42
    again = kernel(double)
    assert again(21) == 42
    assert again.outermost.stats.cache_hits


def test_a_kernel_in_a_package_depends_on_what_the_package_imports(monkeypatch):
    fingerprint, source = cache._fingerprint.__wrapped__, cache._source
    before = fingerprint("streamer.families.normal")
    monkeypatch.setattr(cache, "_source", lambda m: source(m) + "#" * m.endswith(".gaussian"))
    assert fingerprint("streamer.families.normal") != before
