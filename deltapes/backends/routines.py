"""Kernels that are bound to their tables, and that call each other by address.

A term's kernel is ``kernel(box, positions, energies, forces, activity)``, and finds its tables in
``box.tables``. A ``Routine`` binds the two. It can stand in another's tables, so a whole tree of
terms is one call from Python, while each kernel is compiled once for all trees.

Nothing checks the types of a routine's arrays, so they must be contiguous, as ``Term.run`` makes
them.
"""

from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import Any

import numba
import numpy as np
from numba import extending, types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate

from deltapes.arrays import Array, Indices
from deltapes.backends.jit import borrowing, kernel

intrinsic: Callable[..., Any] = extending.intrinsic
_VECTORS = types.float64[:, :, ::1]
#: The types of the positions, the energies, the forces and the activity.
ARRAYS = _VECTORS, types.float64[::1], _VECTORS, types.int8[::1]


class Box:
    """Tables, laid out in memory as numba holds a tuple. A kernel gets them by their address.

    They are arrays, floats, integers and tuples of those. Another box becomes its address, and a
    list of boxes an array of addresses.
    """

    _numba_type_ = types.int64

    def __init__(self, tables: tuple[Any, ...]) -> None:
        self.tables = tables
        self._packed: list[tuple[object, Indices]] = []

    @property
    def address(self) -> int:
        """Where the tables lie, for as long as the box lives."""
        if not self._packed:
            plain = _plain(self.tables)
            self._packed.append((plain, np.array([*self._header(plain), *_words(plain)], np.int64)))
        # Two threads may both have packed them, and all use the first.
        return self._packed[0][1].ctypes.data

    def _header(self, plain: tuple[Any, ...]) -> list[int]:
        return []

    def __reduce__(self) -> Any:
        raise TypeError("a box holds addresses, and so cannot be copied: build another")


class Routine(Box):
    """A kernel with its tables. It is compiled when it is first needed."""

    def __init__(self, compiled: Any, tables: tuple[Any, ...]) -> None:
        super().__init__(tables)
        self.kernel = compiled

    @cached_property
    def run(self) -> Callable[[Array, Array, Array, Indices], None]:
        """The routine as a function of the positions, the energies, the forces and the activity."""
        return partial(entry(_run, types.int64, *ARRAYS), self.address)

    def _header(self, plain: tuple[Any, ...]) -> list[int]:
        return [_address_of(self.kernel, _BoxType(numba.typeof(plain)))]


@cache
def entry(compiled: Any, *signature: Any) -> Callable[..., Any]:
    """Return a kernel for one signature, without the dispatch that takes half a microsecond."""
    return compiled.compile(signature)


@cache
def _address_of(compiled: Any, box: Any) -> int:
    signature = box, *ARRAYS
    compiled.by_address.compile(signature)
    code = compiled.by_address.overloads[signature]
    return code.library.get_pointer_to_function(code.fndesc.llvm_func_name)


def _plain(table: Any) -> Any:
    """Return a table with addresses in place of boxes."""
    if isinstance(table, tuple):
        return getattr(type(table), "_make", tuple)(map(_plain, table))
    if isinstance(table, list):
        return np.array([_plain(box) for box in table], np.int64)
    if isinstance(table, Box):
        return table.address
    if isinstance(table, np.ndarray):
        return table
    return float(table) if isinstance(table, float | np.floating) else int(table)


def _words(table: Any) -> list[int]:
    """Return a table's memory. An array is as in numba's ``_arraystruct.h``, and has no owner."""
    if isinstance(table, tuple):
        return [word for part in table for word in _words(part)]
    if isinstance(table, np.ndarray):
        return [0, 0, table.size, table.itemsize, table.ctypes.data, *table.shape, *table.strides]
    return [np.array(table).view(np.int64).item()]


class _BoxType(types.Type):
    """numba's type for the address of tables of a known type."""

    def __init__(self, tables: Any) -> None:
        self.tables = tables
        super().__init__(f"box({tables})")


extending.register_model(_BoxType)(partial(extending.models.PrimitiveModel, be_type=cgutils.intp_t))


@intrinsic
def opened(_: Any, address: Any, like: Any) -> Any:
    """Return the tables of the box at an address, whose types are those of other tables."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _load(context, builder, like, arguments[0])

    return like(types.int64, like), generate


@extending.infer_getattr
class _BoxAttributes(AttributeTemplate):
    key = _BoxType

    def resolve_tables(self, box: _BoxType) -> Any:
        return box.tables


@extending.lower_getattr(_BoxType, "tables")
def _tables(context: Any, builder: Any, box: _BoxType, address: Any) -> Any:
    return _load(context, builder, box.tables, address)


def _load(context: Any, builder: Any, kind: Any, address: Any) -> Any:
    pointer = builder.inttoptr(address, context.get_data_type(kind).as_pointer())
    return context.unpack_value(builder, kind, pointer)


@intrinsic
def call(_: Any, routine: Any, positions: Any, energies: Any, forces: Any, activity: Any) -> Any:
    """Run the routine at an address. Its memory holds its kernel's address, and then its tables."""
    kinds = types.int64, *ARRAYS

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, *arrays = arguments
        convention = context.call_conv
        kind = convention.get_function_type(types.none, kinds).as_pointer()
        function = builder.inttoptr(_load(context, builder, types.int64, address), kind)
        box = builder.add(address, address.type(8))
        status, _ = convention.call_function(builder, function, types.none, kinds, [box, *arrays])
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return context.get_dummy_value()

    return types.none(*kinds), generate


@borrowing
def _run(routine: int, positions: Array, energies: Array, forces: Array, activity: Indices) -> None:
    call(routine, positions, energies, forces, activity)


def in_turn(first: Routine, second: Routine) -> Routine:
    """Return the routine in which the second goes on with the results of the first."""
    return Routine(_in_turn, (first, second))


def added(first: Routine, second: Routine) -> Routine:
    """Return the routine of a sum, whose parts both start from zeros."""
    return Routine(_added, (first, second))


@borrowing
def _in_turn(box: Any, positions: Array, energies: Array, forces: Array, activity: Indices) -> None:
    first, second = box.tables
    call(first, positions, energies, forces, activity)
    call(second, positions, energies, forces, activity)


@kernel
def _added(box: Any, positions: Array, energies: Array, forces: Array, activity: Indices) -> None:
    first, second = box.tables
    call(first, positions, energies, forces, activity)
    more_energies = np.zeros(len(energies))
    more_forces = np.zeros(forces.shape)
    call(second, positions, more_energies, more_forces, activity)
    for frame in range(len(energies)):
        energies[frame] += more_energies[frame]
    for place in range(forces.size):
        forces.flat[place] += more_forces.flat[place]
