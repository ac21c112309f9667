"""Avro records as JSON, which the rest of the program reads like any other."""

import math
from collections.abc import Iterable, Iterator
from datetime import timedelta
from decimal import Decimal
from itertools import islice
from types import ModuleType
from typing import IO, Any

import orjson

from streamer.columns import Texts
from streamer.errors import ConfigError, StreamerError

_RECORDS_AT_ONCE = 4096


def import_fastavro() -> ModuleType:
    try:
        import fastavro
    except ImportError:
        raise ConfigError("reading Avro needs fastavro: pip install fastavro") from None
    return fastavro


def records_as_json(records: Iterable[Any]) -> Texts:
    """Return records that fastavro has decoded, ready for `JsonDecoder`."""
    return Texts.of(map(_as_json, records))


def container_as_lines(file: IO[bytes], name: str) -> Iterator[bytes]:
    """Yield an Avro container file's records, as blocks of JSON Lines."""
    fastavro = import_fastavro()
    try:
        records = fastavro.reader(file)
        while lines := list(map(_as_json, islice(records, _RECORDS_AT_ONCE))):
            yield b"\n".join([*lines, b""])
    except Exception as error:  # damaged bytes raise nearly anything, and may be quoted in it
        raise StreamerError(
            f"{name} is damaged, or is not an Avro container file ({type(error).__name__})"
        ) from None


def _as_json(record: Any) -> bytes:
    try:
        text = orjson.dumps(record, default=_plain)
        # orjson writes NaN as null, which would be skipped where it should be rejected.
        if b"null" in text and _holds_non_finite(record):
            return orjson.dumps(_with_non_finite_as_text(record), default=_plain)
    except (TypeError, RecursionError):  # nested past what orjson writes, so past our limit too
        return b'{"":' + b"[" * 256
    return text


def _plain(value: object) -> object:
    match value:
        case bytes():
            return value.decode("latin-1")  # as Avro's own JSON encoding has it
        case Decimal():
            return orjson.Fragment(str(value))
        case timedelta():
            return value.total_seconds()
    raise TypeError


def _holds_non_finite(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_holds_non_finite, value.values() if isinstance(value, dict) else value))
    return isinstance(value, float) and not math.isfinite(value)


def _with_non_finite_as_text(value: Any) -> Any:
    match value:
        case dict():
            return {name: _with_non_finite_as_text(member) for name, member in value.items()}
        case list():
            return list(map(_with_non_finite_as_text, value))
        case float() if not math.isfinite(value):
            return str(value)
    return value
