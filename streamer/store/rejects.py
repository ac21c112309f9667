"""The file of rejected records: one JSON line each, in two generations of bounded size."""

import json
import logging
import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import accumulate, chain
from pathlib import Path
from typing import Any

import orjson

from streamer.config.models import Definition
from streamer.engine.reading import Selector
from streamer.store.files import beside, open_private, replacing, writing

log = logging.getLogger(__name__)

SIZE_LIMIT = 64 << 20
_JSON_VALUE = r'"(?:\\.|[^"\\])*|[^,}]*'  # which may be cut short


class RejectsFile:
    """Keeps the latest rejected records, and erases those of forgotten keys."""

    def __init__(self, state: Path) -> None:
        self.path = beside(state, "rejects.jsonl")
        self._older = beside(state, "rejects.1.jsonl")

    def append(self, entries: Sequence[bytes]) -> None:
        with writing(self.path):
            while entries := entries[self._fill(entries) :]:
                self.path.replace(self._older)
                log.warning("%s reached its size limit, and replaced %s", self.path, self._older)

    def _fill(self, entries: Sequence[bytes]) -> int:
        """Write as many as fit, and return their number. An empty file takes one of any size."""
        with open_private(self.path, "a+b") as file:
            if size := file.tell():
                file.seek(-1, 2)
                if file.read(1) != b"\n":  # a crash has cut the last line short
                    size += file.write(b"\n")
            ends = list(accumulate(len(entry) + 1 for entry in entries))
            count = max(bisect_right(ends, SIZE_LIMIT - size), size == 0)
            file.write(b"\n".join([*entries[:count], b""]))
        return count

    def forget_keys(self, definition: Definition, keys: Sequence[str]) -> None:
        """Remove the records of these keys of a model.

        A record that could not be parsed has no known key, and goes if it may have been theirs.
        """
        model, fields, listed = definition.name, definition.family.settings.key, set(keys)
        joined = len(fields) > 1 or len(Selector(definition).parts) > 1  # ends with a value's name
        split = ((_parts(key) if joined else [key])[: len(fields)] for key in keys)
        patterns = [list(map(_as_written, parts)) for parts in split if any(parts)]

        def is_theirs(entry: dict[str, Any]) -> bool:
            if model in entry.get("keys", ()):
                return not listed.isdisjoint(entry["keys"][model])
            text = _key_text(entry["record"], fields)
            return any(all(part.search(text) for part in key) for key in patterns)

        self._remove(is_theirs)

    def forget_model(self, model: str) -> None:
        self._remove(lambda entry: entry.get("models") == [model])

    def _remove(self, unwanted: Callable[[dict[str, Any]], bool]) -> None:
        for path in filter(Path.exists, (self.path, self._older)):
            with writing(path), path.open("rb") as old, replacing(path, like=path) as new:
                for line in old:
                    with suppress(orjson.JSONDecodeError):  # a torn line could hide the key
                        if not unwanted(orjson.loads(line)):
                            new.write(line)


def _as_written(text: str) -> re.Pattern[str]:
    """Match the text as a whole word, as JSON or CSV may have spelled it."""
    in_json = {json.dumps(text, ensure_ascii=escaped)[1:-1] for escaped in (True, False)}
    spellings = {text, text.replace('"', '""'), *in_json, *(s.replace("/", r"\/") for s in in_json)}
    return re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, spellings))})(?!\w)", re.IGNORECASE)


def _key_text(record: str, fields: Sequence[str]) -> str:
    """Return the values of the key's fields, if a record shows them as JSON does; or all of it."""
    names = (re.escape(field.rpartition(".")[2]) for field in fields)
    values = [re.findall(rf'"{name}"\s*:\s*({_JSON_VALUE})', record) for name in names]
    return " ".join(chain(*values)) if all(values) else record


def _parts(key: str) -> list[str]:
    parts = re.findall(r"(?:\\.|[^|\\])+", key, re.DOTALL)
    return [re.sub(r"\\(.)", r"\1", part) for part in parts]
