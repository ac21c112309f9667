"""One regular file, read for each model from where that model left it."""

import logging
from collections.abc import Generator, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from streamer.config.input import InputSettings
from streamer.formats.batch import Batch, Positions, Wanted
from streamer.formats.stream import Records, RecordStream
from streamer.formats.survey import refuse_if_mendable, settle_spelling
from streamer.formats.table import CellTable
from streamer.transport.bookmarks import Bookmarks, Prefix
from streamer.transport.content import Content, format_of

log = logging.getLogger(__name__)


class FileReader:
    """`read` does a block's work at a time, so that the daemon can see to signals in between."""

    def __init__(self, path: Path, settings: InputSettings, bookmarks: Bookmarks) -> None:
        self.finished = False
        self.idle = False
        self.stream = self._new_stream(path, settings)
        self._path = path
        self._settings = settings
        self._bookmarks = bookmarks
        self._content = Content(path, settings)
        self._steps = self._read_all()

    def want(self, models: Mapping[str, Wanted], keep: list[str]) -> None:
        self._models = models
        self.stream.want(models, keep)

    def read(self, timeout: float) -> Batch | None:
        return next(self._steps, None)

    def stop(self) -> None:
        self.finished = True

    def progress(self) -> dict[str, float]:
        return {"bytes_read": self._content.bytes_read}

    def close(self) -> None:
        self._steps.close()
        self._content.close()

    @staticmethod
    def _new_stream(path: Path, settings: InputSettings) -> RecordStream:
        return RecordStream(str(path), format_of(path, settings) == "csv", settings)

    def _read_all(self) -> Generator[Batch | None, None, None]:
        self._survey()
        yield from self._read_content()
        while self._content.followed:
            log.info("%s was rotated; reading the new one from its start", self._path)
            while not self._path.exists():
                self.idle = True
                yield None
            self._content.close()
            self._content = Content(self._path, self._settings)
            yield from self._read_content()
        self.finished = True

    def _survey(self) -> None:
        """Settle how numbers and dates are written, the same way wherever reading resumes."""
        stream = self._new_stream(self._path, self._settings)
        stream.want(self._models, [])
        if sample := stream.feed(next(self._content.blocks(), b"")):
            models = list(self._models.values())
            spelling = self.stream.parser.spelling = settle_spelling(sample.table, models)
            refuse_if_mendable(str(self._path), sample.table.respelled(spelling), models)

    def _read_content(self) -> Iterator[Batch | None]:
        found, alike = yield from self._bookmarks.recognise(self._content.blocks())
        visit = _Visit(self._path, self._bookmarks, found)
        if alike := alike & self._models.keys():
            log.warning(
                "%s begins like a file that %s read before, but is shorter or has been edited; "
                "it is learned as a new file",
                self._path,
                ", ".join(sorted(alike)),
            )
        for block in self._content.blocks():
            self.idle = not block
            if self.idle:
                yield None
            for piece, at_resume_point in visit.pieces(block, self.stream):
                # A record ended at a resume point, so no quote there is waiting to be closed.
                records = self.stream.feed(
                    piece, more=not (at_resume_point and self.stream.started)
                )
                yield visit.batch(records, piece, self.stream.held, self._models)
        records = self.stream.rotate() if self._content.followed else self.stream.finish()
        yield visit.last_batch(records, self._models)


class _Visit:
    """The models' positions during one pass over a file."""

    def __init__(self, path: Path, bookmarks: Bookmarks, found: Mapping[str, str]) -> None:
        self._path = path
        self._bookmarks = bookmarks
        resumed = {model: bookmarks.positions[model, name] for model, name in found.items()}
        self._resume_at: dict[str, int] = {model: at["length"] for model, at in resumed.items()}
        self._names = {model: found[model] for model, at in resumed.items() if not at["ended"]}
        self._new_name = bookmarks.new_name()
        self._prefix = Prefix()
        self._held = b""
        self._reading: set[str] = set()

    def pieces(self, block: bytes, stream: RecordStream) -> Iterator[tuple[bytes, bool]]:
        """Cut a block so that each piece's records are all old or all new to each model."""
        while block:
            fed = self._prefix.length + len(self._held)
            points = [at - fed for at in self._resume_at.values() if at > self._prefix.length]
            cut = min(points, default=len(block) + 1)
            if cut <= 0:  # the file then ended in mid line, which may or may not have gone on
                cut = block.find(stream.line_ending) + 1 or len(block)
            yield block[:cut], cut <= len(block)
            block = block[cut:]

    def batch(
        self, records: Records | None, piece: bytes, held: int, models: Mapping[str, Wanted]
    ) -> Batch | None:
        text = self._held + piece
        used = len(text) - held
        start, self._held = self._prefix.length, text[used:]
        self._prefix.extend(memoryview(text)[:used])
        if records is None:
            return None
        # A model that has read a line needs none of the white space that has since ended it.
        readers = [
            model
            for model in models
            if (old := self._resume_at.get(model, 0) - start) <= 0 or text[old:used].strip()
        ]
        if not readers:
            return None
        for model in readers:
            if model in self._resume_at and model not in self._reading and len(records.lines):
                log.info("%s: %s resumes at line %d", self._path, model, records.lines[0])
            if len(records.lines):
                self._reading.add(model)
        some = None if len(readers) == len(models) else frozenset(readers)
        return Batch(records.table, {"line": records.lines}, self._move(readers, False), some)

    def last_batch(self, records: Records | None, models: Mapping[str, Wanted]) -> Batch:
        batch = self.batch(records, b"", 0, models)
        if done := sorted(models.keys() & self._resume_at.keys() - self._reading):
            log.info("%s: nothing new, as %s read all of it before", self._path, ", ".join(done))
        changes = self._move(list(models), True)
        for (model, _), position in list(changes.items()):
            changes |= self._bookmarks.prune(model, position["head"])
        batch = batch or Batch(CellTable.empty(), {"line": np.zeros(0, np.int64)})
        return replace(batch, positions=changes)

    def _move(self, models: list[str], ended: bool) -> Positions:
        keys = [(m, self._names.get(m, self._new_name)) for m in models if m in self._reading]
        return self._bookmarks.move(keys, self._prefix.position(ended))
