"""One pass over JSON records that checks them (RFC 8259) and finds the wanted fields."""

import numpy as np

from streamer.codecs.cells import ABSENT, ARRAY, BOOLEAN, GARBLED, NAN, NUMBER, OBJECT, TEXT
from streamer.codecs.faults import (
    BROKEN_JSON,
    FINE,
    MAX_NESTING,
    MAX_RECORD,
    MISSING,
    NAN_LITERAL,
    NOT_JSON,
    NOT_OBJECT,
    NOT_UTF8,
    TOO_DEEP,
    TOO_LONG,
)
from streamer.codecs.json.paths import UNWANTED, Paths, follow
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
    CLOSE_OBJECT,
    COLON,
    COMMA,
    LOWER_CASE,
    LOWER_E,
    LOWER_U,
    MINUS,
    OPEN_ARRAY,
    OPEN_OBJECT,
    PLUS,
    POINT,
    QUOTE,
    SPACE,
    UNESCAPED,
    ZERO,
    hex_at,
    is_digit,
    peek,
    skip_bom,
    skip_digits,
    skip_multibyte,
    skip_space,
    unescape,
    word,
)
from streamer.columns import Bytes, Ints
from streamer.jit import inline_kernel, kernel

_TRUE, _FALSE, _NULL = map(word, ("true", "false", "null"))
_NAN, _INFINITY = map(word, ("NaN", "Infinity"))
_STOPS_AT_ONCE = 56  # that a word surely holds, wherever in a byte they start


def new_stack(fields: int) -> Ints:
    """Return room for each open container's closer, node and field, each field's depth, and
    each open array's count of elements."""
    return np.empty((max(fields, MAX_NESTING + 1), 5), np.int64)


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
def _string_end(data: Bytes, stops: Bytes, at: int, end: int) -> tuple[int, bool]:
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
def _bare_end(data: Bytes, at: int, end: int) -> tuple[int, int]:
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


@kernel
def _is_within_field(stack: Ints, depth: int) -> bool:
    while depth > 1 and stack[depth - 1, 2] == UNWANTED:
        depth -= 1
    return depth > 1


@inline_kernel
def _scan_record(
    data: Bytes,
    stops: Bytes,
    at: int,
    end: int,
    spare: int,
    paths: Paths,
    stack: Ints,
    record: int,
    starts: Ints,
    ends: Ints,
    kinds: Bytes,
) -> tuple[int, int]:
    """Return a record's fault, and where the spare room now starts. `at` is past its first {."""
    depth, closer, parent = 1, CLOSE_OBJECT, len(paths.bounds) - 2
    at = skip_space(data, at, end)
    closing = peek(data, at, end) == closer
    while True:
        if closing:
            at += 1
            depth -= 1
            if depth == 0:
                return FINE if skip_space(data, at, end) == end else BROKEN_JSON, spare
            closer, parent, node = stack[depth, 0], stack[depth, 1], stack[depth, 2]
            if node != UNWANTED:
                ends[node, record] = at
        else:
            node = UNWANTED
            if closer == CLOSE_OBJECT:
                if peek(data, at, end) != QUOTE:
                    return BROKEN_JSON, spare
                start = at + 1
                stop, escaped = _string_end(data, stops, start, end)
                if stop < 0:
                    return -stop, spare
                at = skip_space(data, stop + 1, end)
                if peek(data, at, end) != COLON:
                    return BROKEN_JSON, spare
                at = skip_space(data, at + 1, end)
                if parent != UNWANTED:
                    if escaped:
                        start, stop = spare, unescape(data, start, stop, spare)
                    node = follow(paths, parent, data, start, stop)
            elif parent != UNWANTED:
                stack[depth, 4] += 1
                node = follow(paths, parent, data, at, at - stack[depth, 4])

            # Of two spellings of a field the shallower wins, and of two alike the later.
            field = np.uint64(node)
            wanted = 0 <= node < len(kinds)
            if wanted and kinds[field, record] != ABSENT:
                wanted = depth <= stack[field, 3]

            first = peek(data, at, end)
            start = stop = at
            if first == QUOTE:
                start, kind = at + 1, TEXT
                stop, escaped = _string_end(data, stops, start, end)
                at = stop + 1
                if escaped and wanted and stop >= 0:
                    start, stop = spare, unescape(data, start, stop, spare)
                    kind = TEXT if stop >= 0 else GARBLED
                    spare = stop = max(stop, spare)
            elif first | LOWER_CASE == OPEN_OBJECT:
                kind = ARRAY if first == OPEN_ARRAY else OBJECT
            else:
                stop, kind = _bare_end(data, at, end)
                at = stop
                if kind == NAN and _is_within_field(stack, depth):  # which could not be copied
                    return NAN_LITERAL, spare
            if stop < 0:
                return -stop, spare
            if wanted:
                starts[field, record], kinds[field, record] = start, kind
                ends[field, record] = start if kind == ABSENT else stop
                stack[field, 3] = depth

            if first | LOWER_CASE == OPEN_OBJECT:
                if depth == MAX_NESTING:
                    return TOO_DEEP, spare
                stack[depth, 0], stack[depth, 1] = closer, parent
                stack[depth, 2] = node if wanted else UNWANTED
                depth, closer, parent = depth + 1, first + 2, node
                stack[depth, 4] = 0
                at = skip_space(data, at + 1, end)
                closing = peek(data, at, end) == closer
                continue

        at = skip_space(data, at, end)
        following = peek(data, at, end)
        closing = following == closer
        if following == COMMA:
            at = skip_space(data, at + 1, end)
        elif not closing:
            return BROKEN_JSON, spare


@kernel
def scan(
    data: Bytes,
    record_starts: Ints,
    record_ends: Ints,
    stops: Bytes,
    spare: int,
    paths: Paths,
    stack: Ints,
    starts: Ints,
    ends: Ints,
    kinds: Bytes,
    faults: Bytes,
) -> int:
    """Fill a blank grid and each record's fault, and return how much of `data` is now in use.

    Strings with escapes are written out plainly at `spare`, where the records would fit again.
    """
    for record in range(np.uint64(len(faults))):
        end = record_ends[record]
        at = skip_space(data, skip_bom(data, record_starts[record], end), end)
        first = peek(data, at, end)
        if end - record_starts[record] > MAX_RECORD:
            fault = TOO_LONG
        elif first == OPEN_OBJECT:
            fault, spare = _scan_record(
                data, stops, at + 1, end, spare, paths, stack, record, starts, ends, kinds
            )
        elif at == end:
            fault = MISSING
        elif first == OPEN_ARRAY or _bare_end(data, at, end)[0] == end:
            fault = NOT_OBJECT
        else:
            fault = NOT_JSON
        faults[record] = fault
        if fault != FINE:
            for field in range(len(kinds)):
                starts[field, record] = ends[field, record] = kinds[field, record] = ABSENT
    return spare
