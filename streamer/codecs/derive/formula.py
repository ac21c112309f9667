"""Working out a derived field for a batch, so that a record on which it fails costs only itself."""

from collections.abc import Callable
from functools import cache

import numpy as np
import polars as pl

from streamer.codecs.cells import Cells, Typed, with_room
from streamer.codecs.derive.route import routes
from streamer.codecs.derive.sql import BOOLEAN, TEXT, TIME, Expression
from streamer.codecs.faults import AMBIGUOUS_NUMBER, AMBIGUOUS_TIME, FAILED, FINE, MISSING
from streamer.codecs.field import Field
from streamer.codecs.frames import as_cells, as_column
from streamer.codecs.series import FAILURES, as_series
from streamer.codecs.values.labels import whole_texts
from streamer.columns import Bytes, Ints, Texts


class Formula:
    """One entry of `fields`: an expression, applied to the fields of a batch."""

    def __init__(self, text: str) -> None:
        self._expression = Expression(text)
        self.fields = self._expression.fields

    def apply(
        self, field: Callable[[str], Field], size: int, timezone: str
    ) -> tuple[Cells | Typed, Bytes]:
        """Return the column, and a fault for each record on which it fails."""
        fields = {name: field(name) for name in self.fields}
        waiting, failures = np.ones(size, np.bool_), np.full(size, FAILED, np.uint8)
        for each in fields.values():
            waiting &= each.failures == FINE
        if self._expression.is_one_route:  # the commonest, which can do without polars' copies
            paths, faults = whole_texts(fields[self.fields[0]].cells)
            return Cells.of(routes(paths)), failures * (~waiting | (faults > MISSING))
        parts: list[tuple[Ints, pl.Series]] = []
        usual = self._expression.typings[0]
        for types in self._expression.typings:
            if parts and not waiting.any():
                break
            fits, columns = waiting.copy(), []
            for name, each in fields.items():
                column, faults = _read(each, types[name], timezone)
                columns.append(column.alias(name))
                fits &= faults <= MISSING
                if types[name] != usual[name]:  # or "5" + "x" would be text, and "5" > "x" false
                    fits &= each.numbers.faults != FINE
                ambiguous = (faults == AMBIGUOUS_NUMBER) | (faults == AMBIGUOUS_TIME)
                failures[ambiguous], waiting = faults[ambiguous], waiting & ~ambiguous
            frame = pl.DataFrame(columns or None, height=size)
            parts += self._evaluate(
                frame if fits.all() else frame.filter(fits), np.flatnonzero(fits)
            )
            waiting &= ~fits
        for records, result in parts:
            failures[records] = FINE
            if result.dtype.is_float():
                failures[records[~result.is_finite().fill_null(True).to_numpy()]] = FAILED
        return _gathered(parts, size), failures

    def _evaluate(self, frame: pl.DataFrame, records: Ints) -> list[tuple[Ints, pl.Series]]:
        """polars fails a whole batch for one record, so halve it until those stand alone."""
        try:
            return [(records, self._expression.evaluate(frame))]
        except FAILURES:
            if (half := len(records) // 2) == 0:
                return []
        return self._evaluate(frame[:half], records[:half]) + self._evaluate(
            frame[half:], records[half:]
        )


formula = cache(Formula)


def _read(field: Field, kind: pl.DataType, timezone: str) -> tuple[pl.Series, Bytes]:
    """Return a field as this type, with null where it is absent or has a fault."""
    if kind == TEXT:
        texts, faults = whole_texts(field.cells)
        series = as_series(texts)
        return series.set(pl.Series(faults != FINE), None) if faults.any() else series, faults
    values, faults = (
        field.flags if kind == BOOLEAN else field.times if kind == TIME else field.numbers
    )
    series = pl.Series(values, nan_to_null=True)
    if kind == TIME:
        instants = (series * 1e6).round().cast(pl.Int64, strict=False).cast(TIME)
        return instants.dt.convert_time_zone(timezone), faults
    return series.cast(kind), faults


def _gathered(parts: list[tuple[Ints, pl.Series]], size: int) -> Cells | Typed:
    if len(parts) == 1 and len(parts[0][0]) == size:
        return as_column(parts[0][1])
    if not parts:
        return Cells.absent(size)
    # Each part is written as it would be alone, whatever the types of the others.
    cells = [as_cells(as_column(result)) for _, result in parts]
    texts = Texts.of([each.texts.packed().data.tobytes() for each in cells])
    lengths = np.concatenate([each.texts.lengths for each in cells])
    joined = Cells(
        *Texts.from_lengths(with_room(texts.data), lengths),
        np.concatenate([each.kinds for each in cells]),
    )
    return joined.spread(np.concatenate([records for records, _ in parts]), size)
