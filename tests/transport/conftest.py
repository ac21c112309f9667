import pytest

from streamer.transport import content


@pytest.fixture(autouse=True)
def _no_wait_for_writers(monkeypatch):
    monkeypatch.setattr(content, "_QUIET_SECONDS", 0)
