"""Decimal text to the nearest double: by exact arithmetic where that is cheap, else by strtod."""

import math

import numpy as np

from streamer.codecs.digits import write_integer
from streamer.codecs.machine import SLACK, byte_at, multiply_add, put_byte, strtod
from streamer.codecs.text import LOWER_CASE, LOWER_E, MINUS, PLUS, ZERO, digits_at, is_digit, peek
from streamer.columns import Bytes
from streamer.jit import inline_kernel, kernel

_EXACT_POWERS = np.array([float(10**n) for n in range(23)])
_SMALL_POWERS = 10 ** np.arange(9, dtype=np.uint64)
_MAX_DIGITS = 18  # that surely fit an int64
MAX_LENGTH = 1500  # any double, written out in full, is shorter


def new_scratch() -> Bytes:
    return np.empty(MAX_LENGTH + 2 * SLACK, np.uint8)


@kernel
def _parse_slowly(data: Bytes, start: int, end: int, exponent: int, scratch: Bytes) -> float:
    """Give strtod the digits and an exponent, and no point: that is whatever the locale says."""
    if end - start > MAX_LENGTH:
        return math.nan
    length = 0
    for at in range(start, end):
        put_byte(scratch, length, byte_at(data, at))
        length += is_digit(byte_at(data, at))
    put_byte(scratch, length, LOWER_E)
    put_byte(scratch, write_integer(exponent, scratch, length + 1), 0)
    number: float = strtod(scratch.ctypes, 0)
    return number


@inline_kernel
def _take_digits(data: Bytes, at: int, end: int, digits: np.uint64) -> tuple[int, np.uint64]:
    """Eight at a time: neighbouring digits are joined, then pairs of them, then fours."""
    while True:
        values, count = digits_at(data, at)
        count = min(count, end - at)
        if count <= 0:
            return at, digits
        ones = values << 64 - 8 * count
        twos = (ones * 10 + (ones >> 8)) & 0x00FF00FF00FF00FF
        fours = (twos * 100 + (twos >> 16)) & 0x0000FFFF0000FFFF
        eight = (fours * 10000 + (fours >> 32)) & 0xFFFFFFFF
        digits = digits * _SMALL_POWERS[np.uint64(count)] + np.uint64(eight)
        if count < 8:
            return at + count, digits
        at += 8


@inline_kernel
def _scale(digits: int, exponent: int) -> float:
    """Return digits * 10**exponent, correctly rounded; NaN where that takes more work."""
    if abs(exponent) >= len(_EXACT_POWERS):
        return math.nan
    power: float = _EXACT_POWERS[abs(exponent)]
    rounded = float(digits)
    if digits < 1 << 53:  # both are exact, so there is one rounding
        return rounded / power if exponent < 0 else rounded * power
    if exponent > 0:
        return math.nan
    # The remainder corrects the quotient, unless the answer is within a hair of a tie.
    quotient = rounded / power
    correction: float = (multiply_add(-quotient, power, rounded) + (digits - int(rounded))) / power
    low, high = quotient + correction * (1 - 1e-9), quotient + correction * (1 + 1e-9)
    return low if low == high else math.nan


@inline_kernel
def parse_number(data: Bytes, start: int, end: int, point: int, scratch: Bytes) -> float:
    """Return the nearest double to a plain decimal number, or NaN if it is not one."""
    sign = byte_at(data, start)
    first = start + ((sign == MINUS) | (sign == PLUS))
    at, digits = _take_digits(data, first, end, np.uint64(0))
    count, exponent = at - first, 0
    if peek(data, at, end) == point:
        fraction = at + 1
        at, digits = _take_digits(data, fraction, end, digits)
        count, exponent = count + at - fraction, fraction - at
    if count == 0:
        return math.nan
    if at < end:
        exponent_sign = peek(data, at + 1, end)
        power_start = at + 1 + ((exponent_sign == MINUS) | (exponent_sign == PLUS))
        power_end, power = _take_digits(data, power_start, end, np.uint64(0))
        if byte_at(data, at) | LOWER_CASE != LOWER_E or power_start >= end or power_end != end:
            return math.nan
        for place in range(power_start, end - _MAX_DIGITS):
            if byte_at(data, place) != ZERO:  # the power has overflowed, as the number will
                power = np.uint64(10**_MAX_DIGITS)
        exponent += -int(np.int64(power)) if exponent_sign == MINUS else int(np.int64(power))
    while count > _MAX_DIGITS and (byte_at(data, first) == ZERO or byte_at(data, first) == point):
        count -= byte_at(data, first) == ZERO
        first += 1
    number = _scale(int(np.int64(digits)), exponent) if count <= _MAX_DIGITS else math.nan
    if math.isnan(number):
        number = _parse_slowly(data, first, at, exponent, scratch)
    return -number if sign == MINUS else number
