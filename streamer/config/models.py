"""A model's definition: how it is read from settings, stored, and compared with what is stored."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import msgspec

from streamer.codecs.batch import Wanted
from streamer.codecs.derive import Formulas
from streamer.config.convert import convert, entries
from streamer.config.tree import Node, from_plain
from streamer.detect.incidents import Paging
from streamer.errors import suggest
from streamer.families import FAMILIES, family_class
from streamer.forecast.family import Family
from streamer.forecast.settings import Settings
from streamer.time.zones import DAY

DEFAULT_FAMILY = "auto"


@dataclass(frozen=True)
class Definition:
    """A model's name and settings: all that decides what it learns from a stream."""

    name: str
    family: Family[Any]
    time: str | None = None  # the event's time field
    counter: bool = False  # `transform: rate`; the family sees only the rises
    fields: Mapping[str, str] = field(default_factory=dict)  # the expressions behind what it reads
    paging: Paging = field(default_factory=Paging)

    @staticmethod
    def read(name: str, node: Node, time: str | None) -> "Definition":
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise node.error(
                f"{name!r} cannot name a model: use letters, digits and _, and no digit first"
            )
        title = f"model {name}"
        settings = dict(entries(node, title))
        chosen = settings.pop("family", Node(DEFAULT_FAMILY, node.place))
        family = str(chosen.value).lower()
        if family not in FAMILIES:
            raise chosen.error(f"unknown family; {suggest(family, FAMILIES)}")
        kind = family_class(family, settings["measure"].value if "measure" in settings else None)
        for setting, child in settings.items():
            if suggest(setting, ["family"]).startswith("did"):
                raise child.error(f"unknown setting {setting!r}; did you mean 'family'?")
        counter = "transform" in settings and settings["transform"].value == "rate"
        if counter and (kind.multivariate or not kind.continuous):
            raise settings["transform"].error(f"{family} cannot learn a rate; `auto` can")
        if counter:
            del settings["transform"]
        if family == "poisson" and "every" in settings and not {"value", "measure"} & set(settings):
            settings["measure"] = Node("count", node.place)
        typed = convert(Node(settings, node.place), kind.settings_type, f"{family} {title}")
        try:
            _check_together(typed, counter)
            return Definition(name, kind(typed), time, counter)
        except ValueError as error:
            raise node.error(f"{title}: {error}") from None

    @staticmethod
    @lru_cache(maxsize=256)  # it is read with every stretch of rows
    def from_json(name: str, text: str | bytes) -> "Definition":
        settings = json.loads(text)
        time, fields = settings.pop("time"), settings.pop("fields", {})
        paging = Paging(**settings.pop("paging", {}))
        definition = Definition.read(name, from_plain(settings, "the checkpoint"), time)
        return replace(definition, fields=fields, paging=paging)

    def is_live(self, now: float, machine_time: float) -> bool:
        """Whether a time is near enough to the machine's clock for an incident to page."""
        return machine_time - now <= self.paging.max_age + self.family.policy.window

    def deriving(self, formulas: Formulas) -> "Definition":
        explainers = self.family.settings.explain_by
        return replace(self, fields=formulas.behind([*self._learned_fields(), *explainers]))

    def _learned_fields(self) -> list[str]:
        settings = self.family.settings
        read = Wanted(settings.key, self.family.reads, settings.where, self.time, False).fields
        return [*read, *settings.value[1:]]

    def to_json(self) -> str:
        return json.dumps(self.to_plain() | {"paging": msgspec.to_builtins(self.paging)})

    def to_plain(self) -> dict[str, Any]:
        settings = msgspec.to_builtins(self.family.settings)
        settings |= {"transform": "rate"} if self.counter else {}
        derived = {"fields": dict(self.fields)} if self.fields else {}
        return {"family": self.family.name, "time": self.time, **settings} | derived

    def conflicts(self, stored: "Definition") -> list[str]:
        """Describe each difference that would make the stored state mean something else."""
        old, new = stored._deciding(), self._deciding()
        if not (self.counter or (self.family.uses_time and stored.family.uses_time)):
            new["time"] = old["time"]
        names = ["family"] if old["family"] != new["family"] else list(new)
        respelled = [f"its name was spelled {stored.name}"] * (stored.name != self.name)
        return respelled + [
            f"{name} was {json.dumps(old.get(name))} and is now {json.dumps(new[name])}"
            for name in names
            if old.get(name) != new[name]
        ]

    def _deciding(self) -> dict[str, Any]:
        settings = self.family.settings
        plain = {k: v for k, v in self.to_plain().items() if k not in settings.tunable}
        plain["fields"] = Formulas(self.fields).behind(self._learned_fields())
        if settings.every:
            plain |= {"every": f"{settings.window:.15g}s", "measure": self.family.measure}
            plain |= {"timezone": settings.timezone} if settings.window >= DAY else {}
        if settings.half_life is not None:
            plain["half_life"] = "a duration" if isinstance(settings.half_life, str) else "a count"
        return plain


def _check_together(settings: Settings, counter: bool) -> None:
    if settings.adds_up and getattr(settings, "transform", None) == "log":
        raise ValueError(f"an empty window's {settings.measure} is 0; remove `transform: log`")
    if counter and (settings.explain_by or settings.measure in ("count", "distinct")):
        name = "explain_by" if settings.explain_by else f"measure: {settings.measure}"
        raise ValueError(f"`transform: rate` takes one counter for each key; remove `{name}`")
