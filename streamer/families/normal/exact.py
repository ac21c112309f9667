"""The loop of the exact conjugate update.

What it learns does not depend on a p-value, so the loop leaves the costly part, the Student-t's
density and tail, for `finish` to do several events at a time.
"""

import math
from typing import NamedTuple

import numpy as np

from streamer.columns import Floats, Ints
from streamer.forecast import pooling
from streamer.forecast.loop import SMALLEST_P_VALUE, compile_loop, note_surprise
from streamer.jit import inline_kernel, kernel
from streamer.maths import gaussian, simd
from streamer.state.rows import HEADER, SURPRISE, Heap

# A row: the header, the statistics of gaussian.py, and the key's ticket in the pool.
TICKET = HEADER + gaussian.LENGTH
LENGTH = TICKET + 1


class Call(NamedTuple):
    prior: gaussian.Nig
    pool: Floats  # empty unless the prior is pooled
    values: Floats
    predicted: Floats
    log_prob: Floats
    p_value: Floats
    scales: Floats  # these two are for `finish`
    dofs: Floats


@inline_kernel
def report(call: Call, row: Floats) -> None:
    weight = row[HEADER + gaussian.WEIGHT]
    if len(call.pool) and weight > 1:
        mean, scatter = row[HEADER + gaussian.MEAN], row[HEADER + gaussian.SCATTER]
        pooling.report(call.pool, row, TICKET, weight, mean, scatter)


@inline_kernel
def room(call: Call, i: int, row: Floats) -> int:
    return LENGTH


@inline_kernel
def fade(row: Floats, keep: float) -> None:
    gaussian.fade(row, HEADER, keep)


@inline_kernel
def predict(call: Call, i: int, row: Floats) -> float:
    at = np.uint64(i)
    call.predicted[at], call.scales[at], call.dofs[at] = gaussian.predictive(
        row, HEADER, call.prior
    )
    if not call.scales[at] > 0:
        call.p_value[at] = gaussian.score(row, HEADER, call.prior, call.values[at])[2]
    return math.nan


@inline_kernel
def learn(call: Call, i: int, row: Floats) -> None:
    gaussian.learn(row, HEADER, call.values[i])
    report(call, row)


LOOP = compile_loop(room, fade, predict, learn)


@kernel
def finish(call: Call, heap: Heap, slots: Ints, counts: Ints, learned: bool) -> None:
    """Write the batch's log densities and p-values, and its surprises into the rows."""
    _, _, values, centres, log_probs, p_values, scales, dofs = call
    for i in range(len(values)):
        log_prob, p_value = simd.student_score(values[i] - centres[i], scales[i], dofs[i])
        log_probs[i] = log_prob if scales[i] > 0 else math.nan
        p_values[i] = p_value if scales[i] > 0 else p_values[i]
    for i in range(len(values)):
        if p_values[i] == simd.FAR:
            log_probs[i], p_values[i] = gaussian.density_and_tail(
                values[i] - centres[i], scales[i], dofs[i]
            )
    if not learned:
        return
    surprises = scales
    for i in range(len(values)):
        surprises[i] = -simd.log(max(p_values[i], SMALLEST_P_VALUE))
    for i in range(len(values)):
        start = heap.spans[np.uint64(slots[i]), 0]
        if counts[i] == 0:  # the key may have expired in this batch
            heap.data[start + SURPRISE] = 0.0
        if not math.isnan(p_values[i]):
            note_surprise(heap.data, start, surprises[i])
