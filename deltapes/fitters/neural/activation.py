"""``tanh`` of SIMD lanes, to the last few bits, with one division."""

import math
from typing import Any

from deltapes.simd import _INTEGERS, _VECTOR, _call, _unary

#: exp(2u) = (even + odd) / (even − odd), with these coefficients of 1, u, …, u⁶ (Padé).
_PADE = [2**k * math.comb(6, k) / math.perm(12, k) for k in range(7)]
#: Past this, tanh is 1 in double precision.
_SATURATED = 20.0
#: Adding this rounds to a whole number n, and leaves the exponent of 2ⁿ in the lowest bits.
_ROUNDER = 1.5 * 2.0**52 + 1023


def _emit_tanh(builder: Any, x: Any) -> Any:
    """tanh x = (e − 1) / (e + 1), where e = 2ⁿ·exp(2u) and u = x − n ln √2."""

    def fma(a: Any, b: Any, c: Any) -> Any:
        return _call(builder, "fmuladd", a, b, c)

    def horner(coefficients: list[float], square: Any) -> Any:
        first, *rest = coefficients
        return fma(horner(rest, square), square, _VECTOR(first)) if rest else _VECTOR(first)

    for side, bound in (("<", _VECTOR(-_SATURATED)), (">", _VECTOR(_SATURATED))):
        x = builder.select(builder.fcmp_ordered(side, x, bound), bound, x)
    rounded = fma(x, _VECTOR(2 / math.log(2)), _VECTOR(_ROUNDER))
    u = fma(builder.fsub(rounded, _VECTOR(_ROUNDER)), _VECTOR(-math.log(2) / 2), x)
    power = builder.bitcast(builder.shl(builder.bitcast(rounded, _INTEGERS), _INTEGERS(52)), x.type)
    square = builder.fmul(u, u)
    even, odd = horner(_PADE[::2], square), builder.fmul(u, horner(_PADE[1::2], square))
    less, more = builder.fsub(power, _VECTOR(1.0)), builder.fadd(power, _VECTOR(1.0))
    above = fma(less, even, builder.fmul(more, odd))
    return builder.fdiv(above, fma(more, even, builder.fmul(less, odd)))


tanh = _unary(_emit_tanh)
