"""The settings that every model takes. Each family extends them with its own."""

import math
import re
from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct, field

Positive = Annotated[float, Meta(gt=0, le=1e100)]
Finite = Annotated[float, Meta(ge=-1e100, le=1e100)]
Probability = Annotated[float, Meta(gt=0, lt=1)]
Tests = dict[Literal["==", "!=", "<", "<=", ">", ">="], list[str]]
Where = dict[str, list[str] | Tests]

_SECONDS = {"ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0, "d": 86400.0, "w": 604800.0}
_DURATION_PART = r"(\d+(?:\.\d+)?) ?(ms|s|m|h|d|w)"
_PERCENTAGE = r"\d+(\.\d+)? ?%"


def seconds(duration: str) -> float:
    """Read a duration such as `90s` or `1h30m`."""
    if re.fullmatch(f"(?:{_DURATION_PART} ?)+", duration):
        total = sum(float(n) * _SECONDS[unit] for n, unit in re.findall(_DURATION_PART, duration))
        if 0 < total < math.inf:
            return total
    raise ValueError(f"{duration!r} is not a duration above zero, such as 500ms, 30s, 5m, 1h or 7d")


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A block of settings. A ValueError from `__post_init__` reaches the user with its place."""


class ExportKeys(Section, frozen=True, kw_only=True):
    """Which keys get Prometheus series of their own. By default none: scrapes need no token."""

    keys: list[str] = field(default_factory=list)
    top: Annotated[int, Meta(ge=0)] = 0
    by: Literal["mean", "lower", "upper", "n", "surprise"] = "n"
    alerting: bool = False
    limit: Annotated[int, Meta(ge=0, le=10_000)] = 100


class Settings(Section, frozen=True, kw_only=True):
    """What a model reads, when it alerts, and how it forgets."""

    # Settings that may change under existing state, because they do not decide what is learned.
    tunable: ClassVar[frozenset[str]] = frozenset(
        {"alert_below", "alert_on", "min_change", "accept_after", "export_keys"}
        | {"expire_after", "timezone"}
    )

    key: list[str] = field(default_factory=lambda: ["key"])
    value: list[str] = field(default_factory=lambda: ["value"])
    where: Where = field(default_factory=dict)
    alert_below: Probability = 1e-4
    alert_on: Literal["both", "high", "low"] = "both"
    min_change: Positive | str | None = None  # in the value's units, or as in "20%"
    accept_after: str | None = None
    half_life: Positive | str | None = None  # events of the key, or a duration
    expire_after: str | None = None
    timezone: str = "UTC"  # of seasons; it is the daemon's own setting, copied here
    export_keys: ExportKeys = field(default_factory=ExportKeys)

    def __post_init__(self) -> None:
        for duration in (self.half_life, self.expire_after, self.accept_after):
            if isinstance(duration, str):
                seconds(duration)
        if isinstance(self.min_change, str) and not re.fullmatch(_PERCENTAGE, self.min_change):
            raise ValueError("`min_change` is a number above zero, or a percentage such as 20%")

    @property
    def needs_time(self) -> bool:
        return isinstance(self.half_life, str) or self.expire_after is not None

    @property
    def single_value(self) -> str:
        """For a family that takes one. Given several, it learns each as a key of its own."""
        if not self.value or len(set(self.value)) < len(self.value):
            raise ValueError("`value` must name one field, or several different ones")
        return self.value[0]
