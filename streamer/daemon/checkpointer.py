"""Writing checkpoints in the background, one at a time."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from streamer.codecs.batch import Positions
from streamer.daemon.output import Output
from streamer.daemon.output_queue import OutputQueue
from streamer.engine.engine import Engine, Generation
from streamer.query.activity import Activity
from streamer.store.writer import CheckpointWriter

log = logging.getLogger(__name__)

JOURNAL_LIMIT = 256 << 20  # a segment; there are at most two
WAL_LIMIT = 1 << 30


class Checkpointer:
    """Freezes changed rows between batches, and stores them while learning goes on."""

    def __init__(
        self,
        writer: CheckpointWriter,
        engine: Engine,
        queue: OutputQueue,
        output: Output,
        activity: Activity,
        on_saved: Callable[[Positions], None],
    ) -> None:
        self.writer = writer
        self.positions: Positions = {}  # those that have moved since the last checkpoint began
        self._engine, self._queue, self._output = engine, queue, output
        self._activity, self._on_saved = activity, on_saved
        self._thread = ThreadPoolExecutor(1, "checkpoint")
        self._saving: Future[Positions] | None = None
        self._busy = False
        self._unsaved: Positions = {}  # those of the latest checkpoint to begin
        self._began = time.monotonic()

    def tend(self, interval: float) -> None:
        """Called between batches: notice a finished checkpoint, and begin one that is due."""
        if self._saving and self._saving.done():
            self.wait()
        journal = self._output.journal
        if journal and journal.segment_size > JOURNAL_LIMIT:
            if self._busy:
                self._note_limit("journal", "the journal is full; input waits for the checkpoint")
            self.wait()
            self.begin()
            self._queue.drain()
        elif not self._busy and time.monotonic() - self._began >= interval:
            self.begin()

    def begin(self) -> None:
        self._began = time.monotonic()
        if not (self._engine.changed or self.positions):
            return
        generation = self._engine.freeze(folder=self.writer.reader.folder)
        positions = self.positions
        self._unsaved, self.positions, self._busy = positions, {}, True
        # In the queue it follows the output of the batches that it covers.
        self._queue.submit(lambda: self._hand_over(generation, positions, deliver=True))

    def wait(self) -> None:
        if self._busy and not self._saving:
            self._queue.drain()
        if saving := self._saving:
            positions = saving.result()
            self._saving, self._busy = None, False
            self._engine.saved()
            self._on_saved(positions)

    def save_now(self) -> None:
        self.wait()
        self.begin()
        self.wait()
        self._queue.drain()

    def save_without_output(self) -> None:
        """Once the queue has failed: keep what was learned, though not all of it was written."""
        if self._saving:
            self._saving.result()
        self._hand_over(self._engine.freeze(again=True), self._unsaved | self.positions, False)
        assert self._saving is not None
        self._saving.result()

    def close(self) -> None:
        self._thread.shutdown()

    def _hand_over(self, generation: Generation, positions: Positions, deliver: bool) -> None:
        if deliver:
            self._output.flush()
        segment = self._output.journal.rotate() if self._output.journal else 0
        self._saving = self._thread.submit(self._save, generation, positions, segment)

    def _save(self, generation: Generation, positions: Positions, segment: int) -> Positions:
        began = time.monotonic()
        # One large checkpoint leaves a large WAL too, but then nothing stops it being emptied.
        while self.writer.wal_size > WAL_LIMIT and not self.writer.empty_wal():
            self._note_limit("wal", "the WAL is full; checkpoints wait for an SQL reader to finish")
            if self._queue.stopping() or not self._activity.ready:  # better one more than a hang
                break
        self.writer.save(generation, positions, segment, threaded=True)
        if self._output.journal:
            self._output.journal.discard_before(segment)
        self._activity.checkpoint_took(time.monotonic() - began)
        return positions

    def _note_limit(self, limit: str, message: str) -> None:
        self._activity.limits_reached[limit] += 1
        if self._activity.limits_reached[limit].bit_count() == 1:  # ever more rarely
            log.warning("%s", message)
