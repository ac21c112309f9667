"""A thread that does jobs in order, and makes its caller wait when it falls behind."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable

from streamer.errors import StreamerError
from streamer.jit.status import is_compiling

log = logging.getLogger(__name__)

_STALL_SECONDS = 10.0
_PATIENCE_WHEN_STOPPING = 5.0


class StalledError(StreamerError):
    """The daemon was told to stop while nothing took its output."""


class OutputQueue:
    """A bounded queue of jobs, with the thread that does them."""

    def __init__(
        self, stopping: Callable[[], bool], on_stall: Callable[[], None], backlog: int = 3
    ) -> None:
        self._backlog = backlog
        self.stopping, self._on_stall = stopping, on_stall
        self._jobs: deque[tuple[Callable[[], object], float]] = deque()  # the first is under way
        self._changed = threading.Condition()
        self._failure: BaseException | None = None
        # A daemon thread, because a write to a stalled pipe cannot be interrupted.
        threading.Thread(target=self._work, name="output", daemon=True).start()

    def submit(self, job: Callable[[], object], weight: float = 0.0) -> None:
        """`weight` is the share that the job holds of the memory that all may hold together."""
        with self._changed:
            self._wait_while(lambda: len(self._jobs) >= self._backlog)
            self._jobs.append((job, weight))
            self._changed.notify_all()
            self._wait_while(lambda: sum(weight for _, weight in self._jobs) > 1)

    def drain(self) -> None:
        with self._changed:
            self._wait_while(lambda: bool(self._jobs))

    def check(self) -> None:
        """Raise what made a job fail. No job is done after that one."""
        if self._failure:
            raise self._failure

    def _wait_while(self, behind: Callable[[], bool]) -> None:
        since, warned = time.monotonic(), False
        while behind() and not self._failure:
            if self._changed.wait(0.2) or is_compiling():
                since = time.monotonic()
            waited = time.monotonic() - since
            if self.stopping() and waited > _PATIENCE_WHEN_STOPPING:
                self._failure = StalledError(
                    "stopped with predictions unwritten: nothing is reading the output fast enough"
                )
            elif waited > _STALL_SECONDS and not warned:
                log.warning(
                    "the output is read slowly or not at all; input has waited %.0f s", waited
                )
                self._on_stall()
                warned = True
        self.check()

    def _work(self) -> None:
        while not self._failure:
            with self._changed:
                self._changed.wait_for(lambda: self._jobs)
            try:
                self._jobs[0][0]()
            except BaseException as failure:
                self._failure = failure
            with self._changed:
                self._jobs.popleft()
                self._changed.notify_all()
