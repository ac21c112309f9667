"""Taking over a state as its writer, after whatever end the last writer met."""

import logging
from contextlib import closing
from pathlib import Path

from streamer.engine.engine import Engine
from streamer.errors import ConfigError
from streamer.store import journal
from streamer.store.files import has_writer, open_private, scratch_folder, writing
from streamer.store.reader import CheckpointReader
from streamer.store.writer import CheckpointWriter

log = logging.getLogger(__name__)

COPY_OF = ("", "changelog")  # the position that marks a copy of a cluster's state, and names it


def take_over(path: Path) -> CheckpointWriter:
    """Lock the state, and move what its journal holds into its checkpoint."""
    writer = CheckpointWriter(path)
    try:
        if COPY_OF in writer.reader.positions():
            raise ConfigError(
                f"{path} is a copy of a cluster's state, which only the cluster may change;"
                " give the cluster's --config, or another --state"
            )
        if journal.segments(path):
            count = _absorb_journal(writer.reader, writer)
            fresh = journal.Journal(path, writer.reader.journal_segment)
            fresh.discard_before(fresh.segment)
            log.info("recovered %s observations from the journal", f"{count:,}")
    except BaseException:
        writer.close()
        raise
    return writer


def back_up(path: Path, target: Path) -> None:
    """Copy the last checkpoint to one new file, which appears whole or not at all."""
    if target.exists():
        raise ConfigError(f"{target} exists; remove it, or choose another name")
    with (
        closing(CheckpointReader(path)) as reader,
        writing(target),
        scratch_folder(f"{target.name}.draft-", target.parent) as folder,
    ):
        reader.pin()
        open_private(draft := folder / "state", "wb").close()
        reader.copy_to(draft)
        if journal.segments(path) and not has_writer(path):
            # Into the copy, since the state's own disk may be what ended the daemon.
            with closing(CheckpointWriter(draft)) as copy:
                _absorb_journal(reader, copy)
        draft.replace(target)


def _absorb_journal(reader: CheckpointReader, writer: CheckpointWriter) -> int:
    """Save the events in the journal of the reader's state, and return how many there were."""
    engine = Engine()
    count, positions = journal.replay(reader, engine)
    after = journal.Journal(reader.path, reader.journal_segment).segment
    writer.save(engine.freeze(), positions, after)
    return count
