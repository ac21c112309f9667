"""Kernels for spans of UTF-8, and for JSON's way of writing them. Buffers need `SLACK`."""

import numpy as np

from streamer.codecs.machine import (
    BLOCK,
    RUN,
    byte_at,
    bytes_below,
    bytes_differing,
    bytes_equal,
    bytes_past_ascii,
    copy_block,
    put_byte,
    put_word,
    run_equal,
    set_bits,
    trailing_zeros,
    word_at,
)
from streamer.columns import Bytes
from streamer.jit import inline_kernel, kernel

TAB, NEWLINE, RETURN, SPACE, QUOTE, BACKSLASH = b'\t\n\r "\\'
COMMA, COLON, POINT, PLUS, MINUS, ZERO = b",:.+-0"
OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT = b"[]{}"
LOWER_E, LOWER_U = b"eu"
LOWER_CASE = 0x20  # the bit that an ASCII capital lacks
MAX_ESCAPE = 6  # bytes of JSON for one byte of text

_SHORT_ESCAPES = dict(zip(b'"\\/bfnrt', b'"\\/\b\f\n\r\t', strict=True))
UNESCAPED = np.array([_SHORT_ESCAPES.get(byte, 0) for byte in range(256)], np.uint8)
_HEX = np.array([int(c, 16) if c in "0123456789abcdefABCDEF" else -1 for c in map(chr, range(256))])


def word(text: str) -> int:
    """Return up to eight characters as the integer that `word_at` gives for them."""
    return int.from_bytes(text.encode(), "little")


_ESCAPES = np.array([word(f"\\u{byte:04x}") for byte in range(BACKSLASH + 1)])
for _letter, _byte in _SHORT_ESCAPES.items():
    _ESCAPES[_byte] = word("\\" + chr(_letter))
_BOM = word("\ufeff")


@inline_kernel
def is_digit(byte: int) -> bool:
    return ZERO <= byte <= ZERO + 9


@inline_kernel
def is_space(byte: int) -> bool:
    return byte <= SPACE and (byte == SPACE) | (byte == TAB) | (byte == RETURN) | (byte == NEWLINE)


@inline_kernel
def peek(data: Bytes, at: int, end: int) -> int:
    """Return the byte at `at`, or 0 past the end."""
    byte: int = byte_at(data, at) if at < end else 0
    return byte


@inline_kernel
def skip_space(data: Bytes, at: int, end: int) -> int:
    while is_space(byte_at(data, at)) and at < end:
        at += 1
    return at


@inline_kernel
def digits_at(data: Bytes, at: int) -> tuple[int, int]:
    """Return the next eight bytes, each less "0", and how many at their start are digits."""
    values = word_at(data, at) ^ 0x3030303030303030
    others = (values + 0x7676767676767676 | values) & ~0x7F7F7F7F7F7F7F7F  # bytes past 9
    return values, trailing_zeros(others) >> 3


@inline_kernel
def skip_digits(data: Bytes, at: int, end: int) -> int:
    while at < end:
        count = digits_at(data, at)[1]
        if count < 8:
            return min(at + count, end)
        at += 8
    return min(at, end)


@inline_kernel
def trim_end(data: Bytes, start: int, end: int) -> int:
    while end > start and is_space(byte_at(data, end - 1)):
        end -= 1
    return end


@inline_kernel
def trimmed(data: Bytes, start: int, end: int) -> tuple[int, int]:
    start = skip_space(data, start, end)
    return start, trim_end(data, start, end)


@inline_kernel
def skip_bom(data: Bytes, at: int, end: int) -> int:
    return at + 3 if word_at(data, at) & 0xFFFFFF == _BOM and at + 3 <= end else at


@inline_kernel
def lower_word(data: Bytes, start: int, end: int) -> int:
    """Return a short text as a `word`, with its letters in lower case; -1 for a longer one."""
    if not 0 <= end - start <= 7:
        return -1
    letters: int = word_at(data, start) & ((1 << 8 * (end - start)) - 1)
    return letters | (letters & 0x40404040404040) >> 1


@inline_kernel
def find(data: Bytes, at: int, end: int, byte: int) -> int:
    """Return the first place of a byte, or `end`."""
    while at < end:
        found = bytes_equal(data, at, byte)
        if found:
            at += trailing_zeros(found)
            break
        at += BLOCK
    return min(at, end)


@kernel
def count_of(data: Bytes, start: int, end: int, byte: int) -> int:
    count = 0
    while start + RUN <= end:
        count, start = count + set_bits(run_equal(data, start, byte)), start + RUN
    for at in range(start, end, BLOCK):
        count += set_bits(bytes_equal(data, at, byte) & (1 << min(end - at, BLOCK)) - 1)
    return count


@inline_kernel
def equal(left: Bytes, left_at: int, right: Bytes, right_at: int, length: int) -> bool:
    while length > BLOCK and not bytes_differing(left, left_at, right, right_at):
        left_at, right_at, length = left_at + BLOCK, right_at + BLOCK, length - BLOCK
    alike: int = trailing_zeros(bytes_differing(left, left_at, right, right_at))
    return alike >= length


@inline_kernel
def append(source: Bytes, start: int, end: int, target: Bytes, at: int) -> int:
    """Copy a span to target[at:], spilling into its slack, and return where it ends there."""
    copy_block(source, start, target, at)
    done = BLOCK
    while done < end - start:
        copy_block(source, start + done, target, at + done)
        done += BLOCK
    return at + end - start


@kernel
def skip_multibyte(data: Bytes, at: int, end: int) -> int:
    """Return the end of a run of characters past ASCII, or -1 unless it is well-formed UTF-8."""
    while at < end and byte_at(data, at) >= 0x80:
        lead, second = byte_at(data, at), byte_at(data, at + 1)
        length = 2 + (lead >= 0xE0) + (lead >= 0xF0)
        # These bounds shut out overlong forms, surrogates, and what lies past U+10FFFF.
        low = 0xA0 if lead == 0xE0 else 0x90 if lead == 0xF0 else 0x80
        high = 0x9F if lead == 0xED else 0x8F if lead == 0xF4 else 0xBF
        if lead < 0xC2 or lead > 0xF4 or at + length > end or second < low or second > high:
            return -1
        if length > 2 and byte_at(data, at + 2) >> 6 != 2:
            return -1
        if length > 3 and byte_at(data, at + 3) >> 6 != 2:
            return -1
        at += length
    return at


@inline_kernel
def is_utf8(data: Bytes, at: int, end: int) -> bool:
    while 0 <= at < end:
        found = bytes_past_ascii(data, at)
        at = skip_multibyte(data, at + trailing_zeros(found), end) if found else at + BLOCK
    return at >= 0


@inline_kernel
def needing_escape(data: Bytes, at: int) -> int:
    """Return a bit for each byte of a block that cannot stand for itself in a JSON string."""
    found: int = bytes_equal(data, at, QUOTE) | bytes_equal(data, at, BACKSLASH)
    controls: int = bytes_below(data, at, SPACE)
    return found | controls


@kernel
def hex_at(data: Bytes, at: int) -> int:
    """Return the value of four hexadecimal digits; negative if they are not."""
    code = 0
    for i in range(4):
        code = code << 4 | _HEX[byte_at(data, at + i)]
    return code


@kernel
def unescape(data: Bytes, start: int, end: int, at: int) -> int:
    """Write a valid JSON string's text at `at`, and return its end; -1 for a lone surrogate."""
    while start < end:
        byte = byte_at(data, start)
        start += 1
        if byte == BACKSLASH and byte_at(data, start) != LOWER_U:
            byte = np.int64(UNESCAPED[byte_at(data, start)])
            start += 1
        elif byte == BACKSLASH:
            code = hex_at(data, start + 1)
            start += 5
            if 0xD800 <= code < 0xE000:
                paired = word_at(data, start) & 0xFFFF == BACKSLASH | LOWER_U << 8
                low = hex_at(data, start + 2) if paired else 0
                if code >= 0xDC00 or not 0xDC00 <= low < 0xE000:
                    return -1
                code = 0x10000 + ((code & 0x3FF) << 10 | low & 0x3FF)
                start += 6
            more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
            byte = (0xFF80 >> more if more else 0) | code >> 6 * more
            while more:
                put_byte(data, at, byte)
                at, more = at + 1, more - 1
                byte = 0x80 | code >> 6 * more & 0x3F
        put_byte(data, at, byte)
        at += 1
    return at


@inline_kernel
def write_string(data: Bytes, start: int, end: int, out: Bytes, at: int) -> int:
    """Write text as a JSON string, and return where it ends."""
    put_byte(out, at, QUOTE)
    at += 1
    while start < end:
        copy_block(data, start, out, at)
        plain = min(trailing_zeros(needing_escape(data, start) | 1 << BLOCK), end - start)
        start, at = start + plain, at + plain
        if start < end and plain < BLOCK:
            escape = _ESCAPES[byte_at(data, start)]
            put_word(out, at, escape)
            start, at = start + 1, at + (MAX_ESCAPE if escape >> 16 else 2)
    put_byte(out, at, QUOTE)
    return at + 1
