"""Any line, by the named groups of a regular expression."""

from collections.abc import Sequence

import polars as pl

from streamer.codecs.batch import Wanted
from streamer.codecs.cells import Cells
from streamer.codecs.faults import NO_MATCH
from streamer.codecs.frames import as_cells, as_column
from streamer.codecs.logs.lines import LogLines
from streamer.codecs.series import as_series, first_line
from streamer.columns import Bools, Texts
from streamer.errors import ConfigError


class Pattern(LogLines):
    """Searches each line with Rust's regex engine, whose time is linear in the line's length."""

    mismatch = NO_MATCH

    def want(self, fields: Sequence[str], models: Sequence[Wanted] = ()) -> None:
        super().want(fields, models)
        try:
            groups = self._groups(pl.Series([""])).columns
        except pl.exceptions.PolarsError as error:
            raise ConfigError(f"`pattern` cannot be used: {first_line(error)}") from None
        self._names = [name for name in groups if name and not name.isdigit()]
        if not self._names:
            raise ConfigError("`pattern` needs a named group for each field, as in (?P<key>\\S+)")

    def read(self, lines: Texts) -> tuple[Bools, dict[str, Cells]]:
        series = as_series(lines)
        groups = self._groups(series)
        fits = groups[self._names[0]].is_not_null()
        if not fits.all():  # or that group is optional
            fits = series.str.contains(self.settings.pattern or "")
        wanted = [name for name in self._names if name in self.fields]
        return fits.to_numpy(), {name: as_cells(as_column(groups[name])) for name in wanted}

    def names(self, lines: Texts) -> list[str]:
        return self._names.copy()

    def _groups(self, lines: pl.Series) -> pl.DataFrame:
        return lines.str.extract_groups(self.settings.pattern or "").struct.unnest()
