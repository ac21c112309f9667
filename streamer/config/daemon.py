"""The whole config of a run, and how a file and flags combine into it."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, field, structs

from streamer.codecs import open_codec
from streamer.codecs.derive import Formulas
from streamer.codecs.settings import InputSettings
from streamer.config.budget import Budget
from streamer.config.convert import convert, entries
from streamer.config.kafka import KafkaSettings
from streamer.config.models import Definition
from streamer.config.notify import NotifySettings
from streamer.config.tree import Node, from_plain, from_yaml, merged
from streamer.detect.incidents import Paging
from streamer.errors import ConfigError
from streamer.forecast.settings import seconds
from streamer.jit.status import CORES

DEFAULT_STATE = "streamer.db"

_FLAGS = "the flags"
_CELL_BYTES = 128  # one field of one record, as spans and values, for each model that reads it
_ROOMY = 1e9  # bytes of `memory`, from which tens of megabytes are worth spending on speed
_UNITS = {"k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}


class Config(InputSettings, frozen=True, kw_only=True):
    """Every setting of a run, checked, with a `Definition` for each model."""

    state: str | None = DEFAULT_STATE  # null keeps none
    checkpoint_every: str = "5s"
    memory: str = "2GB"
    threads: Annotated[int, Meta(ge=1)] | None = None  # that learn; by default, one for each core
    listen: str | None = None
    token: str | None = None
    time: str | None = None
    keep: list[str] = field(default_factory=list)
    emit: Literal["all", "alerts", "incidents", "none"] = "all"
    keep_incidents: str = "90d"
    learn: bool = True
    strict: bool = False
    notify: NotifySettings = field(default_factory=NotifySettings)
    kafka: KafkaSettings | None = None
    models: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        seconds(self.checkpoint_every)
        seconds(self.keep_incidents)
        size_in_bytes(self.memory)
        if self.listen:
            address(self.listen)
        if self.state == "" or self.token == "":
            raise ValueError("`state` and `token` cannot be empty")
        if self.state:  # no shell has seen a path in YAML, and a folder named ~ is a trap
            structs.force_setattr(self, "state", os.path.expanduser(self.state))  # noqa: PTH111
        if not self.learn and self.state is None:
            raise ValueError("--no-learn scores against a checkpoint, so it needs --state")
        if not self.learn and self.emit == "incidents":
            raise ValueError("with --no-learn no incident opens; `emit` alerts, or learn")

    @property
    def batch_share(self) -> float:
        """A large batch costs less for each event, but a look-up waits for it to be learned."""
        answers_queries = self.listen and not (self.kafka and self.kafka.changelog_topic)
        return 0.25 if answers_queries else 3.0 if self._is_roomy else 1.0

    @property
    def reads_ahead(self) -> bool:
        """Whether input is decoded on another core. A line for each event keeps one busy."""
        windowed = all(each.family.settings.every for each in self.definitions)
        busy = 1 + (self.emit == "all" and not windowed)
        return self._is_roomy and (self.threads or CORES) > busy

    @property
    def _is_roomy(self) -> bool:
        return self.budget.whole >= _ROOMY

    @property
    def budget(self) -> Budget:
        return Budget.of(size_in_bytes(self.memory), self.kafka is not None)

    @property
    def batch_records(self) -> int:
        cells = 1 + len(self.keep)
        for family in (definition.family for definition in self.definitions):
            settings = family.settings
            parts = 1 if family.multivariate else max(1, len(settings.value))
            cells += parts * (len(family.inputs) + len(settings.key) + len(settings.where))
            cells += parts * 3 * len(settings.explain_by)  # each gives two shares
        return max(1, int(self.budget.batch / _CELL_BYTES / cells))

    @property
    def largest_block(self) -> int:
        return int(self.budget.batch)

    @property
    def paging(self) -> Paging:
        notify = self.notify
        return Paging(seconds(notify.max_age), bool(notify.url), seconds(self.keep_incidents))

    @property
    def clustered(self) -> bool:
        return self.kafka is not None and self.kafka.changelog_topic is not None

    @property
    def definitions(self) -> list[Definition]:
        return list(self.models.values())


def size_in_bytes(size: str) -> int:
    found = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?([kmgt])i?b?", size.lower())
    if not found or not float(found[1]):
        raise ValueError(f"{size!r} is not a size, such as 512MB or 4GB")
    return int(float(found[1]) * _UNITS[found[2]])


def address(listen: str) -> tuple[str, int]:
    """Split HOST:PORT. With no host it is loopback."""
    host, _, port = listen.rpartition(":")
    if not re.fullmatch(r"[0-9]{1,5}", port) or int(port) > 65535:
        raise ValueError(f"{listen!r} is not HOST:PORT or a port")
    return host.strip("[]") or "127.0.0.1", int(port)


def load(path: Path | None, flags: Mapping[str, Any], model_flags: Mapping[str, Any]) -> Config:
    """Read the config file, if there is one, and lay the flags over it."""
    tree = from_yaml(path) if path else Node({}, _FLAGS)
    entries(tree, "the config")
    tree = merged(tree, from_plain(dict(flags), _FLAGS))
    config = convert(tree, Config, "the config", models={})

    if config.pattern or config.container or config.descriptor:
        open_codec([], config)  # which checks them
    Formulas(config.fields).sources(config.fields)  # likewise

    nodes = dict(entries(entries(tree, "the config").get("models", Node(None, "")), "models"))
    if path and not nodes and not model_flags:
        raise tree.error("the config has no `models`")
    if model_flags or not nodes:
        flagged = dict(model_flags)
        name = flagged.pop("name", None) or _flagged_model(nodes, flagged)
        nodes[name] = merged(nodes.get(name, Node({}, _FLAGS)), from_plain(flagged, _FLAGS))

    for name, node in nodes.items():
        if "timezone" in entries(node, f"model {name}"):
            raise node.error("`timezone` is for all models; move it to the top of the config")
        node = merged(node, from_plain({"timezone": config.timezone}, node.place))
        definition = Definition.read(name, node, config.time)
        if name.lower() in map(str.lower, config.models):
            raise node.error(f"another model's name differs from {name!r} only in letter case")
        if definition.family.settings.needs_time and not (config.time or config.kafka):
            if (settings := definition.family.settings).every or settings.maintenance:
                cause = "`every`" if settings.every else "`maintenance`"
                raise node.error(f"model {name} has {cause}, so it needs `time` (--time FIELD)")
            raise node.error(
                f"model {name} forgets or expires by the clock, so it needs `time` (--time FIELD);"
                " a half_life without a unit counts events"
            )
        if definition.counter and not config.learn:
            raise node.error(
                f"model {name} has `transform: rate`, so it must keep each reading to score the"
                " next; in place of --no-learn, run it on a `streamer backup`"
            )
        if definition.family.settings.every and not config.learn:
            raise node.error(
                f"model {name} has `every`, so it must keep its open windows;"
                " in place of --no-learn, run it on a `streamer backup`"
            )
        definition = replace(definition, paging=config.paging)
        config.models[name] = definition.deriving(Formulas(config.fields))
    return config


def _flagged_model(configured: Mapping[str, Node], settings: Mapping[str, Any]) -> str:
    if len(configured) > 1:
        raise ConfigError("the config has several models; say with --name which the flags change")
    if configured:
        return next(iter(configured))
    counts = (
        settings.get("every") and settings.get("family") == "poisson" and "value" not in settings
    )
    if counts or settings.get("measure") == "count":
        return "count"
    name = re.sub(r"[^A-Za-z0-9_]", "_", "_".join(settings.get("value", ["value"])))
    return f"_{name}" if name[:1].isdigit() else name
