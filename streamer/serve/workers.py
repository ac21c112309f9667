"""Threads for work that would hold up the event loop, each with a bounded queue."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, TypeVar

from starlette.exceptions import HTTPException

T = TypeVar("T")


class Worker:
    """Unlike an executor's, its threads are daemons: a long scan never delays a shutdown."""

    def __init__(self, name: str, backlog: int, threads: int = 1) -> None:
        self._jobs: SimpleQueue[tuple[Future[Any], Callable[[], Any]]] = SimpleQueue()
        self._backlog = backlog
        for _ in range(threads):
            threading.Thread(target=self._work, name=name, daemon=True).start()

    async def run(self, job: Callable[[], T]) -> T:
        if self._jobs.qsize() >= self._backlog:
            raise busy()
        outcome: Future[T] = Future()
        self._jobs.put((outcome, job))
        return await asyncio.wrap_future(outcome)

    def _work(self) -> None:
        while True:
            outcome, job = self._jobs.get()
            if outcome.set_running_or_notify_cancel():
                try:
                    outcome.set_result(job())
                except Exception as error:
                    outcome.set_exception(error)


def busy() -> HTTPException:
    return HTTPException(503, "too many requests are waiting; try again", {"retry-after": "1"})
