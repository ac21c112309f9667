"""The files that belong to one state, and the lock that gives them one writer."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from tempfile import mkdtemp
from typing import IO

from streamer.errors import StreamerError

_LOCK_PATIENCE = 0.5  # a reader holds the lock for an instant, to see whether it is free


class StateInUseError(StreamerError):
    """Another process is the state's writer."""


def beside(state: Path, suffix: str) -> Path:
    """Name a file of this state. Through a link, it is beside the real file."""
    return Path(f"{state.resolve()}.{suffix}")


def open_private(path: Path, mode: str) -> IO[bytes]:
    """Open a file, creating it readable by its owner only."""
    return open(path, mode, opener=lambda name, flags: os.open(name, flags, 0o600))


def give_to_owner(file: IO[bytes], like: Path) -> None:
    """What `sudo streamer ...` leaves beside a state must stay open to its daemon."""
    if os.geteuid() == 0 and like.exists():
        status = like.stat()
        with suppress(PermissionError):  # root in a container may lack the right
            os.fchown(file.fileno(), status.st_uid, status.st_gid)


@contextmanager
def replacing(path: Path, like: Path) -> Iterator[IO[bytes]]:
    """Write a private file that appears whole or not at all, with the owner of `like`."""
    draft = Path(f"{path}.draft")
    try:
        with open_private(draft, "wb") as file:
            give_to_owner(file, like)
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failed write into a message."""
    try:
        yield
    except OSError as error:
        raise StreamerError(
            f"cannot write {path}: {error.strerror}; make room or choose a writable place."
            " The last checkpoint is whole"
        ) from None


@contextmanager
def scratch_folder(prefix: str, parent: Path | None = None) -> Iterator[Path]:
    """Yield a private folder that is removed however this process ends, even by SIGKILL."""
    folder = mkdtemp(prefix=prefix, dir=parent)
    # The shell waits for its input to close, which the end of this process does too.
    remover = ["/bin/sh", "-c", 'trap "" HUP INT TERM; read _; rm -rf -- "$0"', folder]
    with Popen(remover, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True):
        yield Path(folder)


def lock_for_writing(state: Path) -> IO[bytes]:
    """Return a file that holds the lock until it is closed or the process ends."""
    with writing(state):
        state.parent.mkdir(parents=True, exist_ok=True)
        file = open_private(beside(state, "lock"), "ab")
        give_to_owner(file, state)
    deadline = time.monotonic() + _LOCK_PATIENCE
    while not _try_lock(file, fcntl.LOCK_EX):
        if time.monotonic() > deadline:
            file.close()
            raise StateInUseError(
                f"{state} is in use by another streamer; stop that one, or choose another --state"
            )
        time.sleep(0.02)
    return file


def has_writer(state: Path) -> bool:
    try:
        with beside(state, "lock").open("rb") as file:
            return not _try_lock(file, fcntl.LOCK_SH)
    except OSError:
        return False


def _try_lock(file: IO[bytes], kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
