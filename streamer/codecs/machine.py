"""Processor instructions and C functions that numba does not expose. For kernels only.

Bounds are checked only under NUMBA_BOUNDSCHECK. A buffer that is read or written by the block needs
`SLACK` spare bytes after its last span. Words are little-endian.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

BLOCK = 16
RUN = 64  # bytes whose bits fill a word: for passes over a whole buffer
SLACK = 2 * BLOCK

_BYTE, _WORD = ir.IntType(8), ir.IntType(64)
_BLOCK, _RUN = ir.VectorType(_BYTE, BLOCK), ir.VectorType(_BYTE, RUN)

strtod = types.ExternalFunction("strtod", types.float64(types.voidptr, types.intp))


def _instruction(returns: Any, *takes: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make a function that builds LLVM code callable from kernels. Arrays go to `_address`."""

    def generator(build: Callable[..., Any]) -> Callable[..., Any]:
        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            values = [
                (context, value) if kind is _BYTES else value
                for kind, value in zip(takes, arguments, strict=True)
            ]
            return build(builder, *values) or context.get_dummy_value()

        return generate

    def decorate(build: Callable[..., Any]) -> Any:
        typed = returns(*takes), generator(build)
        by_arity = {
            1: lambda context, a: typed,
            2: lambda context, a, b: typed,
            3: lambda context, a, b, c: typed,
            4: lambda context, a, b, c, d: typed,
        }
        return intrinsic(by_arity[len(takes)])

    return decorate


_BYTES = types.Array(types.uint8, 1, "C", readonly=True)  # which writable arrays also are
_INT, _FLOAT = types.int64, types.float64


def _address(builder: Any, data: Any, at: Any, kind: Any) -> Any:
    context, value = data
    array = context.make_array(_BYTES)(context, builder, value)
    if context.enable_boundscheck:
        for index in (at, builder.add(at, _WORD(context.get_abi_sizeof(kind) - 1))):
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    return builder.bitcast(builder.gep(array.data, [at]), kind.as_pointer())


def _load(builder: Any, data: Any, at: Any, kind: Any) -> Any:
    return builder.load(_address(builder, data, at, kind), align=1)


def _store(builder: Any, data: Any, at: Any, value: Any) -> None:
    builder.store(value, _address(builder, data, at, value.type), align=1)


def _spread(builder: Any, byte: Any, kind: Any = _BLOCK) -> Any:
    lane = ir.IntType(32)
    one = builder.insert_element(kind(None), builder.trunc(byte, _BYTE), lane(0))
    return builder.shuffle_vector(one, one, ir.VectorType(lane, kind.count)(None))


def _bits(builder: Any, lanes: Any) -> Any:
    return builder.zext(builder.bitcast(lanes, ir.IntType(lanes.type.count)), _WORD)


@_instruction(_INT, _BYTES, _INT)
def byte_at(builder: Any, data: Any, at: Any) -> Any:
    return builder.zext(_load(builder, data, at, _BYTE), _WORD)


@_instruction(types.void, _BYTES, _INT, _INT)
def put_byte(builder: Any, data: Any, at: Any, byte: Any) -> None:
    _store(builder, data, at, builder.trunc(byte, _BYTE))


@_instruction(_INT, _BYTES, _INT)
def word_at(builder: Any, data: Any, at: Any) -> Any:
    return _load(builder, data, at, _WORD)


@_instruction(types.void, _BYTES, _INT, _INT)
def put_word(builder: Any, data: Any, at: Any, word: Any) -> None:
    _store(builder, data, at, word)


@_instruction(types.void, _BYTES, _INT, _BYTES, _INT)
def copy_block(builder: Any, source: Any, start: Any, target: Any, at: Any) -> None:
    _store(builder, target, at, _load(builder, source, start, _BLOCK))


@_instruction(_INT, _BYTES, _INT, _INT)
def bytes_equal(builder: Any, data: Any, at: Any, byte: Any) -> Any:
    """Return a bit for each byte of a block: whether it is `byte`."""
    block = _load(builder, data, at, _BLOCK)
    return _bits(builder, builder.icmp_unsigned("==", block, _spread(builder, byte)))


@_instruction(_INT, _BYTES, _INT, _INT)
def bytes_below(builder: Any, data: Any, at: Any, byte: Any) -> Any:
    block = _load(builder, data, at, _BLOCK)
    return _bits(builder, builder.icmp_unsigned("<", block, _spread(builder, byte)))


@_instruction(_INT, _BYTES, _INT)
def bytes_past_ascii(builder: Any, data: Any, at: Any) -> Any:
    return _bits(builder, builder.icmp_signed("<", _load(builder, data, at, _BLOCK), _BLOCK(None)))


@_instruction(_INT, _BYTES, _INT, _INT)
def run_equal(builder: Any, data: Any, at: Any, byte: Any) -> Any:
    run = _load(builder, data, at, _RUN)
    return _bits(builder, builder.icmp_unsigned("==", run, _spread(builder, byte, _RUN)))


@_instruction(_INT, _BYTES, _INT, _INT)
def run_below_or_past_ascii(builder: Any, data: Any, at: Any, byte: Any) -> Any:
    run = _load(builder, data, at, _RUN)
    return _bits(builder, builder.icmp_signed("<", run, _spread(builder, byte, _RUN)))


@_instruction(_INT, _BYTES, _INT, _BYTES, _INT)
def bytes_differing(builder: Any, left: Any, left_at: Any, right: Any, right_at: Any) -> Any:
    blocks = _load(builder, left, left_at, _BLOCK), _load(builder, right, right_at, _BLOCK)
    return _bits(builder, builder.icmp_unsigned("!=", *blocks))


@_instruction(_INT, _INT)
def trailing_zeros(builder: Any, word: Any) -> Any:
    return builder.cttz(word, ir.IntType(1)(0))


@_instruction(_INT, _INT)
def set_bits(builder: Any, word: Any) -> Any:
    return builder.ctpop(word)


@_instruction(_FLOAT, _FLOAT, _FLOAT, _FLOAT)
def multiply_add(builder: Any, left: Any, right: Any, addend: Any) -> Any:
    """Return left * right + addend, rounded once."""
    return builder.fma(left, right, addend)
