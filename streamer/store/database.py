"""Opening the SQLite file: its schema, its format version, and its errors as messages."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path

from streamer.errors import StreamerError
from streamer.store import incidents
from streamer.store.files import open_private, writing

APPLICATION_ID = 0x5354524D  # "STRM"
# Covers the tables, every family's row layout and the journal. To change any of them, raise it and
# add to migrations/; tests/fixtures holds a state of each released version.
FORMAT_VERSION = 2

WAL_RESTING_SIZE = 64 << 20
# A checkpoint pays mostly for the number of pages. Half of this would hold just one of auto's rows.
_PAGE_SIZE = 32768

_SCHEMA = f"""
BEGIN;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE checkpoint (time REAL, journal_segment INTEGER NOT NULL);
INSERT INTO checkpoint VALUES (NULL, 0);
CREATE TABLE models (name TEXT PRIMARY KEY COLLATE NOCASE, definition TEXT NOT NULL);
CREATE TABLE shards (model TEXT, shard INTEGER, totals BLOB NOT NULL, PRIMARY KEY (model, shard));
CREATE TABLE positions (model TEXT, name TEXT, position TEXT NOT NULL, PRIMARY KEY (model, name));
{";".join(incidents.SCHEMA)};
COMMIT;
"""

_DAMAGED = "is damaged or is not a streamer state; restore a backup, or move it away to start anew"
_WHOLE = "The last checkpoint is whole"
_MENDS = {
    sqlite3.SQLITE_FULL: f"cannot grow: the disk is full; make room. {_WHOLE}",
    sqlite3.SQLITE_IOERR: f"cannot be read or written (is the disk full?). {_WHOLE}",
    sqlite3.SQLITE_READONLY: "is read-only; give --state a writable place",
    sqlite3.SQLITE_CANTOPEN: "cannot be opened; check that it is a file, and its permissions",
    sqlite3.SQLITE_BUSY: "is locked by another program that is writing to it; close that program",
}


def damaged(path: Path, detail: str) -> StreamerError:
    return StreamerError(f"{path} {_DAMAGED} ({detail})")


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        mend = _MENDS.get(getattr(error, "sqlite_errorcode", 0) & 0xFF)
        raise StreamerError(f"{path} {mend}") if mend else damaged(path, str(error)) from None


def connect_to_write(path: Path) -> sqlite3.Connection:
    with writing(path):
        if not path.exists():
            open_private(path, "ab").close()  # SQLite gives its own files the same mode
    connection = _connect(path, "mode=rw")
    with explained(path):
        new = not connection.execute("SELECT count(*) FROM sqlite_master").fetchall()[0][0]
        if not new:
            _check_format(connection, path)
        connection.executescript(
            f"""PRAGMA page_size = {_PAGE_SIZE}; PRAGMA journal_mode = WAL;
            PRAGMA synchronous = FULL; PRAGMA cache_size = -8192;
            PRAGMA journal_size_limit = {WAL_RESTING_SIZE};"""
        )
        if new:
            connection.executescript(_SCHEMA)
    return connection


def at_rest(path: Path) -> tuple[int, int, int] | None:
    """Identify a state's bytes, if it has no WAL and we may not make one.

    SQLite can then only read it without locks, blind to a writer that has other rights or mounts.
    """
    real = path.resolve()
    if _is_writable(real) or Path(f"{real}-wal").exists():
        return None
    with suppress(OSError):
        return (status := real.stat()).st_ino, status.st_size, status.st_mtime_ns
    return None


def _is_writable(real: Path) -> bool:
    return os.access(real.parent, os.W_OK) and os.access(real, os.W_OK)


def connect_to_read(path: Path, unlocked: bool = False) -> sqlite3.Connection:
    if not path.exists():
        raise StreamerError(f"there is no state at {path}; give --state, or `streamer run` first")
    # Only a connection that may write removes the WAL, if it is the last to close.
    mode = "mode=rw" if _is_writable(path.resolve()) else "mode=ro"
    connection = _connect(path, "immutable=1" if unlocked else mode)
    with explained(path):
        connection.execute("PRAGMA query_only = ON")
        _check_format(connection, path)
    return connection


def copy_to(source: sqlite3.Connection, target: Path) -> None:
    with explained(target), closing(_connect(target, "mode=rw")) as copy:
        source.backup(copy)


def _connect(path: Path, mode: str) -> sqlite3.Connection:
    _check_sqlite()
    with explained(path):
        return sqlite3.connect(
            f"{path.resolve().as_uri()}?{mode}",
            uri=True,
            timeout=10,
            isolation_level=None,
            check_same_thread=False,
        )


@cache
def _check_sqlite() -> None:
    with closing(sqlite3.connect(":memory:")) as connection, suppress(sqlite3.OperationalError):
        if sqlite3.sqlite_version_info >= (3, 32) and connection.execute("SELECT json(1)"):
            return
    raise StreamerError(
        f"this Python has SQLite {sqlite3.sqlite_version}; 3.32 is needed, with its JSON functions"
    )


def _check_format(connection: sqlite3.Connection, path: Path) -> None:
    (application,) = connection.execute("PRAGMA application_id").fetchone()
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if application != APPLICATION_ID:
        raise damaged(path, "it lacks streamer's mark")
    if version > FORMAT_VERSION:
        raise StreamerError(
            f"{path} has format {version}, and this streamer reads up to {FORMAT_VERSION};"
            " upgrade streamer"
        )
