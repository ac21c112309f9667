"""A thread that keeps reading the ledger, to see what the other instances commit."""

from contextlib import suppress
from threading import Event, Thread

from streamer.cluster.ledger import Ledger
from streamer.errors import StreamerError

_INTERVAL = 2.0


class Survey:
    """It has a view of the ledger to itself, so that a slow broker never holds up learning."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._closing = Event()
        self._thread = Thread(target=self._run, name="ledger-survey", daemon=True)
        self._thread.start()

    @property
    def overlap(self) -> str | None:
        return self._ledger.overlap

    def close(self) -> None:
        self._closing.set()
        self._thread.join(1)

    def _run(self) -> None:
        while not self._closing.wait(_INTERVAL):
            with suppress(StreamerError):  # the instance meets the same trouble, and reports it
                self._ledger.refresh(settled=True)
