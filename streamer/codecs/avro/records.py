"""Running a schema's program over binary records, to write each as a line of JSON."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamer.codecs.avro import program as do
from streamer.codecs.avro.program import Program
from streamer.codecs.avro.values import (
    write_bytes,
    write_decimal,
    write_invalid,
    write_time,
    write_uuid,
)
from streamer.codecs.cells import compact, with_room
from streamer.codecs.digits import MAX_NUMBER, next_float, print_floats, write_integer
from streamer.codecs.faults import MAX_RECORD
from streamer.codecs.machine import SLACK, byte_at, put_byte, put_word, word_at
from streamer.codecs.text import COMMA, MAX_ESCAPE, NEWLINE, append, word, write_string
from streamer.columns import Bools, Bytes, Floats, Ints, Texts
from streamer.jit import inline_kernel, kernel

_TRUE, _FALSE = map(word, ("true", "false"))
_NAN, _INFINITY, _MINUS_INFINITY = map(word, ('"nan"', '"inf"', '"-inf"'))
DEEPEST = 1 << 16
MOST_GROWTH = 1 << 12  # of a record that is too long: nulls take no bytes, however many they are
BROKEN = -1


class _Draft(NamedTuple):
    """Text without its floats, which are printed all at once and then put in."""

    text: Bytes
    floats: Floats
    places: Ints  # of the floats in the text
    stack: Ints


class Spans(NamedTuple):
    """Stretches of data that hold just so many records. Reading uses the starts and counts up."""

    data: Bytes
    starts: Ints
    ends: Ints
    counts: Ints
    broken: Bools

    @staticmethod
    def of(stretches: Texts, counts: Ints) -> "Spans":
        data, starts, ends = compact(stretches)
        return Spans(with_room(data), starts.copy(), ends, counts, np.zeros(len(counts), np.bool_))

    @staticmethod
    def each(records: Texts) -> "Spans":
        return Spans.of(records, np.ones(records.size, np.int64))


def as_json(program: Program, records: Texts) -> Texts:
    """One that is broken gives an empty text."""
    lines = as_lines(program, Spans.each(records), MAX_RECORD, skip_broken=True)
    data = np.concatenate([np.zeros(0, np.uint8), *lines])
    ends = np.flatnonzero(data == NEWLINE)
    return Texts(data, np.append(0, ends + 1)[:-1], ends)


def as_lines(program: Program, spans: Spans, size: int, skip_broken: bool) -> Iterator[Bytes]:
    """Yield JSON Lines, about `size` bytes at a time, and mark the spans that are broken.

    A broken span ends the reading, or with `skip_broken`, gives an empty line. A record that is too
    long is cut somewhere past the limit, so it is rejected like any other.
    """
    longest_step = MAX_ESCAPE * (MAX_RECORD + 1) + len(program.texts) + SLACK
    most_floats = (spans.ends - spans.starts).sum() // 4
    draft = _Draft(
        np.empty(size + 2 * (MAX_RECORD + longest_step) + SLACK, np.uint8),
        np.empty(most_floats),
        np.empty(most_floats, np.int64),
        np.empty(DEEPEST, np.int64),
    )
    span = 0
    while span < len(spans.counts):
        span, length, floats = _write_records(program, spans, span, size, skip_broken, draft)
        lines = np.empty(length + MAX_NUMBER * floats + SLACK, np.uint8)
        printed, _ = print_floats(draft.floats[:floats])
        yield lines[: _put_floats_in(draft.text, length, draft.places[:floats], printed, lines)]


@inline_kernel
def read_integer(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """Return a zigzag varint and where it ends, which is past `end` if it is broken."""
    bits, shift = np.uint64(0), 0
    while at < end and shift < 64:
        byte = byte_at(data, at)
        bits |= np.uint64(byte & 0x7F) << np.uint64(shift)
        at, shift = at + 1, shift + 7
        if byte < 0x80:
            return int(np.int64(bits >> np.uint64(1)) ^ -np.int64(bits & np.uint64(1))), at
    return 0, end + 1


@inline_kernel
def items_left(left: int, data: Bytes, at: int, end: int) -> tuple[int, int]:
    """If an array's or a map's block has none, read the next one's count. Return where it ends."""
    if left == 0:
        left, at = read_integer(data, at, end)
        if left < 0:  # then the block's size in bytes follows
            left, at = -left, read_integer(data, at, end)[1]
    return left, at


@inline_kernel
def _read_float(action: int, data: Bytes, start: int, size: int) -> float:
    bits = word_at(data, start)
    if action == do.DURATION:  # months, days and milliseconds
        days = 30.0 * (bits & 0xFFFFFFFF) + (bits >> 32 & 0xFFFFFFFF)
        seconds: float = days * 86_400 + (word_at(data, start + 8) & 0xFFFFFFFF) / 1000
        return seconds
    if size == 4:
        return float(np.float64(np.int32(bits).view(np.float32)))
    return float(np.int64(bits).view(np.float64))


@kernel
def _write_big_decimal(data: Bytes, start: int, end: int, out: Bytes, at: int) -> int:
    """The bytes hold a decimal's bytes and then its scale, each as Avro writes them."""
    size, start = read_integer(data, start, end)
    if not 0 < size < end - start:
        return write_invalid(out, at)
    scale, read = read_integer(data, start + size, end)
    if read != end:
        return write_invalid(out, at)
    return write_decimal(data, start, start + size, scale, out, at)


@inline_kernel
def _write_record(
    program: Program, data: Bytes, start: int, end: int, draft: _Draft, at: int, floats: int
) -> tuple[int, int, int]:
    """Return where the record ends or BROKEN, where its text ends, and the count of floats."""
    steps, texts, following = program
    out, values, places, stack = draft
    read, depth, limit = start, 0, at + MAX_RECORD
    cut = cut_floats = dropped = 0
    while read <= end:
        if at > limit:  # read on to find where it ends, and write over the same room
            if not cut:
                cut, cut_floats = at, floats
            dropped += at - cut
            at, floats, limit = cut, cut_floats, cut + MAX_RECORD
            if dropped > MOST_GROWTH * (read - start):
                break
        step = np.uint64(following)
        action, argument, following = steps[step, 2], steps[step, 3], following + 1
        at = append(texts, steps[step, 0], steps[step, 1], out, at)

        if action >= do.BOOLEAN:
            size = argument
            if size == do.VARIABLE:
                size, read = read_integer(data, read, end)
            if not 0 <= size <= end - read:
                break
            first, last, read = read, read + min(size, MAX_RECORD + 1), read + size
            if action == do.STRING:
                at = write_string(data, first, last, out, at)
            elif action == do.BOOLEAN:
                if byte_at(data, first) > 1:
                    break
                put_word(out, at, _TRUE if byte_at(data, first) else _FALSE)
                at += 5 - byte_at(data, first)
            elif action <= do.DURATION:
                value = _read_float(action, data, first, size)
                if math.isfinite(value):
                    values[np.uint64(floats)], places[np.uint64(floats)] = value, at
                    floats += 1
                else:  # as text, to be rejected, where null would be skipped
                    name = _INFINITY if value > 0 else _MINUS_INFINITY if value < 0 else _NAN
                    put_word(out, at, name)
                    at += 5 + (value < 0)
            elif action == do.BYTES:
                at = write_bytes(data, first, last, out, at)
            elif action == do.UUID:
                at = write_uuid(data, first, out, at)
            elif action == do.DECIMAL:
                at = write_decimal(data, first, read, steps[step, 4], out, at)
            else:
                at = _write_big_decimal(data, first, read, out, at)
        elif action >= do.INTEGER:
            number, read = read_integer(data, read, end)
            if action == do.INTEGER:
                at = write_integer(number, out, at)
            else:
                at = write_time(action, number, argument, out, at)
        elif action == do.JUMP:
            following = argument
        elif action == do.PUSH:
            if depth == len(stack):
                break
            stack[depth], depth = argument, depth + 1
        elif action == do.RETURN:
            if depth == 0:
                return (read, cut, cut_floats) if cut else (read, at, floats)
            following, depth = stack[depth - 1], depth - 1
        elif action == do.BRANCH:
            number, read = read_integer(data, read, end)
            if not 0 <= number < argument:
                break
            following += number
        else:
            left, read = items_left(stack[depth - 1], data, read, end)
            stack[depth - 1] = left - 1
            if left == 0:
                at -= byte_at(out, at - 1) == COMMA
                following, depth = argument, depth - 1
    return BROKEN, at, floats


@kernel
def _write_records(
    program: Program, spans: Spans, span: int, size: int, skip_broken: bool, draft: _Draft
) -> tuple[int, int, int]:
    """Return the span at which to go on, the length of the text, and the count of floats."""
    data, starts, ends, counts, broken = spans
    at = floats = 0
    while span < len(counts) and at + MAX_NUMBER * floats < size:
        read, end, left, before = starts[span], ends[span], counts[span], (at, floats)
        while left and read != BROKEN and at + MAX_NUMBER * floats < size:
            read, at, floats = _write_record(program, data, read, end, draft, at, floats)
            put_byte(draft.text, at, NEWLINE)
            at, left = at + 1, left - 1
        starts[span], counts[span] = read, left
        if read == BROKEN or (left == 0 and read != end):
            broken[span], left = True, 0
            at, floats = before
            if not skip_broken:
                return len(counts), at, floats
            put_byte(draft.text, at, NEWLINE)
            at += 1
        span += left == 0
    return span, at, floats


@kernel
def _put_floats_in(text: Bytes, length: int, places: Ints, printed: Bytes, out: Bytes) -> int:
    at = done = float_at = 0
    for place in places:
        at, float_at = next_float(printed, float_at, out, append(text, done, place, out, at))
        done = place
    return append(text, done, length, out, at)
