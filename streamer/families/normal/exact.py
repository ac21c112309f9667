"""The loop of the exact conjugate update."""

from typing import NamedTuple

from streamer.columns import Bools, Floats
from streamer.families import gaussian, pooling
from streamer.families.loop import compile_loop
from streamer.families.numeric import on_side
from streamer.families.rows import HEADER
from streamer.jit import inline_kernel

# A row: the header, the statistics of gaussian.py, and the key's ticket in the pool.
TICKET = HEADER + gaussian.LENGTH
LENGTH = TICKET + 1


class Call(NamedTuple):
    prior: gaussian.Nig
    pool: Floats  # empty unless the prior is pooled
    alert_below: float
    side: float
    values: Floats
    predicted: Floats
    log_prob: Floats
    p_value: Floats
    alert: Bools


@inline_kernel
def write(call: Call, i: int, centre: float, log_prob: float, p_value: float) -> float:
    call.predicted[i], call.log_prob[i], call.p_value[i] = centre, log_prob, p_value
    call.alert[i] = p_value < call.alert_below and on_side(call.side, call.values[i] - centre)
    return p_value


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
    centre, log_prob, p_value = gaussian.score(row, HEADER, call.prior, call.values[i])
    return write(call, i, centre, log_prob, p_value)


@inline_kernel
def learn(call: Call, i: int, row: Floats) -> None:
    gaussian.learn(row, HEADER, call.values[i])
    report(call, row)


LOOP = compile_loop(room, fade, predict, learn)
