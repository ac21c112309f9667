"""Checking JSON's strings, numbers and words (RFC 8259), and finding where each ends."""

import numpy as np

from streamer.codecs.cells import ABSENT, BOOLEAN, NAN, NUMBER
from streamer.codecs.faults import (
    BROKEN_JSON,
    NOT_UTF8,
)
from streamer.codecs.machine import (
    RUN,
    byte_at,
    run_below_or_past_ascii,
    run_equal,
    trailing_zeros,
    word_at,
)
from streamer.codecs.text import (
    BACKSLASH,
    LOWER_CASE,
    LOWER_E,
    LOWER_U,
    MINUS,
    PLUS,
    POINT,
    QUOTE,
    SPACE,
    UNESCAPED,
    ZERO,
    hex_at,
    is_digit,
    peek,
    skip_digits,
    skip_multibyte,
    word,
)
from streamer.columns import Bytes, Ints
from streamer.jit import inline_kernel, kernel

_TRUE, _FALSE, _NULL = map(word, ("true", "false", "null"))
_NAN, _INFINITY = map(word, ("NaN", "Infinity"))
_STOPS_AT_ONCE = 56  # that a word surely holds, wherever in a byte they start


def find_stops(data: Bytes, size: int) -> Bytes:
    """Return a bit for each byte: whether reading a string must stop there and look.

    The end of one string leads to the next, and a word of these is quicker to come by than a block.
    `data` needs `RUN` bytes past `size`.
    """
    words = np.zeros(size // RUN + 2, np.int64)
    _mark_stops(data, words[: -(-size // RUN)])
    return words.view(np.uint8)


@kernel
def _skip_unusual(data: Bytes, at: int, end: int) -> int:
    """Pass an escape or characters past ASCII. Return where they end, or minus a fault."""
    if byte_at(data, at) >= 0x80:
        at = skip_multibyte(data, at, end)
        return at if at >= 0 else -NOT_UTF8
    if byte_at(data, at) == BACKSLASH:
        if UNESCAPED[byte_at(data, at + 1)]:
            return at + 2
        if byte_at(data, at + 1) == LOWER_U and hex_at(data, at + 2) >= 0:
            return at + 6
    return -BROKEN_JSON


@kernel
def _mark_stops(data: Bytes, words: Ints) -> None:
    for run in range(np.uint64(len(words))):
        at = RUN * np.int64(run)
        marks = run_equal(data, at, QUOTE) | run_equal(data, at, BACKSLASH)
        words[run] = marks | run_below_or_past_ascii(data, at, SPACE)


@inline_kernel
def string_end(data: Bytes, stops: Bytes, at: int, end: int) -> tuple[int, bool]:
    """Return the place of the closing quote, or minus a fault; and whether escapes came first."""
    escaped = False
    while at < end:
        found = word_at(stops, at >> 3) >> (at & 7)
        if not found:
            at += _STOPS_AT_ONCE
            continue
        at += trailing_zeros(found)
        if at >= end:
            break
        if byte_at(data, at) == QUOTE:
            return at, escaped
        escaped |= byte_at(data, at) == BACKSLASH
        at = _skip_unusual(data, at, end)
        if at < 0:
            return at, escaped
    return -BROKEN_JSON, escaped


@inline_kernel
def _digits_end(data: Bytes, start: int, end: int) -> int:
    """Return the end of one or more digits, or minus a fault."""
    at = skip_digits(data, start, end)
    return at if at > start else -BROKEN_JSON


@inline_kernel
def bare_end(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """Return the end of a number, true, false or null, or minus a fault; and its kind."""
    start = at
    at += byte_at(data, at) == MINUS
    if is_digit(peek(data, at, end)):
        at = at + 1 if byte_at(data, at) == ZERO else skip_digits(data, at, end)
        if peek(data, at, end) == POINT:
            at = _digits_end(data, at + 1, end)
        if at >= 0 and peek(data, at, end) | LOWER_CASE == LOWER_E:
            sign = peek(data, at + 1, end)
            at = _digits_end(data, at + 1 + ((sign == PLUS) | (sign == MINUS)), end)
        return at, NUMBER
    letters = word_at(data, start)
    is_false = letters & 0xFFFFFFFFFF == _FALSE
    if (letters & 0xFFFFFFFF == _TRUE) | is_false:
        return start + 4 + is_false, BOOLEAN
    if letters & 0xFFFFFFFF == _NULL:
        return start + 4, ABSENT
    if letters & 0xFFFFFF == _NAN:  # not JSON, but Python writes them
        return start + 3, NAN
    return (at + 8, NAN) if word_at(data, at) == _INFINITY else (-BROKEN_JSON, ABSENT)
