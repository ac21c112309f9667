"""Writing numbers. Each kernel returns where its text ends, and may spill `SLACK` past it."""

import numpy as np
import orjson

from streamer.codecs.machine import (
    BLOCK,
    SLACK,
    bytes_equal,
    copy_block,
    put_byte,
    put_word,
    trailing_zeros,
)
from streamer.codecs.text import CLOSE_ARRAY, COMMA, MINUS, word
from streamer.columns import Bytes, Floats, Ints
from streamer.jit import inline_kernel, kernel

MAX_NUMBER = 25  # bytes

_ZEROS = word("00000000")
_SPARE_NULLS = np.full(SLACK // len("null"), np.nan)


def print_floats(*columns: Floats) -> tuple[Bytes, Ints]:
    """Return text from which `next_float` copies each in turn, and where each column starts in it.

    The first starts at 0. What is not finite is null.
    """
    arrays = [np.ascontiguousarray(it, np.float64).ravel() for it in (*columns, _SPARE_NULLS)]
    text, starts = orjson.dumps(arrays, option=orjson.OPT_SERIALIZE_NUMPY), [len("[")]
    for _ in columns:
        starts.append(text.index(b"[", starts[-1]) + 1)
    return np.frombuffer(text, np.uint8)[2:], np.array(starts[1:], np.int64) - 2


@inline_kernel
def _ends_of_floats(printed: Bytes, at: int) -> int:
    ends: int = bytes_equal(printed, at, COMMA) | bytes_equal(printed, at, CLOSE_ARRAY)
    return ends


@inline_kernel
def next_float(printed: Bytes, start: int, out: Bytes, at: int) -> tuple[int, int]:
    """Also return where the float after this one starts."""
    copy_block(printed, start, out, at)
    copy_block(printed, start + BLOCK, out, at + BLOCK)
    ends = _ends_of_floats(printed, start) | _ends_of_floats(printed, start + BLOCK) << BLOCK
    length: int = trailing_zeros(ends)
    return at + length, start + length + 1


@inline_kernel
def _quotient(number: int, divisor: int) -> int:
    return int(np.int64(np.uint64(number) // np.uint64(divisor)))


@inline_kernel
def _eight_digits(number: int) -> int:
    """Return the digits of a number below 10**8, one in each byte, halving all lanes at once."""
    high = _quotient(number, 10000)
    fours = high | (number - high * 10000) << 32
    high = (fours * 10486 >> 20) & 0x7F0000007F
    twos = high | (fours - high * 100) << 16
    high = (twos * 103 >> 10) & 0x000F000F000F000F
    return high | (twos - high * 10) << 8


@inline_kernel
def _write_small(number: int, out: Bytes, at: int) -> int:
    digits = _eight_digits(number)
    padding: int = trailing_zeros(digits | 1 << 56) >> 3
    put_word(out, at, (digits | _ZEROS) >> 8 * padding)
    return at + 8 - padding


@kernel
def _write_large(number: int, out: Bytes, at: int) -> int:
    put_byte(out, at, MINUS)
    at += number < 0
    rest = np.uint64(~number) + np.uint64(1) if number < 0 else np.uint64(number)
    unit, started = np.uint64(10**16), False
    while unit:
        group = int(np.int64(rest // unit))
        rest, unit = rest % unit, unit // np.uint64(10**8)
        if started:
            put_word(out, at, _eight_digits(group) | _ZEROS)
            at += 8
        elif group:
            at, started = _write_small(group, out, at), True
    return at


@inline_kernel
def write_integer(number: int, out: Bytes, at: int) -> int:
    return _write_small(number, out, at) if 0 <= number < 10**8 else _write_large(number, out, at)
