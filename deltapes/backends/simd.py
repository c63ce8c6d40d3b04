"""Eight numbers in one: a vector type for kernels that keep a geometry in each SIMD lane.

Inside a kernel, lanes add, multiply and divide like floats and mix with them, so one function
serves a single geometry and eight. LLVM splits the vectors where registers are narrower.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from deltapes.arrays import Array
from deltapes.backends.jit import kernel

intrinsic: Callable[..., Any] = extending.intrinsic

LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(64), LANES)


class LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("lanes")


_lanes = LanesType()


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: LanesType) -> None:
        super().__init__(manager, kind, _VECTOR)


@kernel
def aligned_zeros(rows: int) -> Array:
    """Return zeros (rows, LANES) that ``as_lanes`` accepts."""
    raw = np.zeros((rows + 1) * LANES)
    skip = (-np.int64(raw.ctypes.data) // 8) % LANES
    return raw[skip : skip + rows * LANES].reshape(rows, LANES)


@intrinsic
def as_lanes(_: Any, array: Any) -> Any:
    """View the rows of an aligned array as lanes. The caller keeps the array alive."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        return builder.bitcast(data, _VECTOR.as_pointer())

    return types.CPointer(_lanes)(array), generate


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """Return ``LANES`` numbers of a contiguous array, from a flat index on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), _VECTOR.as_pointer())
        return builder.load(address, align=8)

    return _lanes(array, types.intp), generate


def _spread(builder: Any, value: Any) -> Any:
    """Return a float in every lane; lanes stay as they are."""
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _call(builder: Any, name: str, *arguments: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(arguments))
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f64")
    return builder.call(function, arguments)


def _unary(emit: Callable[..., Any], result: Any = _lanes) -> Any:
    @intrinsic
    def compiled(_: Any, x: Any) -> Any:
        return result(x), lambda _, builder, __, args: emit(builder, _spread(builder, args[0]))

    return compiled


def _define_operator(instruction: str, *operators: Any) -> None:
    @intrinsic
    def compiled(_: Any, x: Any, y: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            operands = (_spread(builder, argument) for argument in arguments)
            return getattr(builder, instruction)(*operands, flags=["contract"])

        return _lanes(x, y), generate

    def implement(x, y):  # type: ignore[no-untyped-def]
        if _lanes in (x, y) and {x, y} <= {_lanes, types.float64}:
            return lambda x, y: compiled(x, y)

    for each in operators:
        overload(each)(implement)


def _clip(builder: Any, x: Any, size: float) -> Any:
    for side, bound in (("<", _VECTOR(-size)), (">", _VECTOR(size))):
        x = builder.select(builder.fcmp_ordered(side, x, bound), bound, x)
    return x


def _split(builder: Any, x: Any) -> tuple[Any, Any]:
    """Return 2ⁿ and u of exp(x) = 2ⁿ·exp(u), with |u| ≤ ln √2."""
    n = _call(builder, "rint", builder.fmul(x, _VECTOR(1 / math.log(2))))
    # Adding 2⁵² leaves the biased exponent of 2ⁿ in the lowest bits.
    exponent = builder.bitcast(builder.fadd(n, _VECTOR(2.0**52 + 1023)), _INTEGERS)
    power = builder.bitcast(builder.shl(exponent, _INTEGERS(52)), _VECTOR)
    return power, _call(builder, "fmuladd", n, _VECTOR(-math.log(2)), x)


def _horner(builder: Any, coefficients: list[float], x: Any) -> Any:
    first, *rest = coefficients
    if not rest:
        return _VECTOR(first)
    return _call(builder, "fmuladd", _horner(builder, rest, x), x, _VECTOR(first))


def _emit_exp(builder: Any, x: Any) -> Any:
    power, u = _split(builder, _clip(builder, x, 700.0))
    return builder.fmul(power, _horner(builder, [1 / math.factorial(k) for k in range(14)], u))


def _emit_tanh(builder: Any, x: Any) -> Any:
    """tanh x = (exp 2x − 1) / (exp 2x + 1), with Padé's exp u = (even + odd) / (even − odd)."""
    pade = [math.comb(6, k) / math.perm(12, k) for k in range(7)]
    power, u = _split(builder, _clip(builder, builder.fadd(x, x), 40.0))
    square = builder.fmul(u, u)
    even = _horner(builder, pade[::2], square)
    odd = builder.fmul(u, _horner(builder, pade[1::2], square))
    less, more = builder.fsub(power, _VECTOR(1.0)), builder.fadd(power, _VECTOR(1.0))
    above = _call(builder, "fmuladd", less, even, builder.fmul(more, odd))
    return builder.fdiv(above, _call(builder, "fmuladd", more, even, builder.fmul(less, odd)))


def _emit_total(builder: Any, x: Any) -> Any:
    while (half := x.type.count // 2) > 0:
        masks = ir.VectorType(ir.IntType(32), half)
        low, high = masks(list(range(half))), masks(list(range(half, 2 * half)))
        x = builder.fadd(builder.shuffle_vector(x, x, low), builder.shuffle_vector(x, x, high))
    return builder.extract_element(x, ir.IntType(32)(0))


def _define_function(function: Any, compiled: Any) -> None:
    @overload(function)
    def implement(x):  # type: ignore[no-untyped-def]
        if x == _lanes:
            return lambda x: compiled(x)


#: ``spread(x)`` is the float x in every lane, and ``total(lanes)`` the sum over the lanes.
spread = _unary(lambda builder, x: x)
total = _unary(_emit_total, types.float64)
tanh = _unary(_emit_tanh)
#: ``negative_part(x)`` is ``min(x, 0)``.
negative_part = _unary(
    lambda builder, x: builder.select(builder.fcmp_ordered("<", x, _VECTOR(0.0)), x, _VECTOR(0.0))
)

_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul, operator.imul)
_define_operator("fdiv", operator.truediv)
_define_function(math.sqrt, _unary(lambda builder, x: _call(builder, "sqrt", x)))
_define_function(math.exp, _exp := _unary(_emit_exp))
_define_function(np.exp, _exp)
