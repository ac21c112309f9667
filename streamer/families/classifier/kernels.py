"""One event's way through a classifier: decide, score the label if there is one, and learn."""

import math
from typing import NamedTuple

from streamer.columns import Bools, Floats, Ints, Texts
from streamer.detect.evidence import Evidence, improbable
from streamer.families.classifier.density import Work, classify
from streamer.families.classifier.moments import (
    CLASSES,
    ROW_LENGTH,
    Entry,
    Row,
    add_event,
    class_width,
    fade,
)
from streamer.forecast.loop import OUTPUT_FULL, REFUSED, compile_loop
from streamer.forecast.probs import ProbsBuffer, choose_entry, has_space, write_entry
from streamer.jit import inline_kernel, kernel
from streamer.state.labels import (
    ABSENT,
    entry_floats,
    find_label,
    insert_label,
    list_end,
)

# What `room` leaves in `found`.
_RANK = 0
_ENTRY = 1
_DIMENSIONS = 2


class Losses(NamedTuple):
    """The `loss` table, for choosing the label of least expected loss."""

    names: Texts  # every label that the table mentions; the buffer's text begins with them
    costs: Floats  # actual x chosen
    named: Ints  # scratch: each class's index in `names`, or ABSENT


class Call(NamedTuple):
    """One batch, as this family's kernels see it: settings, inputs, outputs and scratch."""

    features: Floats
    labels: Texts
    teaches: Bools
    fields: int  # how many features there are; 0 if one field holds them, and each key decides
    max_labels: int
    losses: Losses
    work: Work
    found: Ints
    buffer: ProbsBuffer
    expected_loss: Floats
    log_prob: Floats
    p_value: Floats


@inline_kernel
def _array_length(features: Floats) -> int:
    """Return how many features an event has, counting nulls; 0 if it has only those."""
    length, any_present = 0, False
    for x in features:
        length += x != math.inf
        any_present |= math.isfinite(x)
    return length if any_present else 0


@inline_kernel
def _room(call: Call, i: int, row: Floats) -> int:
    dimensions = call.fields or _array_length(call.features[i])
    rank, end, classes = ABSENT, ROW_LENGTH, 0
    if len(row) >= ROW_LENGTH and Row(row).dimensions > 0:
        if dimensions != 0 and dimensions != Row(row).dimensions:
            return REFUSED
        dimensions, classes = int(Row(row).dimensions), int(Row(row).classes.count)
        width = class_width(dimensions)
        if not has_space(call.buffer, classes, int(Row(row).classes.floats) - classes * width):
            return OUTPUT_FULL
        rank, call.found[_ENTRY] = find_label(row, CLASSES, width, call.labels, i)
        end = list_end(row, CLASSES)
    call.found[_RANK], call.found[_DIMENSIONS] = rank, dimensions
    if rank != ABSENT or not call.teaches[i]:
        return end
    if classes >= call.max_labels:
        return REFUSED
    return end + entry_floats(call.labels.ends[i] - call.labels.starts[i], class_width(dimensions))


@kernel
def _least_loss(losses: Losses, probs: Floats, row: Floats) -> tuple[int, int, float]:
    """Return the best choice, as a class or else as one of the table's names, and its loss."""
    classes, width = int(Row(row).classes.count), class_width(int(Row(row).dimensions))
    names = len(losses.costs)
    for c in range(classes):
        losses.named[c] = ABSENT
    for name in range(names):
        rank, _ = find_label(row, CLASSES, width, losses.names, name)
        if rank != ABSENT:
            losses.named[rank] = name

    best_class, best_name, least = ABSENT, ABSENT, math.inf
    for c in range(classes):
        if losses.named[c] == ABSENT and 1 - probs[c] < least:
            best_class, least = c, 1 - probs[c]
    for name in range(names):
        loss = 0.0
        for c in range(classes):
            actual = losses.named[c]
            loss += probs[c] * (1.0 if actual == ABSENT else losses.costs[actual, name])
        if loss < least:
            best_class, best_name, least = ABSENT, name, loss
    return best_class, best_name, least


@inline_kernel
def _predict(call: Call, i: int, row: Floats) -> Evidence:
    classes, width = int(Row(row).classes.count), class_width(int(Row(row).dimensions))
    if classes == 0:
        return improbable(math.nan, math.nan, math.nan)
    work, buffer, losses = call.work, call.buffer, call.losses
    classify(work, row, call.features[i])

    best, name, place = 0, ABSENT, 0
    for c in range(classes):
        place = write_entry(buffer, i, row, work.entries[c], width, work.probs[c])
        if work.probs[c] > work.probs[best]:
            best = c
    if len(losses.costs):
        best, name, call.expected_loss[i] = _least_loss(losses, work.probs, row)
    if name == ABSENT:
        choose_entry(buffer, i, place + 1 - classes + best)
    else:
        buffer.chosen[0, i], buffer.chosen[1, i] = (
            losses.names.starts[name],
            losses.names.ends[name],
        )

    if not call.teaches[i]:
        return improbable(math.nan, math.nan, math.nan)
    rank, p_value = call.found[_RANK], 0.0
    if rank == ABSENT:  # the share that a class with no events would have
        total = 1.0
        for c in range(classes):
            total += Entry(row, work.entries[c]).weight + 1
        p_value, call.log_prob[i] = 1 / total, -math.log(total)
    else:
        for c in range(classes):
            if work.probs[c] <= work.probs[rank]:
                p_value += work.probs[c]
        p_value, call.log_prob[i] = min(p_value, 1.0), work.log_probs[rank]
    call.p_value[i] = p_value
    return improbable(p_value, math.nan, math.nan)


@inline_kernel
def _learn(call: Call, i: int, row: Floats) -> None:
    entry = call.found[_ENTRY]
    if call.found[_RANK] == ABSENT:
        Row(row).dimensions = call.found[_DIMENSIONS]
        entry = list_end(row, CLASSES)
        width = class_width(call.found[_DIMENSIONS])
        insert_label(row, CLASSES, width, entry, entry, call.labels, i)
    add_event(row, entry, call.features[i])


@inline_kernel
def _teaches(call: Call, i: int) -> bool:
    return bool(call.teaches[i])


LOOP = compile_loop(_room, fade, _predict, _learn, _teaches)
