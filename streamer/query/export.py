"""A model's table written as JSON Lines, CSV or Parquet."""

import csv
import io
from collections.abc import Callable, Iterator
from typing import IO, Any

import numpy as np
import orjson

from streamer.columns import Json, Texts
from streamer.errors import StreamerError
from streamer.formats.encode import encode_lines
from streamer.query.table import Columns

_FORMULA_STARTS = tuple("=+-@\t\r\n＝＋－＠")  # noqa: RUF001


def to_json(answer: Any) -> bytes:
    """NaN and infinity become null."""
    return orjson.dumps(answer, option=orjson.OPT_SERIALIZE_NUMPY)


def write_jsonl(pieces: Iterator[Columns], file: IO[bytes]) -> None:
    for piece in pieces:
        columns = {
            name: Json(Texts.of(map(to_json, column))) if isinstance(column, list) else column
            for name, column in piece.items()
        }
        file.write(encode_lines(columns, len(piece["n"])).data.data)


def write_csv(pieces: Iterator[Columns], file: IO[bytes]) -> None:
    for number, piece in enumerate(pieces):
        text = io.StringIO()
        writer = csv.writer(text)
        if number == 0:
            writer.writerow(piece)
        writer.writerows(zip(*map(_cells, piece.values()), strict=True))
        file.write(text.getvalue().encode())


def write_parquet(pieces: Iterator[Columns], file: IO[bytes]) -> None:
    try:
        import polars
    except ImportError:
        raise StreamerError("Parquet needs polars: install streamer's `parquet` extra") from None
    frames = [polars.DataFrame(plain(piece), nan_to_null=True) for piece in pieces]
    encoded = io.BytesIO()  # polars would hide a failed write in an error of its own
    polars.concat(frames, how="vertical_relaxed").write_parquet(encoded)
    file.write(encoded.getbuffer())


def plain(piece: Columns) -> dict[str, Any]:
    """Return columns that any data frame takes. Nested parameters become JSON text."""
    return {name: c if isinstance(c, np.ndarray) else _strings(c) for name, c in piece.items()}


def _strings(column: Texts | list[Any]) -> list[Any]:
    if isinstance(column, Texts):
        return column.to_strings()
    return [
        to_json(value).decode() if isinstance(value, list | dict) else value for value in column
    ]


def _cells(column: Any) -> list[Any]:
    if isinstance(column, np.ndarray):
        numbers = to_json(np.ascontiguousarray(column))[1:-1].decode()
        return numbers.replace("null", "").split(",") if len(column) else []
    # A spreadsheet would run these as formulas; an apostrophe marks them as text.
    return [
        f"'{cell}"
        if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS)
        else cell
        for cell in _strings(column)
    ]


WRITERS: dict[str, Callable[[Iterator[Columns], IO[bytes]], None]] = {
    "jsonl": write_jsonl,
    "csv": write_csv,
    "parquet": write_parquet,
}
