"""From an expression's text to one that polars can run, with a type for each field in it."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import combinations, islice, product
from typing import TypeAlias

import numpy as np
import polars as pl

from streamer.codecs.derive.route import routes
from streamer.codecs.frames import as_cells, as_column
from streamer.codecs.series import FAILURES, as_series, first_line

Types: TypeAlias = Mapping[str, pl.DataType]

NUMBER, TEXT, BOOLEAN, TIME = pl.Float64(), pl.String(), pl.Boolean(), pl.Datetime("us", "UTC")

_QUOTED = r"""'[^']*'|"[^"]*\""""
# What SQL would take for something else: a.b, a[0].b, $key, and an access log's user.
_FIELD = r"(?<![\w.])(?:\$?[^\W\d]\w*(?:\.\w+|\[\d+\])+|\$\w+|user\b)"
_OUTSIDE = r"\b(?:select|current_\w+|localtime\w*)\b|\b(?:now|columns)\s*\("
_MOST_TRIALS = 1024  # every way to type five fields
# These are in another order as text, and are spelled alike by people and by polars.
_PROBES = np.array([9.5, 100.5, -3.5, -20.5, 0.5, 2000000.5, 30.5])


class Expression:
    """A SQL expression over one record. It raises ValueError if it is anything else."""

    def __init__(self, text: str) -> None:
        if any(re.findall(f"{_QUOTED}|({_OUTSIDE})", text, re.I)):
            raise ValueError("it may use only the record's own fields")
        quoted = re.sub(f"({_QUOTED})|{_FIELD}", lambda found: found[1] or f'"{found[0]}"', text)
        self._routes: dict[str, pl.Expr] = {}
        try:
            self._result = self._parse(quoted)
        except FAILURES as error:
            raise ValueError(
                f"{first_line(error)}; a field's name may be put in double quotes"
            ) from None
        named = (
            name
            for part in (*self._routes.values(), self._result)
            for name in part.meta.root_names()
        )
        self.fields = [name for name in dict.fromkeys(named) if name not in self._routes]
        paths = [path for path in self._routes.values() if path.meta.is_column()]
        self.is_one_route = len(paths) == len(self._routes) == 1 and self._result.meta.is_column()
        self.typings = self._typings()

    def evaluate(self, frame: pl.DataFrame) -> pl.Series:
        for name, argument in self._routes.items():
            paths = frame.with_columns(argument.alias(name))[name]
            if paths.dtype != TEXT:
                raise pl.exceptions.SchemaError("route takes text")
            found = as_series(routes(as_cells(as_column(paths)).texts))
            frame = frame.with_columns(found.set(paths.is_null(), None).alias(name))
        return frame.with_columns(self._result.alias("\0"))["\0"]

    def _parse(self, text: str) -> pl.Expr:
        """polars takes no function of ours, so each `route(...)` becomes a column of its own."""
        calls = [
            found for found in re.finditer(rf"{_QUOTED}|\b(route\s*\()", text, re.I) if found[1]
        ]
        for call in reversed(calls):  # so that inner ones come first
            for bracket in re.compile(r"\)").finditer(text, call.end()):
                with suppress(*FAILURES):
                    name, path = (
                        f"route {len(self._routes)}",
                        pl.sql_expr(text[call.end() : bracket.start()]),
                    )
                    self._routes[name] = path
                    text = f'{text[: call.start()]}"{name}"{text[bracket.end() :]}'
                    break
        return pl.sql_expr(text)

    def _typings(self) -> list[Types]:
        """Return the types in which to read the fields: the usual, and then some to fall back on.

        They follow from the expression alone, so that no record's result depends on its batch.
        """
        usual = next((types for types in self._candidates() if not self._fault(types)), None)
        if usual is None:
            raise ValueError(self._fault(dict.fromkeys(self.fields, NUMBER)))
        schema = {**usual, **dict.fromkeys(self._routes, TEXT)}
        for part in (*self._routes.values(), self._result):
            if not (part.meta.is_literal() or part.meta.is_row_separable(schema=schema)):
                raise ValueError("it may use only one record at a time")
        for name in self.fields:  # where it makes no difference, text keeps 007 and long ids whole
            as_text = {**usual, name: TEXT}
            if usual[name] == NUMBER and self._agree(usual, as_text):
                usual = as_text
        others = (
            {n: other if t == NUMBER else t for n, t in usual.items()}
            for other in (BOOLEAN, TIME, TEXT)
        )
        return [usual, *(types for types in others if types != usual and not self._fault(types))]

    def _candidates(self) -> Iterator[Types]:
        """Yield those with the most numbers first."""
        numbers = dict.fromkeys(self.fields, NUMBER)
        mixed = (
            numbers | dict(zip(names, types, strict=True))
            for count in range(len(self.fields) + 1)
            for names in combinations(self.fields, count)
            for types in product((TEXT, BOOLEAN, TIME), repeat=count)
        )
        yield from islice(mixed, _MOST_TRIALS)
        yield dict.fromkeys(self.fields, TEXT)

    def _fault(self, types: Types) -> str | None:
        try:
            self.evaluate(
                pl.DataFrame([pl.Series(n, [None], t) for n, t in types.items()] or None, height=1)
            )
        except FAILURES as error:
            return first_line(error)
        return None

    def _agree(self, *typings: Types) -> bool:
        def results(types: Types) -> pl.Series:
            columns = [
                pl.Series(name, np.roll(_PROBES, i)).cast(types[name])
                for i, name in enumerate(types)
            ]
            return self.evaluate(pl.DataFrame(columns)).cast(TEXT)

        with suppress(*FAILURES):
            return results(typings[0]).equals(results(typings[1]))
        return False
