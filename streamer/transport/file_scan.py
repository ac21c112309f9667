"""One pass over a file's content: which models each record is new to, and their positions."""

import logging
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache

import numpy as np

from streamer.codecs.batch import Batch, Positions, Wanted
from streamer.codecs.sniff import chief_problem
from streamer.codecs.stream import Records, RecordStream
from streamer.codecs.table import CellTable
from streamer.errors import StreamerError
from streamer.transport.bookmarks import Bookmarks, Prefix
from streamer.transport.content import Content
from streamer.transport.likeness import Likeness, seek_landmarks
from streamer.transport.pipes import READ_SIZE

log = logging.getLogger(__name__)


class FileScan:
    """Cuts a file's blocks into batches, and moves each model's position as it goes."""

    def __init__(
        self,
        content: Content,
        stream: RecordStream,
        bookmarks: Bookmarks,
        matches: Mapping[str, list[str]],
    ) -> None:
        """`matches` names each model's positions in this content, the furthest last."""
        found = {model: names[-1] for model, names in matches.items()}
        self._content, self._path, self._matches = content, content.path, matches
        self._stream = stream
        self._bookmarks = bookmarks
        resumed = {model: bookmarks.positions[model, name] for model, name in found.items()}
        self._resume_at: dict[str, int] = {model: at["length"] for model, at in resumed.items()}
        self._names = {model: found[model] for model, at in resumed.items() if not at["ended"]}
        self._new_name = bookmarks.new_name()
        self._likeness = Likeness(content.written_as, content.followed)
        if stream.codec.reads_by_column:
            self._likeness.stored["fields"] = stream.codec.fields
        self._prefix = Prefix(self._likeness.stored)
        self._held = b""
        self._reading: set[str] = set()
        self._took_last_line = {model for model, at in resumed.items() if at.get("mid_line")}
        self._has_used = set(resumed)
        self._only_rejected: set[str] = set()  # these leave no position, as a flag may mend it

    def look_for_edits(
        self, models: Collection[str], opening: bytes, sample: Records | None
    ) -> Iterator[None]:
        """Note which models have read another version of the file that starts with this block."""
        self._unsampled, self._edited = range(len(opening), READ_SIZE * self._content.followed), []
        self._opening, self._closing = opening, deque[bytes](maxlen=2)  # the last may be short
        if sample and len(sample.lines):
            self._likeness.add(sample.table.raw)
            start = self._likeness, opening, int(sample.lines[0])
            read = self._bookmarks.has_read_otherwise
            self._edited = [m for m in models if read(m, self._matches.get(m, []), *start)]
        if not self._content.rotates:  # a log only grows
            unknown = (m for m in models if m not in self._matches and m not in self._edited)
            earlier = {model: self._bookmarks.of_earlier_runs(model) for model in unknown}
            self._edited += yield from seek_landmarks(self._content.blocks(), earlier)

    def blocks(self) -> Iterator[bytes]:
        for block in self._content.blocks():
            self._closing.append(block)
            yield block

    def read(self, block: bytes, models: Mapping[str, Wanted]) -> Iterator[Batch | None]:
        """Cut a block so that each batch's records are all old or all new to each model."""
        while block:
            fed, ending = self._prefix.length + len(self._held), self._stream.line_ending(block)
            ahead = [at - fed for at in self._resume_at.values() if at > self._prefix.length]
            cut = min(ahead, default=len(block) + 1)
            if cut <= 0:  # the file then ended in mid line
                cut = block.find(ending) + 1 or len(block)
                if block[:cut].strip():  # and the line has grown: it is new, unlike those above
                    yield self._batch(self._stream.feed(b"", more=False), b"", models)
            piece, block = block[:cut], block[cut:]
            # A record ended at a resume point, so no quote there is waiting to be closed.
            more = cut > len(piece) or not piece.endswith(ending)
            is_old = all(fed + len(piece) <= self._resume_at.get(model, 0) for model in models)
            skipped = is_old and self._stream.skip(piece)
            yield self._batch(None if skipped else self._stream.feed(piece, more), piece, models)

    def finish(self, models: Mapping[str, Wanted]) -> Batch:
        rotated, whole = self._content.rotates, True
        if self._held.strip() and not (rotated or self._stream.codec.shows_cuts):
            whole = not self._content.is_being_written()
        if not whole:
            log.warning("%s is being written, so its last row is left for the next run", self._path)
        mid_line = whole and bool(self._held.rpartition(self._stream.line_ending())[2].strip())
        records = self._stream.rotate() if rotated else self._stream.finish() if whole else None
        batch = self._batch(records, b"", models)
        if done := [m for m in models if m in self._resume_at and m not in self._reading]:
            log.info("%s: nothing new, as %s read all of it before", self._path, ", ".join(done))
        # Most of a Parquet file's rows are hashed by too few columns to tell files apart.
        if self._reading and not (rotated or self._stream.codec.reads_by_column):
            self._likeness.mark(self._opening, b"".join(self._closing))
        position = self._prefix.position(ended=True)
        changes = self._bookmarks.move(self._keys(models), position)
        if batch and mid_line:
            took = [m for m in models if batch.table.extract(models[m]).usable[-1]]
            changes |= self._bookmarks.move(self._keys(took), position | {"mid_line": True})
        for model in self._reading:
            changes |= self._bookmarks.prune(model, position["head"])
        batch = batch or Batch(CellTable.of_columns({}, 0), {"line": np.zeros(0, np.int64)})
        return replace(batch, positions=changes)

    def _keys(self, models: Iterable[str]) -> list[tuple[str, str]]:
        moving = self._reading - self._only_rejected
        return [(m, self._names.get(m, self._new_name)) for m in models if m in moving]

    def _is_new_to(
        self, model: str, text: Callable[[], bytes], start: int, records: Records
    ) -> bool:
        """Whether the model has yet to read this text, which begins at `start` in the file."""
        if (old := self._resume_at.get(model, 0) - start) <= 0:
            return True
        if not text()[old:].strip():  # a line is not made new by the white space that later ends it
            return False
        if model in self._took_last_line:
            self._refuse_edit(
                f"{model} learned line {records.lines[0]} of {self._path} before all of it was"
                " written",
                model,
                "to go on from the next line",
            )
        return model not in self._took_last_line

    def _refuse_edit(self, cause: str, model: str, outcome: str) -> None:
        if not self._stream.codec.settings.allow_edited:
            raise StreamerError(
                f"{cause}; start again after `streamer forget {model} --all`,"
                f" or pass --allow-edited {outcome}"
            )
        log.warning("%s", cause)

    def _watch_first_use(self, model: str, wanted: Wanted, table: CellTable) -> None:
        extract = table.extract(wanted)
        if extract.usable.any():
            self._has_used.add(model)
            self._only_rejected.discard(model)
        elif chief_problem(table, extract.problems):
            self._only_rejected.add(model)

    def _batch(
        self, records: Records | None, piece: bytes, models: Mapping[str, Wanted]
    ) -> Batch | None:
        held, before, used = self._held, self._prefix.copy(), len(piece) - self._stream.held
        self._prefix.extend(held[: len(held) + used])
        self._prefix.extend(memoryview(piece)[: max(used, 0)])
        self._held = piece[used:] if used >= 0 else held[used:] + piece
        text = cache(lambda: (held + piece)[: len(held) + used])  # a copy, and seldom needed
        if records is None or not len(records.lines):
            return None
        if before.length in self._unsampled:
            self._likeness.add(records.table.raw)
        readers = [m for m in models if self._is_new_to(m, text, before.length, records)]
        if not readers:
            return None
        for model in readers:
            if model in self._edited and model not in self._reading:
                self._refuse_edit(
                    f"{self._path} has records that {model} has learned, but has been edited or"
                    " cut, so they would count twice",
                    model,
                    "to learn it all the same",
                )
            if model in self._resume_at and model not in self._reading:
                log.info("%s: %s resumes at line %d", self._path, model, records.lines[0])
            self._reading.add(model)
            if model not in self._has_used:
                self._watch_first_use(model, models[model], records.table)
        keys, ending = self._keys(readers), self._stream.line_ending()

        def positions_before(record: int) -> Positions:
            if record == 0:
                return {}
            prefix, length = before.copy(), len(text())
            if record < len(records.lines):
                ends = np.flatnonzero(np.frombuffer(text(), np.uint8)[:-1] == ord(ending))
                length = int(ends[int(records.lines[record]) - records.next_line]) + 1
            prefix.extend(memoryview(text())[:length])
            return dict.fromkeys(keys, prefix.position(ended=False))

        return Batch(
            records.table,
            {"line": records.lines},
            self._bookmarks.move(keys, self._prefix.position(ended=False)),
            None if len(readers) == len(models) else frozenset(readers),
            positions_before,
        )
