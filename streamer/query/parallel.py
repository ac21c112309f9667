"""Working on every key of a model, on more than one core."""

from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import TypeVar

from streamer.query.state import Chunk, State

T = TypeVar("T")

_THREADS = 2
_CHUNKS_AHEAD = 8


def map_chunks(state: State, model: str, work: Callable[[Chunk], T]) -> Generator[T, None, None]:
    """Yield `work` of each chunk in the scan's order, while this thread reads the next ones."""
    with closing(state.scan(model)) as chunks:
        if state.is_live:  # the other cores are for learning
            yield from map(work, chunks)
            return
        with ThreadPoolExecutor(_THREADS, "query") as pool:
            pending: deque[Future[T]] = deque()
            for chunk in chunks:
                pending.append(pool.submit(work, chunk))
                if len(pending) > _CHUNKS_AHEAD:
                    yield pending.popleft().result()
            for outcome in pending:
                yield outcome.result()
