"""Signals as flags, which the loop reads between batches."""

import signal
from types import FrameType


class Signals:
    """Whether a stop or a reload has been asked for."""

    def __init__(self) -> None:
        self.stop = self.reload = False
        signal.signal(signal.SIGTERM, self._on_stop)
        signal.signal(signal.SIGINT, self._on_stop)
        signal.signal(signal.SIGHUP, self._on_reload)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])  # it was held during start-up

    def _on_stop(self, number: int, _: FrameType | None) -> None:
        self.stop = True
        if number == signal.SIGINT:  # a second Ctrl-C ends it at once, as safely as any crash
            signal.signal(signal.SIGINT, signal.SIG_DFL)

    def _on_reload(self, _number: int, _: FrameType | None) -> None:
        self.reload = True
