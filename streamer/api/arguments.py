"""From the arguments of `Model.update` to a column for each field that the model reads."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from streamer.codecs.batch import Wanted
from streamer.codecs.derive import Formulas
from streamer.config.models import Definition
from streamer.errors import ConfigError, suggest


def named_columns(
    definition: Definition, wanted: Wanted, keys: Any, values: Any, fields: Mapping[str, Any]
) -> tuple[dict[str, Any], int]:
    """Return columns that slice by position, and their common length."""
    settings, read = definition.family.settings, Formulas(definition.fields).sources(wanted.fields)
    for name in fields:
        if name not in read:
            raise ConfigError(f"the model reads no field {name!r}; {suggest(name, read)}")
    if type(keys).__name__ == "LazyFrame":
        keys = keys.collect()
    if values is None and _is_frame(keys):
        present = [name for name in _names(keys) if isinstance(name, str)]
        columns = {name: keys[name] for name in read if name in present}
    else:
        if keys is not None and not settings.key:
            raise ConfigError("the model has no key: give only `values`")
        columns = _spread(keys, settings.key, "keys") | _spread(values, settings.value, "values")
        present = []
    columns |= fields
    # A classifier is asked for a label by leaving it out.
    optional = {getattr(settings, "label", None), None if wanted.needs_time else wanted.time}
    for name in columns.keys() - read:
        raise ConfigError(f"the field {name!r} is derived; give {', '.join(read)} by name instead")
    for name in read:
        if name not in columns and name not in optional:
            mend = suggest(name, present) if present else f"pass it as {name}=..."
            raise ConfigError(f"the model reads the field {name!r}, which is not given; {mend}")

    lengths = {name: _length(name, column) for name, column in columns.items()}
    if len(set(lengths.values())) > 1:
        raise ConfigError(f"the columns differ in length: {lengths}")
    return {n: getattr(c, "iloc", c) for n, c in columns.items()}, max(lengths.values(), default=0)


def _is_frame(data: Any) -> bool:
    return isinstance(data, Mapping) or type(data).__name__ in ("DataFrame", "Table")


def _names(frame: Any) -> list[Any]:
    return list(getattr(frame, "column_names", getattr(frame, "columns", frame)))


def _spread(data: Any, names: Sequence[str], what: str) -> dict[str, Any]:
    """Give each field its column. For several fields, `data` has a row for each event."""
    if data is None:
        return {}
    if _is_frame(data):
        if set(names) <= set(_names(data)):
            return {name: data[name] for name in names}
        if len(names) > 1 or isinstance(data, Mapping):
            raise ConfigError(f"{what} must have the columns {', '.join(names)}")
        data = np.asarray(data)
    if len(names) == 1:
        return {names[0]: data}
    rows = data if isinstance(data, np.ndarray) else np.array(data, object)
    if rows.shape[1:] != (len(names),) and rows.size:
        raise ConfigError(f"each of the {what} must have one part for each of {list(names)}")
    return dict(zip(names, rows.reshape(len(rows), len(names)).T, strict=True))


def _length(name: str, column: Any) -> int:
    sliceable = hasattr(column, "__getitem__") and hasattr(column, "__len__")
    single = isinstance(column, str | bytes) or getattr(column, "ndim", 1) == 0
    if not sliceable or single or isinstance(column, deque) or _is_frame(column):
        raise ConfigError(f"{name!r} must be a list, an array or a column; for one event, use [x]")
    return len(column)
