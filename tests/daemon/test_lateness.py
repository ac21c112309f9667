from types import SimpleNamespace

import numpy as np
import pytest

from streamer.codecs.batch import Problem
from streamer.columns import Texts
from streamer.daemon.lateness import LateCheck
from streamer.engine.engine import Rejection
from streamer.errors import StreamerError


def stops(late, size):
    """Each record has 100 bytes."""
    check = LateCheck()
    try:
        for part in np.split(late, range(size, len(late), size)):
            raw = Texts.from_lengths(np.zeros(0, np.uint8), np.full(len(part), 100))
            rejections = [Rejection("m", Problem(part, "late", ""))] * bool(part.any())
            batch = SimpleNamespace(table=SimpleNamespace(raw=raw))
            check.watch(SimpleNamespace(batch=batch, rejections=rejections))
    except StreamerError:
        return True
    return False


@pytest.mark.parametrize("size", [300, 7000, 40_000])
def test_a_tenth_of_any_megabyte_stops_a_file_whatever_the_batches(size):
    records = np.arange(40_000)
    assert not stops(records % 11 == 0, size)
    assert stops((records % 9 == 0) & (records // 10_000 == 2), size)
