"""Fields that SQL expressions derive from a record's own. polars is loaded only for them."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from streamer.errors import ConfigError

if TYPE_CHECKING:
    from streamer.codecs.derive.formula import Formula


class Formulas:
    """The setting `fields`. An expression may use the fields that are derived before its own."""

    def __init__(self, expressions: Mapping[str, str]) -> None:
        self._expressions = expressions
        self._order = {name: place for place, name in enumerate(expressions)}

    def __getitem__(self, name: str) -> "Formula":
        from streamer.codecs.derive.formula import formula

        try:
            return formula(self._expressions[name])
        except ValueError as error:
            raise ConfigError(f"the expression of field {name!r} cannot be used: {error}") from None

    def is_derived(self, name: str, within: str | None = None) -> bool:
        return name in self._order and (within is None or self._order[name] < self._order[within])

    def sources(self, names: Iterable[str], within: str | None = None) -> list[str]:
        """Return the record's own fields from which these come."""
        found = []
        for name in names:
            found += (
                self.sources(self[name].fields, name) if self.is_derived(name, within) else [name]
            )
        return list(dict.fromkeys(found))

    def behind(self, names: Iterable[str], within: str | None = None) -> dict[str, str]:
        """Return the expressions on which these fields depend, in order."""
        used: set[str] = set()
        for name in names:
            if self.is_derived(name, within):
                used |= {name, *self.behind(self[name].fields, name)}
        return {name: text for name, text in self._expressions.items() if name in used}


NO_FORMULAS = Formulas({})
