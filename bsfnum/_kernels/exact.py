"""Exact sums of products of floats, in compiled integer arithmetic.

A *register* is a fixed-point number wide enough for any such sum (Kulisch's long accumulator).
It holds base-2**27 digits in int64 slots, so carries can wait, and it tracks the span of slots in
use, so ordinary data touches about eight of them. Nothing rounds, overflows or underflows.

A *key* is a register's leading 190 bits or more, in `KEY_WORDS` integers that sort as the numbers
do. Its last bit is set if further bits were dropped: only then can equal keys hide a difference.
"""

import numpy as np

from bsfnum._kernels.runtime import inlined, subroutine
from bsfnum._support.arrays import Floats, Ints

KEY_WORDS = 4
CARRY_EVERY = 32  # squares that an int64 slot can take between carries
_BITS = 27
_MASK = (1 << _BITS) - 1
_LOW, _HIGH = 176, 177  # the slots that hold the span in use


def registers(count: int) -> Ints:
    """Allocate `count` registers, each to be cleared before use."""
    return np.zeros((count, _HIGH + 1), np.int64)


@inlined
def clear(register: Ints) -> None:
    for slot in range(register[_LOW], register[_HIGH] + 1):
        register[slot] = 0
    register[_LOW], register[_HIGH] = _LOW, 0


@inlined
def _touch(register: Ints, low: int, high: int) -> None:
    register[_LOW] = min(register[_LOW], low)
    register[_HIGH] = max(register[_HIGH], high)


@inlined
def _digits(value: float) -> tuple[int, int, int, int]:
    """Split a finite float into a slot and three signed digits from that slot up."""
    bits = int(np.float64(value).view(np.int64))
    exponent = (bits >> 52) & 0x7FF
    mantissa = bits & ((1 << 52) - 1)
    if exponent:
        mantissa |= 1 << 52
        exponent -= 1
    slot = exponent // _BITS
    shift = exponent - slot * _BITS
    upper = mantissa >> (_BITS - shift)
    sign = (bits >> 63) | 1
    lowest = (mantissa << shift) & _MASK
    # The offset leaves room for a key's digits below the smallest product.
    return slot + KEY_WORDS, sign * lowest, sign * (upper & _MASK), sign * (upper >> _BITS)


@inlined
def _add_product(register: Ints, a: float, b: float, times: int) -> None:
    if a == 0 or b == 0:
        return
    i, a0, a1, a2 = _digits(a)
    j, b0, b1, b2 = _digits(b)
    slot = i + j
    register[slot] += times * (a0 * b0)
    register[slot + 1] += times * (a0 * b1 + a1 * b0)
    register[slot + 2] += times * (a0 * b2 + a1 * b1 + a2 * b0)
    register[slot + 3] += times * (a1 * b2 + a2 * b1)
    register[slot + 4] += times * (a2 * b2)
    _touch(register, slot, slot + 4)


@inlined
def _add_value(register: Ints, value: float) -> None:
    if value != 0:
        slot, d0, d1, d2 = _digits(value)
        register[slot] += d0
        register[slot + 1] += d1
        register[slot + 2] += d2
        _touch(register, slot, slot + 2)


@subroutine
def _carry(register: Ints) -> None:
    """Bring every digit into [0, 2**27), but for the top one, which keeps the sign."""
    slot, high = register[_LOW], register[_HIGH]
    if slot > high:
        return
    value = register[slot]
    while slot < high or abs(value) > _MASK:
        register[slot] = value & _MASK
        slot += 1
        value = register[slot] + (value >> _BITS)
    register[slot] = value
    register[_HIGH] = slot


@subroutine
def squared_distance(register: Ints, a: Floats, b: Floats) -> None:
    """Set `register` to the squared distance between two vectors."""
    clear(register)
    for axis in range(len(a)):
        x, y = a[axis], b[axis]
        gap = x - y
        if x - gap == y and gap + y == x:  # the subtraction was exact (Dekker's two-sum)
            _add_product(register, gap, gap, 1)
        else:
            _add_product(register, x, x, 1)
            _add_product(register, y, y, 1)
            _add_product(register, x, y, -2)
        if axis % CARRY_EVERY == CARRY_EVERY - 1:
            _carry(register)
    _carry(register)


@subroutine
def spread(work: Ints, predictions: Floats, row: int) -> None:
    """Set `work[0]` to the sum over outputs of K * sum(x**2) - sum(x)**2, for K members.

    `work` is three registers, and `predictions` is shaped (members, rows, outputs).
    """
    members, _, outputs = predictions.shape
    result, squares, total = work[0], work[1], work[2]
    clear(result)
    clear(squares)
    for output in range(outputs):
        clear(total)
        for member in range(members):
            value = predictions[member, row, output]
            _add_value(total, value)
            _add_product(squares, value, value, 1)
            if (output * members + member) % CARRY_EVERY == CARRY_EVERY - 1:
                _carry(squares)
        _carry(total)
        low, high = total[_LOW], total[_HIGH]
        for i in range(low, high + 1):
            result[2 * i] -= total[i] * total[i]
            for j in range(low, i):
                result[i + j] -= 2 * total[i] * total[j]
        _touch(result, 2 * low, 2 * high)
        if output % 4 == 3:  # one output adds less than 2**61 to a slot
            _carry(result)
    _carry(squares)
    for slot in range(squares[_LOW], squares[_HIGH] + 1):
        result[slot] += members * squares[slot]
    _touch(result, squares[_LOW], squares[_HIGH])
    _carry(result)


@subroutine
def exceeds(a: Ints, b: Ints) -> bool:
    """Compare two non-negative, carried registers."""
    for slot in range(max(a[_HIGH], b[_HIGH]), min(a[_LOW], b[_LOW]) - 1, -1):
        if a[slot] != b[slot]:
            return bool(a[slot] > b[slot])
    return False


@inlined
def copy(source: Ints, target: Ints) -> None:
    clear(target)
    for slot in range(source[_LOW], source[_HIGH] + 1):
        target[slot] = source[slot]
    _touch(target, source[_LOW], source[_HIGH])


@subroutine
def write_key(register: Ints, key: Ints) -> None:
    """Write the key of a non-negative, carried register. Zero's key is all zeros."""
    top = register[_HIGH]
    while top >= register[_LOW] and register[top] == 0:
        top -= 1
    if top < register[_LOW]:
        for word in range(KEY_WORDS):
            key[word] = 0
        return
    for word in range(KEY_WORDS):
        key[word] = register[top - 2 * word] << _BITS | register[top - 2 * word - 1]
    key[0] |= top << (2 * _BITS)
    key[KEY_WORDS - 1] <<= 1
    for slot in range(register[_LOW], top - 2 * KEY_WORDS + 1):
        if register[slot]:
            key[KEY_WORDS - 1] |= 1
