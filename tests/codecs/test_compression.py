import bz2
import gzip
import io
import lzma
import tracemalloc
import zlib
from pathlib import Path

import fastavro
import lz4.block
import lz4.frame
import pytest
import snappy
import zstandard
from kafka.codec import snappy_encode

from streamer.codecs import compression
from testbed.running import streamer

CODECS = [
    (compression.stored, bytes),
    (compression.gzip, gzip.compress),
    (compression.bzip2, bz2.compress),
    (compression.xz, lambda plain: lzma.compress(plain, preset=0)),
    (compression.deflate, lambda plain: zlib.compress(plain, wbits=-zlib.MAX_WBITS)),
    (compression.zstandard, zstandard.compress),
    (compression.lz4_frame, lz4.frame.compress),
    (compression.lz4_block, lz4.block.compress),
    (compression.snappy, snappy.compress),
    (compression.snappy, snappy_encode),
]


@pytest.mark.parametrize(("decompress", "compress"), CODECS)
def test_decompression_stops_at_its_limit(decompress, compress):
    plain, bomb = b"abc" * 50_000, compress(bytes(16 << 20))
    assert decompress(compress(plain), len(plain)) == plain
    tracemalloc.start()
    for body in (compress(plain + b"!"), bomb):
        tracemalloc.reset_peak()
        with pytest.raises(compression.TooLargeError):
            decompress(body, len(plain))
        assert tracemalloc.get_traced_memory()[1] < 2 << 20
    tracemalloc.stop()


def test_an_avro_block_may_be_as_large_as_the_budget_allows():
    fields = [{"name": "key", "type": "string"}, {"name": "value", "type": "int"}]
    schema, file = {"type": "record", "name": "r", "fields": fields}, io.BytesIO()
    records = [{"key": "k" * 1000, "value": 1}] * 20_000
    fastavro.writer(file, schema, records, codec="deflate", sync_interval=1 << 30)
    Path("in.avro").write_bytes(file.getvalue())
    command = "run", "in.avro", "--family", "normal", "--emit", "none", "--memory"
    assert "raise --memory" in streamer(*command, "300MB", status=1).log
    assert "20,000 events" in streamer(*command, "600MB").log
