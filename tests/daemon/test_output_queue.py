import time

import pytest
from numba.core.compiler_lock import global_compiler_lock

from streamer.daemon import output_queue


def test_compiling_is_not_a_stalled_output(monkeypatch):
    monkeypatch.setattr(output_queue, "_PATIENCE_WHEN_STOPPING", 0.3)
    output = output_queue.OutputQueue(stopping=lambda: True, on_stall=lambda: None)
    output.submit(global_compiler_lock(lambda: time.sleep(0.7)))
    output.drain()
    output.submit(lambda: time.sleep(3))
    with pytest.raises(output_queue.StalledError):
        output.drain()
