"""logfmt, as Heroku and Go's loggers write it: a=1 b="x y"."""

import numpy as np

from streamer.codecs.cells import Cells, with_room
from streamer.codecs.faults import NOT_LOGFMT
from streamer.codecs.frames import as_cells, as_column
from streamer.codecs.logs.lines import LogLines, find_mark
from streamer.codecs.machine import BLOCK, byte_at, bytes_below, bytes_equal, trailing_zeros
from streamer.codecs.series import as_series
from streamer.codecs.text import QUOTE, SPACE, equal, find, is_space
from streamer.columns import Bools, Bytes, Ints, Texts
from streamer.jit import inline_kernel, kernel

_EQUALS = ord("=")
_WORD = r'(?:[^ \t\r\n"]|"(?:[^"\\]|\\.)*")+'
_SAMPLED_LINES = 20


class Logfmt(LogLines):
    """Words that are not pairs are ignored. Of two pairs with one name, the later counts."""

    mismatch = NOT_LOGFMT

    def read(self, lines: Texts) -> tuple[Bools, dict[str, Cells]]:
        names = Texts.of(f"{name}=" for name in self.fields)
        spans = np.zeros((names.size, 2, lines.size), np.int64)  # each field's starts and ends
        fits = np.empty(lines.size, np.bool_)
        _find_values(lines, names._replace(data=with_room(names.data)), spans, fits)
        values = (_unquoted(Texts(lines.data, *each)) for each in spans)
        return fits, dict(zip(self.fields, values, strict=True))

    def names(self, lines: Texts) -> list[str]:
        words = as_series(lines.take(slice(_SAMPLED_LINES))).str.extract_all(_WORD).explode()
        return words.str.extract('^([^="]+)=').drop_nulls().unique(maintain_order=True).to_list()


def _unquoted(texts: Texts) -> Cells:
    """Escapes are JSON's. A value with any other is left as it stands between its quotes."""
    if not ((texts.data[texts.starts] == QUOTE) & (texts.ends > texts.starts)).any():
        return Cells.of(texts)
    values = as_series(texts)
    quoted = values.str.starts_with('"')
    bare = values.str.strip_prefix('"').str.strip_suffix('"').zip_with(quoted, values)
    escaped = quoted & values.str.contains("\\", literal=True)
    return as_cells(as_column(values.set(~escaped, None).str.json_path_match("$").fill_null(bare)))


@inline_kernel
def _word_end(data: Bytes, at: int, end: int, paired: bool) -> tuple[int, bool]:
    """It is past `end` if a quote is left open. Also return whether the line has had a pair."""
    while at < end and not is_space(byte_at(data, at)):
        if byte_at(data, at) == QUOTE:
            at = find_mark(data, at + 1, end, QUOTE, 1) + 1
        else:
            stops = bytes_below(data, at, SPACE + 1) | bytes_equal(data, at, QUOTE)
            start, at = at, min(at + trailing_zeros(stops & ~1 | 1 << BLOCK), end)
            paired = paired or find(data, start, at, _EQUALS) < at
    return at, paired


@kernel
def _find_values(lines: Texts, names: Texts, spans: Ints, fits: Bools) -> None:
    data, starts, ends = lines
    for i in range(len(fits)):
        start, stop, paired = starts[i], starts[i], False
        while start < ends[i]:
            stop, paired = _word_end(data, start, ends[i], paired)
            for field in range(len(spans) if stop <= ends[i] else 0):
                at, length = names.starts[field], names.ends[field] - names.starts[field]
                if start + length <= stop and equal(data, start, names.data, at, length):
                    spans[field, 0, i], spans[field, 1, i] = start + length, stop
            start = stop + 1
        fits[i] = paired and stop <= ends[i]
