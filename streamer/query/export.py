"""A model's table written as JSON Lines, CSV or Parquet."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from typing import IO, Any

import numpy as np
import orjson

from streamer.codecs.encode import as_texts, encode_csv, encode_lines
from streamer.columns import Texts
from streamer.errors import StreamerError
from streamer.query.parallel import map_chunks
from streamer.query.posterior import check_probability
from streamer.query.state import State
from streamer.query.table import Columns, columns_of, no_keys

_ROW_GROUP_BYTES = 16 << 20


def to_json(answer: Any) -> bytes:
    """NaN and infinity become null."""
    return orjson.dumps(answer, option=orjson.OPT_SERIALIZE_NUMPY)


def export(state: State, model: str, level: float, style: str, file: IO[bytes]) -> None:
    check_probability("level", level)
    family = state.family(model)
    with ExitStack() as stack:

        def pieces(encode: Callable[[Columns], Any]) -> Iterator[Any]:
            encoded = map_chunks(state, model, lambda c: encode(columns_of(family, c, level)))
            return stack.enter_context(closing(encoded))

        if style == "parquet":
            _write_parquet(_as_arrow(no_keys(family)).schema, pieces(_as_arrow), file)
        elif style == "csv":
            header = {name: Texts.of([name]) for name in no_keys(family)}
            file.write(encode_csv(header, 1).data.data)
            file.writelines(pieces(lambda piece: encode_csv(piece, len(piece["n"])).data))
        else:
            file.writelines(pieces(lambda piece: encode_lines(piece, len(piece["n"])).data))


def plain(piece: Columns) -> dict[str, Any]:
    """Return columns that any data frame takes. Nested parameters become JSON text."""
    return {
        name: column if isinstance(column, np.ndarray) else as_texts(column).to_strings()
        for name, column in piece.items()
    }


def _write_parquet(schema: Any, batches: Iterator[Any], file: IO[bytes]) -> None:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetWriter(file, schema, use_dictionary=False) as writer:
        group, size = [], 0
        for batch in batches:
            group.append(batch)
            if (size := size + batch.nbytes) >= _ROW_GROUP_BYTES:
                writer.write_table(pyarrow.Table.from_batches(group))
                group, size = [], 0
        writer.write_table(pyarrow.Table.from_batches(group, schema))


def _as_arrow(piece: Columns) -> Any:
    """Build it from buffers, since `pyarrow.array` takes the time to import pandas."""
    try:
        import pyarrow
    except ImportError:
        raise StreamerError("Parquet needs pyarrow: install streamer's `parquet` extra") from None
    arrays = {}
    for name, column in piece.items():
        if isinstance(column, np.ndarray):
            known = np.packbits(~np.isnan(column), bitorder="little")
            kind, parts = pyarrow.from_numpy_dtype(column.dtype), [np.ascontiguousarray(column)]
        else:
            data, _, ends = as_texts(column).packed()
            known, kind, parts = None, pyarrow.large_string(), [np.append(0, ends), data]
        buffers = [part if part is None else pyarrow.py_buffer(part) for part in (known, *parts)]
        arrays[name] = pyarrow.Array.from_buffers(kind, len(piece["n"]), buffers)
    return pyarrow.RecordBatch.from_arrays(list(arrays.values()), list(arrays))
