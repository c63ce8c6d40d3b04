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
from deltapes.jit import kernel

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


def _emit_exp(builder: Any, x: Any) -> Any:
    """exp(x) = 2ⁿ·exp(x − n ln 2), the last by its series, for x ≤ 700."""
    floor = _VECTOR(-700.0)
    x = builder.select(builder.fcmp_ordered("<", x, floor), floor, x)
    n = _call(builder, "rint", builder.fmul(x, _VECTOR(1 / math.log(2))))
    rest = _call(builder, "fmuladd", n, _VECTOR(-math.log(2)), x)
    series = _VECTOR(1 / math.factorial(13))
    for power in reversed(range(13)):
        series = _call(builder, "fmuladd", series, rest, _VECTOR(1 / math.factorial(power)))
    # Adding 2⁵² leaves the biased exponent of 2ⁿ in the lowest bits.
    exponent = builder.bitcast(builder.fadd(n, _VECTOR(2.0**52 + 1023)), _INTEGERS)
    power_of_two = builder.shl(exponent, _INTEGERS(52))
    return builder.fmul(series, builder.bitcast(power_of_two, _VECTOR))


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

_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul, operator.imul)
_define_operator("fdiv", operator.truediv)
_define_function(math.sqrt, _unary(lambda builder, x: _call(builder, "sqrt", x)))
_define_function(math.exp, _unary(_emit_exp))
