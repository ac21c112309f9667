"""logfmt, as Heroku and Go's loggers write it: a=1 b="x y"."""

import polars as pl

from streamer.codecs.cells import Cells
from streamer.codecs.faults import NOT_LOGFMT
from streamer.codecs.frames import as_cells, as_column
from streamer.codecs.logs.lines import LogLines
from streamer.codecs.series import as_series
from streamer.columns import Bools, Texts

_QUOTED = r'"(?:[^"\\]|\\.)*"'
_WORD = rf'(?:[^ \t\r\n"]|{_QUOTED})+'
_LINE = rf'^[^"=]*(?:{_QUOTED}[^"=]*)*=(?:[^"]|{_QUOTED})*$'  # a pair, and no open quote
_SAMPLED_LINES = 20


class Logfmt(LogLines):
    """Words that are not pairs are ignored. Of two pairs with one name, the later counts."""

    mismatch = NOT_LOGFMT

    def read(self, lines: Texts) -> tuple[Bools, dict[str, Cells]]:
        series, cells = as_series(lines), {}
        words = series.str.extract_all(_WORD).to_frame("word").with_row_index().explode("word")
        for name in self.fields:
            pairs = words.filter(pl.col("word").str.starts_with(f"{name}="))
            values = _unquoted(pairs["word"].str.strip_prefix(f"{name}="))
            cells[name] = as_cells(as_column(values)).spread(pairs["index"].to_numpy(), lines.size)
        return series.str.contains(_LINE).to_numpy(), cells

    def names(self, lines: Texts) -> list[str]:
        words = as_series(lines.take(slice(_SAMPLED_LINES))).str.extract_all(_WORD).explode()
        return words.str.extract('^([^="]+)=').drop_nulls().unique(maintain_order=True).to_list()


def _unquoted(values: pl.Series) -> pl.Series:
    """Escapes are JSON's. A value with any other is left as it stands between its quotes."""
    quoted = values.str.starts_with('"')
    if not quoted.any():
        return values
    bare = values.str.strip_prefix('"').str.strip_suffix('"').zip_with(quoted, values)
    escaped = quoted & values.str.contains("\\", literal=True)
    return values.set(~escaped, None).str.json_path_match("$").fill_null(bare)
