"""Numbers as people type them: with thousands set apart, or in typographic characters."""

import math

from streamer.codecs.machine import byte_at, put_byte, word_at
from streamer.codecs.text import (
    COMMA,
    MINUS,
    PLUS,
    POINT,
    SPACE,
    ZERO,
    is_digit,
    peek,
    trimmed,
    word,
)
from streamer.codecs.values.decimals import MAX_LENGTH, parse_number
from streamer.columns import Bytes
from streamer.jit import inline_kernel, kernel

_APOSTROPHE = ord("'")
_MINUS_SIGN, _NO_BREAK, _NARROW, _CURLY = map(word, "\u2212\xa0\u202f\u2019")
_FULL_WIDTH_LEAD = word("\uff00") & 0xFFFF


@inline_kernel
def _as_ascii(data: Bytes, at: int) -> tuple[int, int]:
    """Return the ASCII that a character stands for, or its first byte; and where the next is."""
    letters = word_at(data, at) & 0xFFFFFF
    if letters & 0xFFFF == _NO_BREAK:
        return SPACE, at + 2
    if letters == _MINUS_SIGN:
        return MINUS, at + 3
    if (letters == _NARROW) | (letters == _CURLY):
        return SPACE if letters == _NARROW else _APOSTROPHE, at + 3
    if letters & 0xFEFF == _FULL_WIDTH_LEAD:  # U+FF00 to U+FF7F
        return SPACE + (letters >> 2 & 0x40 | letters >> 16 & 0x3F), at + 3
    return letters & 0xFF, at + 1


@kernel
def parse_grouped(data: Bytes, start: int, end: int, point: int, scratch: Bytes) -> float:
    """As `parse_number`. Groups are of three digits, after the other mark, a space or a '."""
    length = 0
    while start < end and length < MAX_LENGTH:
        byte, start = _as_ascii(data, start)
        put_byte(scratch, length, byte)
        length += 1
    if start != end:
        return math.nan
    start, end = trimmed(scratch, 0, length)

    first = start + ((byte_at(scratch, start) == MINUS) | (byte_at(scratch, start) == PLUS))
    kept, run, grouped = first, 0, False
    for at in range(first, end + 1):
        byte = peek(scratch, at, end)
        if not is_digit(byte):
            divides = (byte == POINT + COMMA - point) | (byte == SPACE) | (byte == _APOSTROPHE)
            if grouped and run != 3:
                return math.nan
            if not divides:
                for rest in range(at, end):
                    put_byte(scratch, kept + rest - at, byte_at(scratch, rest))
                return parse_number(scratch, start, kept + end - at, point, scratch)
            if not 1 <= run <= 3 or byte_at(scratch, first) == ZERO:
                return math.nan
            run, grouped = 0, True
        else:
            put_byte(scratch, kept, byte)
            kept, run = kept + 1, run + 1
    return math.nan
