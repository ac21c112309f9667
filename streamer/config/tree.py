"""YAML and flags as one untyped tree whose nodes remember where they were written."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from streamer.errors import ConfigError

_MAX_BYTES = 1 << 20
_MAX_NODES = 200_000  # aliases can multiply a small file
_NULLS = {"", "~", "null", "Null", "NULL"}


@dataclass(frozen=True)
class Node:
    """Scalars stay text until a setting's type is known, so `no` can be a field's name."""

    value: "str | list[Node] | dict[str, Node] | None"
    place: str
    bare: bool = False  # written without quotes

    def error(self, message: str) -> ConfigError:
        return ConfigError(f"{self.place}: {message}" if self.place else message)


def from_plain(value: Any, place: str) -> Node:
    """Wrap Python values, from flags, the Python API or a checkpoint."""
    match value:
        case None | Node():
            return value or Node(None, place)
        case dict():
            return Node({str(name): from_plain(item, place) for name, item in value.items()}, place)
        case list() | tuple():
            return Node([from_plain(item, place) for item in value], place)
        case bool():
            return Node(str(value).lower(), place, bare=True)
    return Node(str(value), place, bare=not isinstance(value, str))


def merged(base: Node, override: Node) -> Node:
    if not (isinstance(base.value, dict) and isinstance(override.value, dict)):
        return override
    both = dict(base.value)
    for name, node in override.value.items():
        both[name] = merged(both[name], node) if name in both else node
    return Node(both, base.place)


def from_yaml(path: Path) -> Node:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
        if len(content) > _MAX_BYTES:
            raise ConfigError(f"{path} is over 1 MiB, too large for a config")
        document = yaml.compose(content, yaml.BaseLoader)
        return Node({}, str(path)) if document is None else _Reader(path).read(document)
    except OSError as error:
        raise ConfigError(f"cannot read the config {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:  # its own text would quote the line, perhaps a secret
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = str(error.problem)
        if "'\\t'" in problem:
            problem = "a tab; indent with spaces"
        elif "block scalar" in str(error.context) or "cannot start any token" in problem:
            problem += '; put the value in quotes, as in ">= 500"'
        raise ConfigError(f"{path}:{line}: not valid YAML: {problem}") from None
    except yaml.YAMLError:
        raise ConfigError(f"{path} is not text in UTF-8; save it as UTF-8") from None
    except RecursionError:
        raise ConfigError(f"{path} is nested too deeply") from None


class _Reader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._nodes = 0

    def read(self, node: yaml.Node, line: int | None = None) -> Node:
        self._nodes += 1
        place = f"{self._path}:{(node.start_mark.line if line is None else line) + 1}"
        if self._nodes > _MAX_NODES:
            raise ConfigError(f"{place}: the config's aliases expand too far")
        if node.tag.startswith("!"):
            raise ConfigError(f'{place}: put a value that starts with ! in quotes, as in "!= 200"')
        if isinstance(node, yaml.MappingNode):
            return Node(self._mapping(node), place)
        if isinstance(node, yaml.SequenceNode):
            return Node([self.read(item) for item in node.value], place)
        assert isinstance(node, yaml.ScalarNode)
        if not node.style and node.value in _NULLS:
            return Node(None, place)
        text = re.sub(r"\$\{(\w+)\}", lambda found: _variable(found[1], place), node.value)
        return Node(text, place, bare=not node.style and text == node.value)

    def _mapping(self, node: yaml.MappingNode) -> dict[str, Node]:
        inherited: dict[str, Node] = {}
        own: dict[str, Node] = {}
        for name, value in node.value:
            child = self.read(value, name.start_mark.line)
            if not isinstance(name, yaml.ScalarNode):
                raise child.error("a setting's name must be text")
            if name.value == "<<":
                for parent in child.value if isinstance(child.value, list) else [child]:
                    if not isinstance(parent.value, dict):
                        raise child.error("<< takes a mapping")
                    inherited = parent.value | inherited
            elif name.value in own:
                raise child.error(f"{name.value!r} is already set at {own[name.value].place}")
            else:
                own[name.value] = child
        return inherited | own


def _variable(name: str, place: str) -> str:
    if name not in os.environ:
        raise ConfigError(f"{place}: the environment variable {name} is not set")
    return os.environ[name]
