"""One pass over JSON records that checks them (RFC 8259) and finds the wanted fields."""

import numpy as np

from streamer.codecs.cells import ABSENT, ARRAY, GARBLED, NAN, OBJECT, TEXT, Grid
from streamer.codecs.faults import (
    BROKEN_JSON,
    FINE,
    MAX_NESTING,
    MAX_RECORD,
    MISSING,
    NAN_LITERAL,
    NOT_JSON,
    NOT_OBJECT,
    TOO_DEEP,
    TOO_LONG,
)
from streamer.codecs.json.paths import UNWANTED, Paths, follow
from streamer.codecs.json.scalars import bare_end, string_end
from streamer.codecs.json.shapes import SHAPELESS, Shape, note_value, read_alike
from streamer.codecs.text import (
    CLOSE_OBJECT,
    COLON,
    COMMA,
    LOWER_CASE,
    OPEN_ARRAY,
    OPEN_OBJECT,
    QUOTE,
    peek,
    skip_bom,
    skip_space,
    unescape,
)
from streamer.columns import Bytes, Ints
from streamer.jit import inline_kernel, kernel

_MISSES_BETWEEN_GUESSES = 8


def new_stack(fields: int) -> Ints:
    """Return room for each open container's closer, node and field, each field's depth, and
    each open array's count of elements."""
    return np.empty((max(fields, MAX_NESTING + 1), 5), np.int64)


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
    shape: Shape,
    grid: Grid,
    record: int,
) -> tuple[int, int, int]:
    """Return a record's fault, where the spare room now starts, and how many values are in `shape`.

    `at` is past the record's first {.
    """
    (starts, ends, kinds), values = grid, 0
    depth, closer, parent = 1, CLOSE_OBJECT, len(paths.bounds) - 2
    at = skip_space(data, at, end)
    closing = peek(data, at, end) == closer
    while True:
        if closing:
            at += 1
            depth -= 1
            if depth == 0:
                return FINE if skip_space(data, at, end) == end else BROKEN_JSON, spare, values
            closer, parent, node = stack[depth, 0], stack[depth, 1], stack[depth, 2]
            if node != UNWANTED:
                ends[node, record] = at
        else:
            node = UNWANTED
            if closer == CLOSE_OBJECT:
                if peek(data, at, end) != QUOTE:
                    return BROKEN_JSON, spare, values
                start = at + 1
                stop, escaped = string_end(data, stops, start, end)
                if stop < 0:
                    return -stop, spare, values
                at = skip_space(data, stop + 1, end)
                if peek(data, at, end) != COLON:
                    return BROKEN_JSON, spare, values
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
            if wanted and starts[field, record]:
                wanted = kinds[field, record] == ABSENT or depth <= stack[field, 3]
                values = SHAPELESS

            first = peek(data, at, end)
            start = stop = at
            if first == QUOTE:
                start, kind = at + 1, TEXT
                stop, escaped = string_end(data, stops, start, end)
                at = stop + 1
                values = note_value(shape, values, start, stop, node if wanted else UNWANTED, True)
                if escaped and wanted and stop >= 0:
                    start, stop = spare, unescape(data, start, stop, spare)
                    kind = TEXT if stop >= 0 else GARBLED
                    spare = stop = max(stop, spare)
            elif first | LOWER_CASE == OPEN_OBJECT:
                kind = ARRAY if first == OPEN_ARRAY else OBJECT
                values = SHAPELESS if wanted else values
            else:
                stop, kind = bare_end(data, at, end)
                at = stop
                values = note_value(shape, values, start, stop, node if wanted else UNWANTED, False)
                if kind == NAN and _is_within_field(stack, depth):  # which could not be copied
                    return NAN_LITERAL, spare, values
            if stop < 0:
                return -stop, spare, values
            if wanted:
                starts[field, record], kinds[field, record] = start, kind
                ends[field, record] = start if kind == ABSENT else stop
                stack[field, 3] = depth

            if first | LOWER_CASE == OPEN_OBJECT:
                if depth == MAX_NESTING:
                    return TOO_DEEP, spare, values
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
            return BROKEN_JSON, spare, values


@inline_kernel
def _blank(grid: Grid, record: int) -> None:
    for field in range(len(grid.kinds)):
        grid.starts[field, record] = grid.ends[field, record] = grid.kinds[field, record] = ABSENT


@kernel
def scan(
    data: Bytes,
    record_starts: Ints,
    record_ends: Ints,
    stops: Bytes,
    spare: int,
    paths: Paths,
    stack: Ints,
    shape: Shape,
    grid: Grid,
    faults: Bytes,
) -> int:
    """Fill a blank grid and each record's fault, and return how much of `data` is now in use.

    Strings with escapes are written out plainly at `spare`, where the records would fit again.
    """
    values, misses = SHAPELESS, 0
    for record in range(np.uint64(len(faults))):
        start, end = record_starts[record], record_ends[record]
        if values != SHAPELESS and end - start <= MAX_RECORD:
            if read_alike(data, stops, start, end, shape, values, grid, record):
                faults[record], misses = FINE, 0
                continue
            _blank(grid, record)
        at = skip_space(data, skip_bom(data, start, end), end)
        first = peek(data, at, end)
        if end - start > MAX_RECORD:
            fault = TOO_LONG
        elif first == OPEN_OBJECT:
            fault, spare, values = _scan_record(
                data, stops, at + 1, end, spare, paths, stack, shape, grid, record
            )
            shape[0, 0], shape[values, 1] = start, end
        elif at == end:
            fault = MISSING
        elif first == OPEN_ARRAY or bare_end(data, at, end)[0] == end:
            fault = NOT_OBJECT
        else:
            fault = NOT_JSON
        faults[record], misses = fault, misses + 1
        if fault != FINE:
            _blank(grid, record)
        # Where shapes keep changing, a guess costs more than it saves, so few are made.
        if fault != FINE or (misses > 1 and misses % _MISSES_BETWEEN_GUESSES):
            values = SHAPELESS
    return spare
