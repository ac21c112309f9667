"""What the rest of the program asks of a family."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, NamedTuple, Self, TypeVar

import numpy as np
from msgspec import structs

from streamer.columns import Bools, Column, Floats, Ints
from streamer.detect import wording
from streamer.detect.budget import Budget
from streamer.detect.explain import Contributor
from streamer.detect.trace import EVENT_POINTS, Point, Trace
from streamer.detect.transitions import Episode, Log
from streamer.errors import ConfigError
from streamer.forecast.counters import Counter
from streamer.forecast.inputs import Input, Label, Observations
from streamer.forecast.loop import Fading, Loop, Pass
from streamer.forecast.panels import Panel, bars
from streamer.forecast.pooling import Pool
from streamer.forecast.settings import Settings
from streamer.forecast.threads import Share, run_shares, split_by_key
from streamer.forecast.verdicts import Verdicts, policy_of
from streamer.maths import distributions
from streamer.maths.belief import Belief, interval
from streamer.maths.students import Part
from streamer.state.layout import Layout, fingerprint
from streamer.state.nested import Nested
from streamer.state.rows import Arena, Header, Rows
from streamer.state.sections import Directory
from streamer.time.now import Poll

if TYPE_CHECKING:
    from streamer.forecast.picture import Picture

S = TypeVar("S", bound=Settings)

_COMMON_LAYOUTS = Counter, Episode, Poll, Pool, Directory, Trace, Point, Contributor, Budget
_SHORT_ROW = 64  # floats: enough for any conjugate family
_FIELDS_SIZE = 128  # bytes: the numbers that every prediction has
_INPUT_SIZE = 24  # bytes: an input as it came, as it is modelled, and as it was predicted


class Estimates(NamedTuple):
    """Each key's posterior mean and equal-tailed credible interval; NaN where undefined."""

    mean: Floats
    lower: Floats
    upper: Floats


class Family(ABC, Generic[S]):
    """A kind of posterior, with one model's settings. It holds no state of its own.

    `shared` is the array that the family keeps across a shard's keys, such as a pooled prior.
    Answers are plain lists, dicts and floats, with NaN for what is undefined.
    """

    name: ClassVar[str]
    settings_type: ClassVar[type[Settings]]
    loop: Loop
    layouts: Sequence[type[Layout]]  # all that its rows and `shared` are read by
    # Whether each improbable event alerts. Otherwise the family keeps a key's usual self apart from
    # its incidents, and alerts once for each.
    pointwise: ClassVar[bool] = True
    multivariate: ClassVar[bool] = False  # whether several `value` fields are one observation
    rated: ClassVar[bool] = False  # an observation is a count, perhaps out of trials or an exposure
    trace_points: ClassVar[int] = EVENT_POINTS  # that a key with no windows keeps
    takes_runs: ClassVar[bool] = False  # whether many empty windows can be one observation
    row_length: int  # the shortest row that the methods below can read
    # Why `room` may refuse an event. It is logged, so it holds none of the event's contents.
    refusal: ClassVar[str] = "the value does not fit what its key has learned"

    continuous: ClassVar[bool] = False  # `log_prob` is of a density, and not of a mass

    threaded = False  # whether its events cost enough to share out, and each has its own outputs

    inputs: Sequence[Input]
    # The law of one event, if the posterior is its conjugate: point estimates can then predict.
    likelihood: Literal["gaussian", "binomial", "poisson"] | None = None

    _one_of_several = False  # `value` fields

    def __init__(self, settings: S) -> None:
        """Subclasses set `inputs`, and raise ValueError for settings that make no sense."""
        self.settings = settings
        self.fading = Fading.of(settings)
        self.policy = policy_of(settings, self.pointwise, self.trace_points)

    @cached_property
    def fingerprint(self) -> int:
        """Stored with the state, so that it is never read by another layout."""
        return fingerprint([*self.layouts, *_COMMON_LAYOUTS])

    @property
    def uses_time(self) -> bool:
        """Whether event times change what is learned."""
        return self.settings.needs_time

    @property
    def measure(self) -> str:
        """What a window's events are reduced to."""
        return self.settings.measure or "mean"

    @property
    def reads(self) -> Sequence[Input]:
        """What is read from each event. `inputs` are of an observation, which may be a window."""
        if self.measure not in ("count", "distinct"):
            return self.inputs
        fields = self.settings.value
        if self.measure == "count" and fields == ["value"] and not self._one_of_several:
            return []
        return [
            Label(name, len(fields) == 1) for name in fields[: None if self.multivariate else 1]
        ]

    def why(self, value: float, usual: float, reason: float) -> str:
        """Say in words how far an observation is from the usual."""
        return wording.departure(value, usual)

    def with_value(self, field: str) -> Self:
        family = type(self)(structs.replace(self.settings, value=[field]))
        family._one_of_several = True
        return family

    def new_shared(self) -> Floats:
        return np.zeros(0)

    def screen(self, observations: Observations) -> Iterator[tuple[Bools, str]]:
        """Yield the events that this family cannot learn, with the reason."""
        yield from ()

    def longest_row(self, observations: Observations, length: int, events: Ints) -> Floats | int:
        """Bound the floats in a row, now of at most `length`, once it has learned so many events.

        Batches are cut to fit in memory by this bound and the next.
        """
        return _SHORT_ROW

    def prediction_size(self, observations: Observations, length: int) -> int:
        """Bound the bytes that `feed` takes for each event, on rows of at most `length` floats."""
        return _FIELDS_SIZE + _INPUT_SIZE * int(observations.numbers.shape[1])

    @abstractmethod
    def feed(
        self, arena: Arena, slots: Ints, observations: Observations, learn: bool
    ) -> dict[str, Column]:
        """Predict, then learn, each event. Return the fields of the predictions, in order.

        They include value, n, predicted, log_prob, p_value and `Verdicts.columns`.
        """

    @abstractmethod
    def parameters(self, rows: Rows, shared: Floats) -> Mapping[str, Floats | Nested]:
        """Return the posterior's parameters by name, an entry for each row, for SQL and exports.

        The names depend on the settings alone, and there may be no rows.
        """

    @abstractmethod
    def beliefs(self, rows: Rows, shared: Floats) -> Belief:
        """Return the posteriors of the one number by which keys are ranked, as arrays."""

    def sample_sizes(self, rows: Rows) -> dict[str, Ints | Floats]:
        """Return how much each key has seen, to show beside its estimate."""
        return {"n": rows.field(Header.n).astype(np.int64)}

    def estimates(self, rows: Rows, shared: Floats, level: float) -> Estimates:
        beliefs = self.beliefs(rows, shared)
        return Estimates(beliefs.mean, *interval(beliefs, level))

    @abstractmethod
    def describe(self, row: Floats, shared: Floats, level: float) -> dict[str, Any]:
        """Return posterior, mle, map, mean, interval, predictive_interval and any extras."""

    def belief(self, row: Floats, shared: Floats) -> Belief:
        """Return the posterior of the number that `estimates` reports. The row may be new."""
        raise ConfigError(f"a {self.name} model has no posterior over a single number")

    def distribution(self, row: Floats, shared: Floats) -> Any:
        """Return the posterior of `mean`, from scipy.stats."""
        return distributions.frozen(self.belief(row, shared))

    def predictive_parts(self, row: Floats, shared: Floats) -> list[Part]:
        """Return the next value's density, as a mixture of Student-t's on the modelled scale."""
        raise ConfigError(f"a {self.name} model predicts labels; use `mean` or `given`")

    def predictive(self, row: Floats, shared: Floats, size: float) -> Any:
        """Return the next value's distribution, from scipy.stats. `size` is trials or exposure."""
        parts, quantile = self.predictive_parts(row, shared), partial(self.quantile, row, shared)
        return distributions.mixture(parts, self.policy.logged, quantile)

    def forecast(
        self, row: Floats, shared: Floats, times: Floats, level: float
    ) -> tuple[Floats, Floats, Floats]:
        """Return the usual value at each time, and its band. With no seasons, it is the next's."""
        levels = 0.5, (1 - level) / 2, (1 + level) / 2
        median, lower, upper = (self.quantile(row, shared, each) for each in levels)
        if np.ndim(median):
            raise ConfigError("a forecast is of one number, and this key has several")
        return np.full(len(times), median), np.full(len(times), lower), np.full(len(times), upper)

    def panels(self, picture: "Picture") -> Iterator[Panel]:
        """Yield the drawings of one key."""
        yield picture.next_number()
        yield picture.posterior("The mean", self.settings.value[0], picture.bounds)
        if members := picture.facts.get("members"):
            yield bars("The models that predict it", members)

    def arrange(self, values: Sequence[str]) -> Sequence[str]:
        """Return a value that a query gives in pieces, with a text for each of `inputs`."""
        return values

    def score(self, row: Floats, shared: Floats, observations: Observations) -> dict[str, Column]:
        """Predict each observation as if it were the key's next event."""
        arena = Arena(shared.copy())
        arena.write(np.zeros(1, np.int64), Rows.of(row))
        return self.feed(arena, np.zeros(len(observations.times), np.int64), observations, False)

    def cdf(self, row: Floats, shared: Floats, value: Floats) -> float:
        """Return the predictive probability of a value no greater than this one."""
        return math.nan

    def quantile(self, row: Floats, shared: Floats, probability: float) -> float | list[float]:
        """Return a quantile of the predictive distribution."""
        raise ConfigError(f"a {self.name} model has no quantiles")

    def given(
        self,
        row: Floats,
        shared: Floats,
        target: str,
        evidence: Mapping[str, str],
        level: float = 0.95,
    ) -> dict[str, Any]:
        """Return the distribution of one field, given the values of others."""
        raise ConfigError(f"a {self.name} model has no fields to condition on")

    def new_row(self) -> Floats:
        """Return the row of a key that has seen nothing."""
        return np.zeros(self.row_length)

    def age(self, rows: Rows, now: float) -> None:
        """Fade copies of rows for the time that their keys have been silent."""
        if self.fading.half_life < math.inf:
            self.loop.age(rows, now, self.fading.half_life)

    def _with_own_scratch(self, call: Any) -> Any:
        """Return the call for another thread: the same inputs and outputs, and new scratch."""
        return call

    def _run(
        self,
        call: Any,
        arena: Arena,
        slots: Ints,
        observations: Observations,
        learn: bool,
        grow_output: Callable[[], None] = lambda: None,
    ) -> Verdicts:
        """Run the family's loop over a batch."""
        it, nothing = observations, np.zeros(0)
        counts, log = np.empty(len(slots), np.int64), Log.blank(len(slots), self.policy.points)
        batch = Pass(
            slots,
            it.times,
            np.full(len(slots), -math.inf) if it.nows is None else it.nows,
            it.numbers.ravel() if it.cumulative else nothing,
            nothing if it.paces is None else it.paces,
            np.zeros(0, np.bool_) if it.paused is None else it.paused,
            nothing if it.spans is None else it.spans,
            nothing if it.measured is None else it.measured,
            *(it.arrived, learn, self.fading, self.policy, counts),
            np.ascontiguousarray(it.numbers) if self.multivariate else np.zeros((0, 0)),
        )
        first, *others = split_by_key(slots, self.threaded and not len(arena.shared))
        shares = [Share(call, first, log)]
        shares += [shares[0].beside(self._with_own_scratch(call), own) for own in others]
        records = run_shares(self.loop, batch, shares, arena, grow_output)
        return Verdicts(counts, log.alerts, log.away, *records)
