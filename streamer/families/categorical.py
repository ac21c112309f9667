"""A label per event, under a Dirichlet process: labels need not be known in advance.

A listed label has probability weight / total. The prior's strength, and the weight of labels that
have left the list, is the probability of any other.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from msgspec import Meta, field

from streamer.columns import Bools, Column, Floats, Ints, Texts
from streamer.forecast.inputs import Label, Observations, overlong_labels
from streamer.forecast.loop import compile_loop
from streamer.forecast.settings import Positive, Section, Settings
from streamer.forecast.sheet import (
    SHEET_FULL,
    Sheet,
    SheetFamily,
    choose_entry,
    has_space,
    write_entry,
)
from streamer.jit import inline_kernel, kernel
from streamer.maths.dirichlet import Shares, summarise
from streamer.state.labels import (
    ABSENT,
    COUNT,
    ENTRIES,
    FLOATS,
    Entries,
    LabelLimit,
    entry_floats,
    find_label,
    insert_label,
    list_end,
    longest_entry,
    next_entry,
    remove_label,
)
from streamer.state.nested import Groups, Nested, to_python
from streamer.state.rows import HEADER, Arena, Rows

TOTAL = HEADER  # the weight of all events
UNLISTED = HEADER + 1  # the part of it whose labels have left the list
LABELS = HEADER + 2  # a list of labels, heaviest first
ROW_LENGTH = LABELS + ENTRIES

# An entry's numbers.
WEIGHT = 1
CREDIT = 2  # the standing of the label that it displaced, which shields it from eviction
WIDTH = 2

_FORGOTTEN = 2.0**-10  # a label this light leaves the list


class Prior(Section, frozen=True, kw_only=True):
    strength: Positive = 1.0


class CategoricalSettings(Settings, frozen=True, kw_only=True):
    tunable: ClassVar[frozenset[str]] = Settings.tunable | {"max_probs"}

    prior: Prior = field(default_factory=Prior)
    max_labels: LabelLimit = 256
    max_probs: Annotated[int, Meta(ge=1)] = 20


class Call(NamedTuple):
    labels: Texts
    strength: float
    max_labels: int
    max_probs: int
    found: Ints  # the event's rank in its key's list, and its entry
    sheet: Sheet
    log_prob: Floats
    p_value: Floats


@inline_kernel
def _room(call: Call, i: int, row: Floats) -> int:
    size = entry_floats(call.labels.ends[i] - call.labels.starts[i], WIDTH)
    if len(row) < ROW_LENGTH:
        call.found[0] = ABSENT
        return ROW_LENGTH + size
    shown = min(int(row[LABELS + COUNT]), call.max_probs)
    if not has_space(call.sheet, shown, int(row[LABELS + FLOATS])):
        return SHEET_FULL
    call.found[0], call.found[1] = find_label(row, LABELS, WIDTH, call.labels, i)
    return list_end(row, LABELS) + (size if call.found[0] == ABSENT else 0)


@kernel
def _fade(row: Floats, keep: float) -> None:
    row[TOTAL] *= keep
    row[UNLISTED] *= keep
    entry = LABELS + ENTRIES
    for _ in range(int(row[LABELS + COUNT])):
        row[entry + WEIGHT] *= keep
        row[entry + CREDIT] *= keep
        if row[entry + WEIGHT] < _FORGOTTEN:
            row[UNLISTED] += row[entry + WEIGHT]
            remove_label(row, LABELS, WIDTH, entry)
        else:
            entry = next_entry(row, entry, WIDTH)


@inline_kernel
def _weight_up_to(row: Floats, weight: float, total: float, other: float) -> float:
    """Return the weight of all labels that are no heavier than a listed one."""
    entry, rest = LABELS + ENTRIES, total
    while row[entry + WEIGHT] > weight:
        rest -= row[entry + WEIGHT]
        entry = next_entry(row, entry, WIDTH)
    if rest < total / 1000:  # the subtraction has lost digits, so add the tail up
        rest = other
        while entry < list_end(row, LABELS):
            rest += row[entry + WEIGHT]
            entry = next_entry(row, entry, WIDTH)
    return rest


@inline_kernel
def _predict(call: Call, i: int, row: Floats) -> float:
    count = int(row[LABELS + COUNT])
    if call.found[0] >= count:  # it has faded out since `room` found it
        call.found[0] = ABSENT
    weight = 0.0 if call.found[0] == ABSENT else row[call.found[1] + WEIGHT]
    total = row[TOTAL] + call.strength
    other = row[UNLISTED] + call.strength

    entry = LABELS + ENTRIES
    for rank in range(min(count, call.max_probs)):
        place = write_entry(call.sheet, i, row, entry, WIDTH, row[entry + WEIGHT] / total)
        if rank == 0:
            choose_entry(call.sheet, i, place)
        entry = next_entry(row, entry, WIDTH)

    no_likelier = other if weight == 0 else _weight_up_to(row, weight, total, other)
    p_value: float = min(no_likelier / total, 1.0)
    call.log_prob[i] = min(math.log((weight if weight > 0 else other) / total), 0.0)
    call.p_value[i] = p_value
    return p_value


@kernel
def _evict(row: Floats) -> float:
    """Drop the label of least standing and return that standing, as Space-Saving does."""
    entry = weakest = LABELS + ENTRIES
    least = math.inf
    for _ in range(int(row[LABELS + COUNT])):
        standing = row[entry + WEIGHT] + row[entry + CREDIT]
        if standing <= least:
            weakest, least = entry, standing
        entry = next_entry(row, entry, WIDTH)
    row[UNLISTED] += row[weakest + WEIGHT]
    remove_label(row, LABELS, WIDTH, weakest)
    return least


@inline_kernel
def _learn(call: Call, i: int, row: Floats) -> None:
    rank, entry = call.found[0], call.found[1]
    listed = 0 <= rank < row[LABELS + COUNT]
    weight, credit = 1.0, 0.0
    if listed:
        weight, credit = row[entry + WEIGHT] + 1, row[entry + CREDIT]
    elif row[LABELS + COUNT] >= call.max_labels:
        credit = _evict(row)

    place, end = LABELS + ENTRIES, entry if listed else list_end(row, LABELS)
    while place < end and row[place + WEIGHT] >= weight:
        place = next_entry(row, place, WIDTH)
    if not listed or place != entry:
        if listed:
            remove_label(row, LABELS, WIDTH, entry)
        insert_label(row, LABELS, WIDTH, place, list_end(row, LABELS), call.labels, i)
    row[place + WEIGHT], row[place + CREDIT] = weight, credit
    row[TOTAL] += 1


class Categorical(SheetFamily[CategoricalSettings]):
    name = "categorical"
    settings_type = CategoricalSettings
    loop = compile_loop(_room, _fade, _predict, _learn)
    row_length = ROW_LENGTH

    def __init__(self, settings: CategoricalSettings) -> None:
        super().__init__(settings)
        if settings.alert_on != "both":
            raise ValueError("labels are neither high nor low; remove `alert_on`")
        self.inputs = [Label(settings.single_value)]
        self._strength = float(settings.prior.strength)

    def screen(self, observations: Observations) -> Iterator[tuple[Bools, str]]:
        return overlong_labels(observations)

    def longest_row(self, observations: Observations, length: int, events: Ints) -> Floats | int:
        added: Floats = np.minimum(events, self.settings.max_labels, dtype=float)
        return max(length, ROW_LENGTH) + added * longest_entry(observations.labels[0], WIDTH)

    def prediction_size(self, observations: Observations, length: int) -> int:
        shown = min(self.settings.max_probs, self.settings.max_labels)
        probs = Sheet.size_of(shown, observations.labels[0], length)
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
            Sheet.blank(events, min(settings.max_probs, 20), np.empty(0)),
            np.empty(events),
            np.empty(events),
        )
        counts = self._run(call, arena, slots, observations.times, learn)
        predicted, probs = call.sheet.columns()
        return {
            "value": call.labels,
            "n": counts,
            "predicted": predicted,
            "probs": probs,
            "log_prob": call.log_prob,
            "p_value": call.p_value,
            "alert": call.p_value < settings.alert_below,
        }

    def parameters(self, rows: Rows, shared: Floats) -> Mapping[str, Floats | Nested]:
        return {
            "counts": _weights(rows),
            "other": rows.field(UNLISTED) + self._strength,
        }

    def beliefs(self, rows: Rows, shared: Floats) -> Shares:
        """The share of the key's commonest label."""
        listed = rows.field(LABELS + COUNT) > 0
        heaviest = np.zeros(rows.size)
        heaviest[listed] = rows.data[rows.starts[listed] + LABELS + ENTRIES + WEIGHT]
        return Shares.of(heaviest, rows.field(TOTAL) + self._strength)

    def describe(self, row: Floats, shared: Floats, level: float) -> dict[str, Any]:
        [weights] = to_python(_weights(Rows.of(row)))
        other = float(row[UNLISTED]) + self._strength
        counts = np.array([*weights.values(), row[UNLISTED]])
        alphas = np.array([*weights.values(), other])
        return {
            "posterior": {"counts": weights, "other": other},
            **summarise(list(weights), counts, alphas, level),
            "prob_other": other / float(alphas.sum()),
        }


def _weights(rows: Rows) -> Groups:
    labels, places, bounds = Entries.read(rows.data, rows.starts + LABELS, WIDTH)
    return Groups(rows.data[places + WEIGHT], bounds, labels)
