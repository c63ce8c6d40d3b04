"""Eight numbers in one: a vector type for kernels that keep a geometry in each SIMD lane.

Inside a kernel, lanes add, multiply and divide like floats and mix with them, so one function
serves a single geometry and eight. LLVM splits the vectors where registers are narrower.

Lanes have no comparisons, powers or integer operands. A new function of them is an emitter of LLVM
code, which ``_define`` gives to one of Python's functions, or ``_unary`` makes a function of its
own. Exported code needs its name in ``source/tracing.py`` too.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from deltapes.arrays import Array
from deltapes.backends.jit import kernel

intrinsic: Callable[..., Any] = extending.intrinsic
#: A float or lanes, and a flat array of either. Only kernels can hold lanes.
Number = Any
Numbers = Any

LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class LanesType(types.Type):
    """numba's type for lanes, which LLVM holds as a vector."""


_lanes = LanesType("lanes")
register_model(LanesType)(partial(models.PrimitiveModel, be_type=_VECTOR))


@kernel
def aligned(rows: int) -> Array:
    """Return an unset array (rows, LANES) that ``as_lanes`` accepts."""
    raw = np.empty((rows + 1) * LANES)
    skip = (-np.int64(raw.ctypes.data) // 8) % LANES
    return raw[skip : skip + rows * LANES].reshape(rows, LANES)


def aligned_zeros(rows: int) -> Array:
    """Return such an array of zeros, outside a kernel."""
    array = aligned.py_func(rows)
    array.fill(0.0)
    return array


@intrinsic
def as_lanes(_: Any, array: Any) -> Any:
    """View the rows of an aligned array as lanes. The caller keeps the array alive."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        return builder.bitcast(data, _VECTOR.as_pointer())

    return types.CPointer(_lanes)(array), generate


def _spread(builder: Any, value: Any) -> Any:
    """Return a float in every lane; lanes stay as they are."""
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _llvm(name: str, builder: Any, *arguments: Any) -> Any:
    """Call one of LLVM's own functions on floats or on vectors of them."""
    kind = arguments[0].type
    suffix = "f64" if kind == ir.DoubleType() else f"v{kind.count}f64"
    signature = ir.FunctionType(kind, [kind] * len(arguments))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return builder.call(function, arguments)


def _unary(emit: Callable[..., Any], result: Any = None) -> Any:
    """Return a function of a float or of lanes. By default, its result has the same type."""

    @intrinsic
    def compiled(_: Any, x: Any) -> Any:
        return (result or x)(x), lambda _, builder, __, arguments: emit(builder, *arguments)

    return compiled


def _define(emit: Callable[..., Any], *functions: Any) -> None:
    """Let some of Python's functions or operators take lanes, alone or beside lanes or a float."""
    operands = [(_lanes,), (_lanes, _lanes), (_lanes, types.float64), (types.float64, _lanes)]

    def result_type(x: Any, y: Any = None) -> Any:
        return _lanes if ((x,) if y is None else (x, y)) in operands else None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit(builder, *(_spread(builder, argument) for argument in arguments))

    for function in functions:
        type_callable(function)(lambda context: result_type)
        for kinds in operands:
            lower_builtin(function, *kinds)(generate)


def _clip(builder: Any, x: Any, size: float) -> Any:
    for side, bound in (("<", x.type(-size)), (">", x.type(size))):
        x = builder.select(builder.fcmp_ordered(side, x, bound), bound, x)
    return x


def _split(builder: Any, x: Any) -> tuple[Any, Any]:
    """Return 2ⁿ and u of exp(x) = 2ⁿ·exp(u), with |u| ≤ ln √2."""
    real = x.type
    integer = ir.VectorType(ir.IntType(64), LANES) if real == _VECTOR else ir.IntType(64)
    n = _llvm("rint", builder, builder.fmul(x, real(1 / math.log(2))))
    # Adding 2⁵² leaves the biased exponent of 2ⁿ in the lowest bits.
    exponent = builder.bitcast(builder.fadd(n, real(2.0**52 + 1023)), integer)
    power = builder.bitcast(builder.shl(exponent, integer(52)), real)
    return power, _llvm("fmuladd", builder, n, real(-math.log(2)), x)


def _horner(builder: Any, coefficients: list[float], x: Any) -> Any:
    value = x.type(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        value = _llvm("fmuladd", builder, value, x, x.type(coefficient))
    return value


def _emit_exp(builder: Any, x: Any) -> Any:
    """Fourteen terms of Taylor's series reach double precision for |u| ≤ ln √2."""
    power, u = _split(builder, _clip(builder, x, 700.0))
    series = [1 / math.factorial(k) for k in range(14)]
    # The even and the odd terms do not wait for each other.
    square = builder.fmul(u, u)
    even, odd = (_horner(builder, series[first::2], square) for first in (0, 1))
    return builder.fmul(power, _llvm("fmuladd", builder, odd, u, even))


def _emit_tanh(builder: Any, x: Any) -> Any:
    """tanh x = (exp 2x − 1) / (exp 2x + 1), with Padé's exp u = (even + odd) / (even − odd)."""
    pade = [math.comb(6, k) / math.perm(12, k) for k in range(7)]
    power, u = _split(builder, _clip(builder, builder.fadd(x, x), 40.0))
    square = builder.fmul(u, u)
    even = _horner(builder, pade[::2], square)
    odd = builder.fmul(u, _horner(builder, pade[1::2], square))
    minus = builder.fsub(power, x.type(1.0))
    plus = builder.fadd(power, x.type(1.0))
    numerator = _llvm("fmuladd", builder, minus, even, builder.fmul(plus, odd))
    denominator = _llvm("fmuladd", builder, plus, even, builder.fmul(minus, odd))
    return builder.fdiv(numerator, denominator)


def _emit_total(builder: Any, x: Any) -> Any:
    real = ir.DoubleType()
    signature = ir.FunctionType(real, [real, _VECTOR])
    name = f"llvm.vector.reduce.fadd.v{LANES}f64"
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, [real(-0.0), x], fastmath=["reassoc"])


def _emit_any_negative(builder: Any, x: Any) -> Any:
    bits = ir.IntType(LANES if x.type == _VECTOR else 1)
    signs = builder.bitcast(builder.fcmp_ordered("<", x, x.type(0.0)), bits)
    return builder.icmp_unsigned("!=", signs, bits(0))


#: ``spread(x)`` is the float x in every lane, and ``total(lanes)`` the sum over the lanes.
spread = _unary(_spread, _lanes)
total = _unary(_emit_total, types.float64)
#: These take a float or lanes. LLVM can vectorise a loop over this ``exp``, unlike C's.
exp = _unary(_emit_exp)
tanh = _unary(_emit_tanh)
zero_like = _unary(lambda builder, x: x.type(0.0))
any_negative = _unary(_emit_any_negative, types.boolean)

_define(partial(ir.IRBuilder.fadd, flags=["contract"]), operator.add, operator.iadd)
_define(partial(ir.IRBuilder.fsub, flags=["contract"]), operator.sub, operator.isub)
_define(partial(ir.IRBuilder.fmul, flags=["contract"]), operator.mul, operator.imul)
_define(partial(ir.IRBuilder.fdiv, flags=["contract"]), operator.truediv)
_define(partial(_llvm, "maxnum"), max)
_define(partial(_llvm, "sqrt"), np.sqrt)
_define(_emit_exp, np.exp)
