"""The settings that every model takes. Each family extends them with its own."""

import math
import re
from contextlib import suppress
from datetime import datetime
from typing import Annotated, ClassVar, Literal
from zoneinfo import ZoneInfo

from msgspec import Meta, Struct, field

from streamer.time.zones import DAY, HOUR, WEEK

Positive = Annotated[float, Meta(gt=0, le=1e100)]
Finite = Annotated[float, Meta(ge=-1e100, le=1e100)]
Probability = Annotated[float, Meta(gt=0, lt=1)]
Tests = dict[Literal["==", "!=", "<", "<=", ">", ">="], list[str]]
Where = dict[str, list[str] | Tests]

_SECONDS = {"ms": 1e-3, "s": 1.0, "m": 60.0, "h": HOUR, "d": DAY, "w": WEEK}
_DURATION_PART = r"(\d+(?:\.\d+)?) ?(ms|s|m|h|d|w)"
_PERCENTAGE = r"\d+(\.\d+)? ?%"
_NO_TIME = r"0 ?(ms|s|m|h|d|w)?"
_MEASURE = r"count|sum|mean|min|max|distinct|p(100|\d\d?(\.\d+)?)"
_USUAL_LATENESS = 60.0
_MOST_EXPLAINERS = 8


def seconds(duration: str) -> float:
    """Read a duration such as `90s` or `1h30m`."""
    if re.fullmatch(f"(?:{_DURATION_PART} ?)+", duration):
        total = sum(float(n) * _SECONDS[unit] for n, unit in re.findall(_DURATION_PART, duration))
        if 0 < total < math.inf:
            return total
    raise ValueError(f"{duration!r} is not a duration above zero, such as 500ms, 30s, 5m, 1h or 7d")


def duration(span: float) -> str:
    """Spell seconds as a setting would, rounded up."""
    unit = next((it for it in "dhm" if span > 2 * _SECONDS[it]), "s")
    return f"{math.ceil(span / _SECONDS[unit])}{unit}"


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A block of settings. A ValueError from `__post_init__` reaches the user with its place."""


class ExportKeys(Section, frozen=True, kw_only=True):
    """Which keys get Prometheus series of their own. By default none: scrapes need no token."""

    keys: list[str] = field(default_factory=list)
    top: Annotated[int, Meta(ge=0)] = 0
    by: Literal["mean", "lower", "upper", "n", "surprise"] = "n"
    alerting: bool = False
    limit: Annotated[int, Meta(ge=0, le=10_000)] = 100


class Maintenance(Section, frozen=True, kw_only=True, rename={"start": "from", "end": "to"}):
    """A span of event time in which some keys, or all, are expected to misbehave."""

    start: str
    end: str
    keys: list[str] | None = None

    def __post_init__(self) -> None:
        start, end = self.seconds("UTC")
        if end <= start:
            raise ValueError("`to` must be after `from`")

    def seconds(self, timezone: str) -> tuple[float, float]:
        return _instant(self.start, timezone), _instant(self.end, timezone)


def _instant(text: str, timezone: str) -> float:
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        with suppress(ValueError):
            if math.isfinite(unix := float(text)):
                return unix
        raise ValueError(f"{text!r} is not a time such as 2024-03-14T09:00:00Z") from None
    return time.replace(tzinfo=time.tzinfo or ZoneInfo(timezone)).timestamp()


class Settings(Section, frozen=True, kw_only=True):
    """What a model reads, when it alerts, and how it forgets."""

    # Settings that may change under existing state, because they do not decide what is learned.
    tunable: ClassVar[frozenset[str]] = frozenset(
        {"alert_below", "alert_on", "min_change", "accept_after", "export_keys"}
        | {"expire_after", "timezone", "lateness", "maintenance"}
        | {"false_incidents", "min_duration", "explain_by"}
    )

    key: list[str] = field(default_factory=lambda: ["key"])
    value: list[str] = field(default_factory=lambda: ["value"])
    where: Where = field(default_factory=dict)
    every: str | None = None
    measure: str | None = None
    lateness: str | None = None
    alert_below: Probability = 1e-4
    alert_on: Literal["both", "high", "low"] = "both"
    min_change: Positive | str | None = None  # in the value's units, or as in "20%"
    accept_after: str | None = None
    false_incidents: Positive = 1.0  # a day
    min_duration: str | None = None
    explain_by: list[str] = field(default_factory=list)
    maintenance: list[Maintenance] = field(default_factory=list)
    half_life: Positive | str | None = None  # events of the key, or a duration
    expire_after: str | None = None
    timezone: str = "UTC"  # of seasons; it is the daemon's own setting, copied here
    export_keys: ExportKeys = field(default_factory=ExportKeys)

    def __post_init__(self) -> None:
        for duration in (self.half_life, self.expire_after, self.accept_after, self.min_duration):
            if isinstance(duration, str):
                seconds(duration)
        if isinstance(self.min_change, str) and not re.fullmatch(_PERCENTAGE, self.min_change):
            raise ValueError("`min_change` is a number above zero, or a percentage such as 20%")
        if len(self.explain_by) > _MOST_EXPLAINERS:
            raise ValueError(f"`explain_by` takes at most {_MOST_EXPLAINERS} fields")
        self._check_windows()

    def _check_windows(self) -> None:
        if self.every is None:
            for name in filter(lambda it: getattr(self, it), ("measure", "lateness")):
                raise ValueError(f"`{name}` is for windows; give their length, as in every: 1m")
            return
        if self.measure and not re.fullmatch(_MEASURE, self.measure):
            raise ValueError(
                "`measure` is count, sum, mean, min, max, distinct, or a percentile such as p99.9"
            )
        if self.window < 1e-3:
            raise ValueError("`every` must be at least 1ms")
        waited = self.window + self.allowed_lateness
        if self.expire_after and seconds(self.expire_after) < waited:
            raise ValueError("`expire_after` must be at least a window and its lateness")

    @property
    def window(self) -> float:
        """In seconds, or 0."""
        return seconds(self.every) if self.every else 0.0

    @property
    def allowed_lateness(self) -> float:
        if self.lateness is None:
            return min(self.window, _USUAL_LATENESS)
        return 0.0 if re.fullmatch(_NO_TIME, self.lateness) else seconds(self.lateness)

    @property
    def adds_up(self) -> bool:
        """Whether the measure grows with a window's events, so that an empty one gives 0."""
        return self.measure in ("count", "sum", "distinct")

    @property
    def needs_time(self) -> bool:
        return isinstance(self.half_life, str) or any(
            (self.expire_after, self.every, self.maintenance)
        )

    @property
    def single_value(self) -> str:
        """For a family that takes one. Given several, it learns each as a key of its own."""
        if not self.value or len(set(self.value)) < len(self.value):
            raise ValueError("`value` must name one field, or several different ones")
        return self.value[0]
