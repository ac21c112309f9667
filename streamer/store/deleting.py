"""Deleting keys or a model from every file of a state, by whichever process is its writer.

HTTP is read-only, so a request reaches a running daemon as a file beside the state: whoever may
write there could delete the state anyway.
"""

import fcntl
import time
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from streamer.columns import Texts
from streamer.config.models import Definition
from streamer.engine.engine import Engine
from streamer.errors import NotFoundError, StreamerError, suggest
from streamer.store.files import (
    StateInUseError,
    beside,
    give_to_owner,
    has_writer,
    open_private,
    replacing,
    writing,
)
from streamer.store.reader import CheckpointReader
from streamer.store.recovery import take_over
from streamer.store.rejects import RejectsFile
from streamer.store.writer import CheckpointWriter

_PATIENCE = 60.0  # for a daemon to pick a request up


class Request(msgspec.Struct):
    """What `streamer forget` asks for."""

    model: str
    keys: list[str] | None  # None for the whole model


class Reply(msgspec.Struct):
    """How many keys were deleted, or why none was."""

    deleted: int = 0
    error: str | None = None


def carry_out(writer: CheckpointWriter, request: Request, engine: Engine) -> Reply:
    """The engine has saved all that it has learned, so its journal is empty."""
    definition = writer.reader.definition(request.model)
    if definition is None or definition.name != request.model:
        hint = suggest(request.model, writer.reader.model_names())
        return Reply(error=f"there is no model {request.model!r}; {hint}")
    if request.keys is None:
        deleted = sum(totals.key_count for totals in writer.reader.totals(request.model).values())
        writer.delete_model(request.model)
    else:
        shard = (engine.models.get(request.model) or writer.reader.model(definition)).shards[0]
        with engine.lock:
            deleted = shard.delete(Texts.of(request.keys))
        writer.save({(request.model, 0): shard.freeze()}, {})
        engine.saved()
    try:
        _erase_traces(writer, request, definition, engine)
    except StreamerError as error:  # it needs room for a copy, and the lack must not end a daemon
        if request.keys is None:
            writer.define([definition])  # empty, so that the command can be repeated
        return Reply(deleted, f"deleted, but old bytes stay on disk until you repeat this: {error}")
    return Reply(deleted)


def _erase_traces(
    writer: CheckpointWriter, request: Request, definition: Definition, engine: Engine
) -> None:
    rejects = RejectsFile(writer.path)
    if request.keys is None:
        rejects.forget_model(request.model)
    else:
        rejects.forget_keys(definition, request.keys)
        if model := engine.models.get(request.model):
            with engine.lock:
                model.shards[0].scrub()
    if not writer.scrub():
        raise StreamerError("an SQL transaction is open; end it first")


def forget(path: Path, request: Request) -> int:
    """Return how many keys were deleted."""
    CheckpointReader(path).close()  # a state must not be created here
    reply = None
    while reply is None:
        try:
            with closing(take_over(path)) as writer:
                reply = carry_out(writer, request, Engine())
        except StateInUseError:
            reply = Mailbox(path).ask(request)
    if reply.error:
        raise StreamerError(reply.error)
    if request.keys and not reply.deleted:
        raise NotFoundError(f"model {request.model} has no such key")
    return reply.deleted


class Mailbox:
    """Carries a request to a running daemon and its reply back, as files."""

    def __init__(self, state: Path) -> None:
        self._state = state
        self._request = beside(state, "forget")
        self._reply = beside(state, "forgotten")

    def ask(self, request: Request) -> Reply | None:
        """Return the writer's reply, or None if it ended first."""
        with writing(self._state), open_private(beside(self._state, "forget.lock"), "ab") as turn:
            give_to_owner(turn, self._state)
            fcntl.flock(turn, fcntl.LOCK_EX)
            self._reply.unlink(missing_ok=True)
            self._post(self._request, request)
            deadline = time.monotonic() + _PATIENCE
            try:
                while has_writer(self._state) and not self._reply.exists():
                    if self._request.exists() and time.monotonic() > deadline:
                        raise StreamerError("the daemon did not take the request; see its log")
                    time.sleep(0.02)
                with suppress(FileNotFoundError):
                    return msgspec.json.decode(self._reply.read_bytes(), type=Reply)
                return None
            finally:
                self._request.unlink(missing_ok=True)
                self._reply.unlink(missing_ok=True)

    def collect(self) -> Request | None:
        with suppress(FileNotFoundError):
            request = msgspec.json.decode(self._request.read_bytes(), type=Request)
            self._request.unlink()
            return request
        return None

    def answer(self, reply: Reply) -> None:
        with writing(self._state):
            self._post(self._reply, reply)

    def _post(self, path: Path, message: msgspec.Struct) -> None:
        with replacing(path, self._state) as file:
            file.write(msgspec.json.encode(message))
