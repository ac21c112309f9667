"""A label per event, under a Dirichlet process: labels need not be known in advance.

A listed label has probability weight / total. The prior's strength, and the weight of labels that
have left the list, is the probability of any other.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from msgspec import Meta, field

from streamer.columns import Bools, Column, Floats, Ints, Texts
from streamer.detect.evidence import Evidence, improbable
from streamer.forecast.family import Family
from streamer.forecast.inputs import Label, Observations, overlong_labels, refuse_sizes
from streamer.forecast.loop import OUTPUT_FULL, compile_loop
from streamer.forecast.panels import Panel
from streamer.forecast.picture import Picture
from streamer.forecast.probs import (
    ProbsBuffer,
    choose_entry,
    has_space,
    write_entry,
)
from streamer.forecast.settings import Positive, Section, Settings
from streamer.jit import inline_kernel, kernel
from streamer.maths.belief import stats
from streamer.maths.dirichlet import Shares, summarise
from streamer.state.labels import (
    ABSENT,
    Entries,
    LabelLimit,
    LabelList,
    entry_floats,
    find_label,
    insert_label,
    list_end,
    longest_entry,
    next_entry,
    remove_label,
)
from streamer.state.layout import Float, Layout, Part, length_of
from streamer.state.nested import Groups, Nested, to_python
from streamer.state.rows import Arena, Header, Rows


class Row(Header):
    """It goes on with the entries of its list."""

    total = Float()  # the weight of all events
    unlisted = Float()  # the part of it whose labels have left the list
    labels = Part(LabelList)  # heaviest first


class Entry(Layout):
    """It goes on with its label's text."""

    text_length = Float()
    weight = Float()
    credit = Float()  # the standing of the label that it displaced, which shields it from eviction


LABELS, ROW_LENGTH, WIDTH = Row.labels, length_of(Row), length_of(Entry) - 1

_FORGOTTEN = 2.0**-10  # a label this light leaves the list


class Prior(Section, frozen=True, kw_only=True):
    """The Dirichlet process's concentration: the weight of labels not yet seen."""

    strength: Positive = 1.0


class CategoricalSettings(Settings, frozen=True, kw_only=True):
    """The prior, and how many labels a key keeps and shows."""

    tunable: ClassVar[frozenset[str]] = Settings.tunable | {"max_probs"}

    prior: Prior = field(default_factory=Prior)
    max_labels: LabelLimit = 256
    max_probs: Annotated[int, Meta(ge=1)] = 20


class Call(NamedTuple):
    """One batch, as this family's kernels see it: settings, inputs, outputs and scratch."""

    labels: Texts
    strength: float
    max_labels: int
    max_probs: int
    found: Ints  # the event's rank in its key's list, and its entry
    buffer: ProbsBuffer
    log_prob: Floats
    p_value: Floats


@inline_kernel
def _room(call: Call, i: int, row: Floats) -> int:
    size = entry_floats(call.labels.ends[i] - call.labels.starts[i], WIDTH)
    if len(row) < ROW_LENGTH:
        call.found[0] = ABSENT
        return ROW_LENGTH + size
    shown = min(int(Row(row).labels.count), call.max_probs)
    if not has_space(call.buffer, shown, int(Row(row).labels.floats)):
        return OUTPUT_FULL
    call.found[0], call.found[1] = find_label(row, LABELS, WIDTH, call.labels, i)
    return list_end(row, LABELS) + (size if call.found[0] == ABSENT else 0)


@kernel
def _fade(row: Floats, keep: float) -> None:
    Row(row).total *= keep
    Row(row).unlisted *= keep
    entry = ROW_LENGTH
    for _ in range(int(Row(row).labels.count)):
        Entry(row, entry).weight *= keep
        Entry(row, entry).credit *= keep
        if Entry(row, entry).weight < _FORGOTTEN:
            Row(row).unlisted += Entry(row, entry).weight
            remove_label(row, LABELS, WIDTH, entry)
        else:
            entry = next_entry(row, entry, WIDTH)


@inline_kernel
def _weight_up_to(row: Floats, weight: float, total: float, other: float) -> float:
    """Return the weight of all labels that are no heavier than a listed one."""
    entry, rest = ROW_LENGTH, total
    while Entry(row, entry).weight > weight:
        rest -= Entry(row, entry).weight
        entry = next_entry(row, entry, WIDTH)
    if rest < total / 1000:  # the subtraction has lost digits, so add the tail up
        rest = other
        while entry < list_end(row, LABELS):
            rest += Entry(row, entry).weight
            entry = next_entry(row, entry, WIDTH)
    return rest


@inline_kernel
def _predict(call: Call, i: int, row: Floats) -> Evidence:
    count = int(Row(row).labels.count)
    if call.found[0] >= count:  # it has faded out since `room` found it
        call.found[0] = ABSENT
    weight = 0.0 if call.found[0] == ABSENT else Entry(row, call.found[1]).weight
    total = Row(row).total + call.strength
    other = Row(row).unlisted + call.strength

    entry = ROW_LENGTH
    for rank in range(min(count, call.max_probs)):
        place = write_entry(call.buffer, i, row, entry, WIDTH, Entry(row, entry).weight / total)
        if rank == 0:
            choose_entry(call.buffer, i, place)
        entry = next_entry(row, entry, WIDTH)

    no_likelier = other if weight == 0 else _weight_up_to(row, weight, total, other)
    p_value: float = min(no_likelier / total, 1.0)
    call.log_prob[i] = min(math.log((weight if weight > 0 else other) / total), 0.0)
    call.p_value[i] = p_value
    return improbable(p_value, math.nan, math.nan)


@kernel
def _evict(row: Floats) -> float:
    """Drop the label of least standing and return that standing, as Space-Saving does."""
    entry = weakest = ROW_LENGTH
    least = math.inf
    for _ in range(int(Row(row).labels.count)):
        standing = Entry(row, entry).weight + Entry(row, entry).credit
        if standing <= least:
            weakest, least = entry, standing
        entry = next_entry(row, entry, WIDTH)
    Row(row).unlisted += Entry(row, weakest).weight
    remove_label(row, LABELS, WIDTH, weakest)
    return least


@inline_kernel
def _learn(call: Call, i: int, row: Floats) -> None:
    rank, entry = call.found[0], call.found[1]
    listed = 0 <= rank < Row(row).labels.count
    weight, credit = 1.0, 0.0
    if listed:
        weight, credit = Entry(row, entry).weight + 1, Entry(row, entry).credit
    elif Row(row).labels.count >= call.max_labels:
        credit = _evict(row)

    place, end = ROW_LENGTH, entry if listed else list_end(row, LABELS)
    while place < end and Entry(row, place).weight >= weight:
        place = next_entry(row, place, WIDTH)
    if not listed or place != entry:
        if listed:
            remove_label(row, LABELS, WIDTH, entry)
        insert_label(row, LABELS, WIDTH, place, list_end(row, LABELS), call.labels, i)
    Entry(row, place).weight, Entry(row, place).credit = weight, credit
    Row(row).total += 1


class Categorical(Family[CategoricalSettings]):
    """Which label comes next: a Chinese restaurant process, with Space-Saving to bound its list."""

    name = "categorical"
    layouts = (Row, Entry)
    settings_type = CategoricalSettings
    loop = compile_loop(_room, _fade, _predict, _learn)
    row_length = ROW_LENGTH

    def __init__(self, settings: CategoricalSettings) -> None:
        super().__init__(settings)
        refuse_sizes(settings)
        self.inputs = [Label(settings.single_value)]
        self._strength = float(settings.prior.strength)

    def screen(self, observations: Observations) -> Iterator[tuple[Bools, str]]:
        return overlong_labels(observations)

    def longest_row(self, observations: Observations, length: int, events: Ints) -> Floats | int:
        added: Floats = np.minimum(events, self.settings.max_labels, dtype=float)
        return max(length, ROW_LENGTH) + added * longest_entry(observations.labels[0], WIDTH)

    def prediction_size(self, observations: Observations, length: int) -> int:
        shown = min(self.settings.max_probs, self.settings.max_labels)
        probs = ProbsBuffer.size_of(shown, observations.labels[0], length)
        return super().prediction_size(observations, length) + probs

    def feed(
        self, arena: Arena, slots: Ints, observations: Observations, learn: bool
    ) -> dict[str, Column]:
        settings, events = self.settings, len(slots)
        call = Call(
            observations.labels[0],
            self._strength,
            settings.max_labels,
            settings.max_probs,
            np.empty(2, np.int64),
            ProbsBuffer.blank(events, min(settings.max_probs, 20), np.empty(0)),
            np.empty(events),
            np.empty(events),
        )
        verdicts = self._run(call, arena, slots, observations, learn, call.buffer.grow)
        predicted, probs = call.buffer.columns()
        return {
            "value": call.labels,
            "n": verdicts.n,
            "predicted": predicted,
            "probs": probs,
            "log_prob": call.log_prob,
            "p_value": call.p_value,
            **verdicts.label_columns(call.labels, predicted),
        }

    def parameters(self, rows: Rows, shared: Floats) -> Mapping[str, Floats | Nested]:
        return {
            "counts": _weights(rows),
            "other": rows.field(Row.unlisted) + self._strength,
        }

    def beliefs(self, rows: Rows, shared: Floats) -> Shares:
        """The share of the key's commonest label."""
        listed = rows.field(LABELS + LabelList.count) > 0
        heaviest = np.zeros(rows.size)
        heaviest[listed] = rows.data[rows.starts[listed] + ROW_LENGTH + Entry.weight]
        return Shares.of(heaviest, rows.field(Row.total) + self._strength)

    def describe(self, row: Floats, shared: Floats, level: float) -> dict[str, Any]:
        [weights] = to_python(_weights(Rows.of(row)))
        other = float(Row(row).unlisted) + self._strength
        counts = np.array([*weights.values(), Row(row).unlisted])
        alphas = np.array([*weights.values(), other])
        return {
            "posterior": {"counts": weights, "other": other},
            **summarise(list(weights), counts, alphas, level),
            "prob_other": other / float(alphas.sum()),
        }

    def distribution(self, row: Floats, shared: Floats) -> Any:
        posterior = self.describe(row, shared, 0.95)["posterior"]
        return stats().dirichlet([*posterior["counts"].values(), posterior["other"]])

    def panels(self, picture: Picture) -> Iterator[Panel]:
        yield picture.shares("The next label")

    def arrange(self, values: Sequence[str]) -> Sequence[str]:
        return [",".join(values)]  # a label may hold a comma


def _weights(rows: Rows) -> Groups:
    labels, places, bounds = Entries.read(rows.data, rows.starts + LABELS, WIDTH)
    return Groups(rows.data[places + Entry.weight], bounds, labels)
