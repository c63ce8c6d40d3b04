"""Eight numbers in one: a vector type for kernels that keep a geometry in each SIMD lane.

Inside a kernel, lanes add, multiply and divide like floats and mix with them, so one function
serves a single geometry and eight. LLVM splits the vectors where registers are narrower.

Lanes have no comparisons, powers or integer operands. A new function of them is an emitter of LLVM
code, wrapped by ``_unary``. Exported code needs its name in ``source/tracing.py`` too.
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
from numba.extending import models, overload, register_model

from deltapes.arrays import Array
from deltapes.backends.jit import kernel

intrinsic: Callable[..., Any] = extending.intrinsic
#: A float or lanes, and a flat array of either. Only kernels can hold lanes.
Number = Any
Numbers = Any

LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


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


def _llvm(name: str, builder: Any, *arguments: Any) -> Any:
    """Call one of LLVM's own functions on floats or on vectors of them."""
    kind = arguments[0].type
    suffix = "f64" if kind == ir.DoubleType() else f"v{kind.count}f64"
    signature = ir.FunctionType(kind, [kind] * len(arguments))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return builder.call(function, arguments)


def _arithmetic(instruction: str, builder: Any, x: Any, y: Any) -> Any:
    return getattr(builder, instruction)(x, y, flags=["contract"])


def _unary(emit: Callable[..., Any], result: Any = None) -> Any:
    """Return a function of a float or of lanes. By default, its result has the same type."""

    @intrinsic
    def compiled(_: Any, x: Any) -> Any:
        return (result or x)(x), lambda _, builder, __, arguments: emit(builder, *arguments)

    return compiled


def _define_function(function: Any, compiled: Any) -> None:
    """Let one of Python's functions take lanes."""

    @overload(function)
    def implement(x):  # type: ignore[no-untyped-def]
        if x == _lanes:
            return lambda x: compiled(x)


def _define_operator(emit: Callable[..., Any], *operators: Any) -> None:
    """Let some of Python's operators take lanes on either side, and a float on the other."""

    @intrinsic
    def compiled(_: Any, x: Any, y: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return emit(builder, *(_spread(builder, argument) for argument in arguments))

        return _lanes(x, y), generate

    def implement(x, y):  # type: ignore[no-untyped-def]
        if _lanes in (x, y) and {x, y} <= {_lanes, types.float64}:
            return lambda x, y: compiled(x, y)

    for each in operators:
        overload(each)(implement)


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
    return builder.fmul(power, _horner(builder, [1 / math.factorial(k) for k in range(14)], u))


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
    while x.type.count > 1:
        half = x.type.count // 2
        masks = ir.VectorType(ir.IntType(32), half)
        low, high = masks(list(range(half))), masks(list(range(half, 2 * half)))
        x = builder.fadd(builder.shuffle_vector(x, x, low), builder.shuffle_vector(x, x, high))
    return builder.extract_element(x, ir.IntType(32)(0))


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

_define_operator(partial(_arithmetic, "fadd"), operator.add, operator.iadd)
_define_operator(partial(_arithmetic, "fsub"), operator.sub, operator.isub)
_define_operator(partial(_arithmetic, "fmul"), operator.mul, operator.imul)
_define_operator(partial(_arithmetic, "fdiv"), operator.truediv)
_define_operator(partial(_llvm, "maxnum"), max)
_define_function(np.sqrt, _unary(partial(_llvm, "sqrt")))
_define_function(np.exp, exp)
