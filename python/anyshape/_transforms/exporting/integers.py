"""NumPy's arithmetic on integers. Each operand is an `int32`, an `int64` or a `uint64`."""

from __future__ import annotations

from anyshape._transforms.exporting.control import loop
from anyshape._transforms.exporting.net import BOOL, INT64, UINT64, Tensor, check, op, tensor
from anyshape._transforms.exporting.tensors import (
    all_of,
    any_of,
    cast,
    expand_like,
    full_like,
    maximum,
    minimum,
    where,
)


def _is_positive(x: Tensor) -> bool:
    return x.bounds[0] > 0 if x.value is None else bool((x.value > 0).all())


def _safe(divisor: Tensor) -> Tensor:
    """The processor traps on a division by 0, and on one of the least integer by -1."""
    if _is_positive(divisor):
        # The check that its bounds rest on may come later in a run.
        return maximum(divisor, 1) if divisor.value is None else divisor
    return where((abs(divisor) <= 1) & (divisor >= -(divisor.dtype != UINT64)), 1, divisor)


def remainder(a: Tensor, b: Tensor) -> Tensor:
    return op("Mod", a, _safe(b))


def fmod(a: Tensor, b: Tensor) -> Tensor:
    # onnxruntime's own goes through floats.
    return a - a / _safe(b) * _safe(b)


def floor_divide(a: Tensor, b: Tensor) -> Tensor:
    divisor, is_positive = _safe(b), _is_positive(b)
    quotient = a / divisor
    if a.dtype != UINT64 and not (is_positive and a.bounds[0] >= 0):
        rest = fmod(a, b)
        is_high = rest < 0 if is_positive else cast(rest, BOOL) & ((rest < 0) ^ (b < 0))
        quotient -= cast(is_high, a.dtype)
    # Dividing by -1, 0 or 1 is multiplying by it.
    return quotient if is_positive else where(divisor.equals(1), a * b, quotient)


def _shifted(bits: Tensor, count: Tensor | int, direction: str) -> Tensor:
    return op("BitShift", bits, tensor(count, UINT64), direction=direction)


def _shift(a: Tensor, count: Tensor, direction: str) -> Tensor:
    """Zeros come in, and a negative count is a huge one."""
    bits, count = cast(a, UINT64), cast(count, UINT64)
    if count.value is not None and (count.value < 64).all():
        return cast(_shifted(bits, count, direction), a.dtype)
    return where(count < 64, cast(_shifted(bits, minimum(count, 63), direction), a.dtype), 0)


def left_shift(a: Tensor, count: Tensor) -> Tensor:
    return _shift(a, count, "LEFT")


def right_shift(a: Tensor, count: Tensor) -> Tensor:
    if a.dtype == UINT64:
        return _shift(a, count, "RIGHT")
    sign = -cast(a < 0, a.dtype)
    return op("BitwiseXor", _shift(op("BitwiseXor", a, sign), count, "RIGHT"), sign)


def power(base: Tensor, exponent: Tensor) -> Tensor:
    """By repeated squaring, since onnxruntime's `Pow` goes through floats."""
    if _is_positive(exponent) and exponent.value is not None and not exponent.rank:
        result = base
        for bit in f"{int(exponent.value):b}"[1:]:
            result = result * result * base if bit == "1" else result * result
        return result
    base, exponent = expand_like(base, exponent), expand_like(exponent, base)
    check(all_of(exponent >= 0), "no integer is raised to a negative power")

    def turn(_: Tensor, result: Tensor, square: Tensor, bits: Tensor) -> list[Tensor]:
        half = bits / 2
        result = where(bits > half * 2, result * square, result)
        return [any_of(half > 0), result, square * square, half]

    return loop(64, [full_like(base, 1), base, exponent], turn)[0]


def _magnitude(x: Tensor) -> Tensor:
    return x if x.dtype == UINT64 else cast(abs(cast(x, INT64)), UINT64)


def gcd(a: Tensor, b: Tensor) -> Tensor:
    def turn(_: Tensor, x: Tensor, y: Tensor) -> list[Tensor]:
        rest = remainder(x, y)
        return [any_of(rest > 0), where(y > 0, y, x), rest]

    start = [_magnitude(expand_like(a, b)), _magnitude(expand_like(b, a))]
    return cast(loop(None, start, turn)[0], a.dtype)


def lcm(a: Tensor, b: Tensor) -> Tensor:
    x, y = _magnitude(a), _magnitude(b)
    return cast(floor_divide(x, gcd(x, y)) * y, a.dtype)


def bitwise_count(x: Tensor) -> Tensor:
    """Adds neighbouring fields of 1, 2, 4 and more bits."""
    bits = _magnitude(x)
    for width in (1, 2, 4, 8, 16, 32):
        mask = tensor((2**64 - 1) // (2**width + 1), UINT64)
        bits = op("BitwiseAnd", bits, mask) + op("BitwiseAnd", _shifted(bits, width, "RIGHT"), mask)
    return bits
