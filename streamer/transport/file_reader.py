"""One regular file, read for each model from where that model left it."""

import logging
from collections.abc import Callable, Generator, Iterator, Mapping
from pathlib import Path

from streamer.codecs.batch import Batch, Wanted
from streamer.codecs.charsets import is_utf8
from streamer.codecs.csv.rows import CsvRows
from streamer.codecs.settings import InputSettings
from streamer.codecs.stream import Records, RecordStream
from streamer.codecs.survey import (
    refuse_day_numbers,
    refuse_if_mendable,
    refuse_units,
    settle_spelling,
)
from streamer.errors import StreamerError
from streamer.transport.bookmarks import Bookmarks
from streamer.transport.content import Content, format_of
from streamer.transport.likeness import Likeness
from streamer.transport.pipes import READ_SIZE, by_lines
from streamer.transport.visit import Visit

log = logging.getLogger(__name__)

_SURVEYED_LINES = 1 << 16  # not `batch_records`, since `memory` may change no result


class FileReader:
    """`read` does a block's work at a time, so that the daemon can see to signals in between."""

    def __init__(
        self,
        path: Path,
        settings: InputSettings,
        bookmarks: Bookmarks,
        is_being_read: Callable[[Path], bool],
    ) -> None:
        self.finished = False
        self.idle = False
        self._stream = self._new_stream(path, settings)
        self._path = path
        self._settings = settings
        self._bookmarks = bookmarks
        self._is_being_read = is_being_read
        self._content = Content(path, settings)
        self._steps = self._read_all()

    def want(self, models: Mapping[str, Wanted], keep: list[str]) -> None:
        self._models = models
        self._stream.want(models, keep)

    def read(self, timeout: float) -> Batch | None:
        return next(self._steps, None)

    def stop(self) -> None:
        self.finished = True

    def progress(self) -> dict[str, float]:
        return {"bytes_read": self._content.bytes_read}

    def is_open_on(self, path: Path) -> bool:
        return self._content.is_open_on(path)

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
            self._content.close()
            # Rotation may have given this name to a file that is followed under another.
            while not self._path.exists() or self._is_being_read(self._path):
                self.idle = True
                yield None
            self._content = Content(self._path, self._settings)
            yield from self._read_content()
        self.finished = True

    def _sample(self) -> tuple[bytes, Records | None]:
        stream = self._new_stream(self._path, self._settings)
        stream.want(self._models, [])
        head = next(self._content.blocks(), b"")
        return head, stream.feed(next(by_lines(head, _SURVEYED_LINES, stream.line_ending(head))))

    def _survey(self) -> None:
        """Settle how numbers and dates are written, the same way wherever reading resumes."""
        if sample := self._sample()[1]:
            models = list(self._models.values())
            spelling = self._stream.parser.spelling = settle_spelling(sample.table, models)
            table = sample.table.respelled(spelling)
            if isinstance(self._stream.parser, CsvRows) and not self._settings.time_format:
                refuse_day_numbers(str(self._path), table, models)
            refuse_units(str(self._path), table, models)
            refuse_if_mendable(str(self._path), table, models)

    def _read_content(self) -> Iterator[Batch | None]:
        """A model that a reload adds reads from its own place, as it would after a restart."""
        while not (yield from self._visit()):
            self._stream.restart()

    def _visit(self) -> Generator[Batch | None, None, bool]:
        """Return whether it reached the end, with no change of models on the way."""
        self.idle = False
        matches = yield from self._bookmarks.recognise(self._content.blocks())
        found = {model: names[-1] for model, names in matches.items()}
        if not is_utf8(self._settings.encoding):
            yield from self._refuse_second_reading(found)
        names = set(self._models)
        opening, sample = self._sample()
        likeness, edited = Likeness(self._path, self._content.followed), []
        if sample and len(sample.lines):
            likeness.add(sample.table.raw)
            for name in names:
                known = matches.get(name, []), likeness, opening, sample.lines[0]
                edited += [name] * self._bookmarks.has_read_otherwise(name, *known)
        visit = Visit(
            self._path,
            self._stream,
            self._bookmarks,
            found,
            likeness,
            edited,
            self._settings.allow_edited,
            range(len(opening), READ_SIZE),
        )
        for block in self._content.blocks():
            self.idle = not block
            ending = self._stream.line_ending(block)
            for piece in by_lines(block, self._settings.batch_records, ending):
                for batch in visit.read(piece, self._models) if piece else [None]:
                    yield batch
                    if names != self._models.keys():
                        return False
        # Half a JSON object is plainly broken, but half a row can pass for a whole one.
        in_doubt = self._stream.held and isinstance(self._stream.parser, CsvRows)
        unfinished = in_doubt and not self._content.followed and self._content.is_being_written()
        if unfinished:
            log.warning("%s is being written, so its last row is left for the next run", self._path)
        yield visit.finish(self._models, self._content.followed, whole=not unfinished)
        return True

    def _refuse_second_reading(self, found: Mapping[str, str]) -> Iterator[None]:
        """Positions count decoded bytes, so under a new encoding an old file would look new."""
        undecoded = yield from self._bookmarks.recognise(self._content.as_utf8())
        positions = self._bookmarks.positions
        for model in sorted(undecoded.keys() & self._models.keys()):
            known = positions[model, found[model]]["length"] if model in found else 0
            if positions[model, undecoded[model][-1]]["length"] > known:
                raise StreamerError(
                    f"{model} has read {self._path} as UTF-8, and would learn most of it twice;"
                    f" start again after `streamer forget {model} --all`, or leave this file out"
                )
