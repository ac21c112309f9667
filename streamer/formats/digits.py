"""Kernels that write numbers. Each returns where its text ends, and may spill `SLACK` past it.

Floats get the fewest digits that read back exactly, by Giulietti's Schubfach method.
"""

import numpy as np

from streamer.columns import Bytes
from streamer.formats.machine import (
    copy_block,
    float_bits,
    high_product,
    leading_zeros,
    put_byte,
    put_word,
    trailing_zeros,
)
from streamer.formats.text import LOWER_E, MINUS, POINT, ZERO, word
from streamer.jit import inline_kernel, kernel

MAX_NUMBER = 25  # bytes

NULL = word("null")
_ZEROS, _ZERO_POINT = word("00000000"), word("0.000000")
_LEAST_POWER, _GREATEST_POWER = -292, 324


def _leading_bits(power: int) -> tuple[int, int]:
    """Return the first 128 bits of 10**power, rounded up, as two words."""
    shift = 127 - (power * 1741647 >> 19)
    numerator = 10 ** max(power, 0) << max(shift, 0)
    denominator = 10 ** max(-power, 0) << max(-shift, 0)
    return divmod(int(-(-numerator // denominator)), 1 << 64)


_POWERS = np.array([_leading_bits(n) for n in range(_LEAST_POWER, _GREATEST_POWER + 1)], np.uint64)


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


@inline_kernel
def _times_power(number: int, high: np.uint64, low: np.uint64) -> int:
    """Return the top word of a product, made odd if anything was cut off."""
    carried = high_product(low, np.uint64(number))
    middle = high * np.uint64(number) + carried
    top = np.int64(high_product(high, np.uint64(number))) + (middle < carried)
    return int(top | (middle > np.uint64(1)))


@inline_kernel
def _shortest(bits: int) -> tuple[int, int]:
    """Return digits and a power of ten that read back as this positive float."""
    fraction, biased = bits & (1 << 52) - 1, bits >> 52
    mantissa, exponent = fraction | (biased > 0) << 52, max(biased, 1) - 1075
    lopsided = (fraction == 0) & (biased > 1)  # the float below is nearer than the one above
    power = exponent * 1262611 - lopsided * 524031 >> 22
    shift = exponent + (-power * 1741647 >> 19) + 1
    row = np.uint64(-power - _LEAST_POWER)
    high, low = _POWERS[row, 0], _POWERS[row, 1]
    # In quarters of 10**power: the float, and the ends of the interval that rounds to it.
    middle = _times_power(4 * mantissa << shift, high, low)
    lower = _times_power(4 * mantissa - 2 + lopsided << shift, high, low) + (mantissa & 1)
    upper = _times_power(4 * mantissa + 2 << shift, high, low) - (mantissa & 1)

    # Which case holds is unpredictable, so they are chosen between by arithmetic.
    digits = middle >> 2
    tens = _quotient(digits, 10) * 10
    down, up = lower <= 4 * tens, 4 * tens + 40 <= upper
    shorter = (digits >= 10) & (down != up)
    tens += 10 * up
    down, up = lower <= 4 * digits, 4 * digits + 4 <= upper
    nearer_up = middle + (digits & 1) > 4 * digits + 2
    digits += (up & (not down)) | ((up == down) & nearer_up)
    return digits + shorter * (tens - digits), power


@kernel
def write_float(number: float, out: Bytes, at: int) -> int:
    """Write a float, or null if it is not finite."""
    bits: int = float_bits(number)
    put_byte(out, at, MINUS)
    if bits >> 52 & 0x7FF == 0x7FF:
        put_word(out, at, NULL)
        return at + 4
    at += bits < 0
    if number == 0:
        put_word(out, at, _ZERO_POINT)
        return at + 3

    digits, power = _shortest(bits & (1 << 63) - 1)
    short = digits < 10**16
    digits, whole = digits * (1 + 9 * short), power + 17 - short  # `whole` precede the point
    while digits < 10**16:
        digits, whole = digits * 10, whole - 1
    upper = _quotient(digits, 10**8)
    first = _quotient(upper, 10**8)
    middle, last = _eight_digits(upper - first * 10**8), _eight_digits(digits - upper * 10**8)
    count: int = 17 - (leading_zeros(last) + (last == 0) * leading_zeros(middle) >> 3)

    small = -5 < whole <= 0
    put_word(out, at, _ZERO_POINT)
    at += small * (2 - whole)
    put_byte(out, at, ZERO + first)
    put_word(out, at + 1, middle | _ZEROS)
    put_word(out, at + 9, last | _ZEROS)
    if small:
        return at + count
    point = whole if 0 < whole <= 16 else 1
    copy_block(out, at + point, out, at + point + 1)
    put_byte(out, at + point, POINT)
    if point == whole:
        return at + max(count, whole + 1) + 1
    at += count + (count > 1)
    put_word(out, at, LOWER_E | MINUS << 8)
    return _write_small(abs(whole - 1), out, at + 1 + (whole < 1))
