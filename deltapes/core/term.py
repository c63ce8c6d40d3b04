"""A term: one part of a surface. It is pure and immutable, so threads and models can share it.

``Term`` is the whole contract. Code that needs to know something of a term asks a method here, and
never tests the term's class. A term that is one kernel starts from ``Compiled``, one that holds
others from ``Composite``, and one that only finishes another's results from ``Wrapping``.
"""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.backends.jit import in_parallel
from deltapes.backends.routines import Routine, in_turn
from deltapes.backends.source.tracing import Code
from deltapes.core.batch import Batch
from deltapes.errors import DataError
from deltapes.molecule.clusters import Monomer
from deltapes.molecule.molecule import Molecule
from deltapes.storable import Storable

#: A frame's activity: it lies outside the training range, or a guard has changed its energy.
OUTSIDE, GUARDED = 1, 2
#: What kernels take for forces that are not wanted.
NO_FORCES = np.empty((0, 0, 3))
#: Threads share a batch in parts of at least this many frames, which repay the handing over.
GRAIN = 256
#: For each dataset of a fit, its molecule and the positions on which the fit can be trusted.
Covered = Sequence[tuple[Molecule, Array]]
#: Sets of monomers, each as their names in alphabetical order.
Bodies = frozenset[tuple[str, ...]]


class Summands(NamedTuple):
    """The bare terms that a term adds up, and each guard within it with the terms that it holds."""

    terms: tuple["Term", ...]
    guards: tuple[tuple[Any, range], ...] = ()


class Merged(NamedTuple):
    """One term for the energies and derivatives of a sum.

    ``with_parts(singly)`` gives its routine for a longer array of energies, in which those of all
    parts but the first follow the sum's.
    """

    total: "Term"
    with_parts: Callable[[bool], Routine]


@dataclass(slots=True)
class Result:
    """What a term gives for some frames.

    Attributes
    ----------
    energies : (frames,), eV
    forces : (frames, atoms, 3), eV/Å; None if they are not wanted
    activity : (frames,), 0, ``OUTSIDE`` or ``GUARDED``. A term may raise it, and never lowers it
    """

    energies: Array
    forces: Any
    activity: Indices

    @staticmethod
    def zeros(shape: tuple[int, ...], forces: bool) -> "Result":
        """Return zeros for positions of this shape."""
        vectors = np.zeros(shape) if forces else None
        return Result(np.zeros(shape[0]), vectors, np.zeros(shape[0], np.int8))

    @property
    def arrays(self) -> tuple[Array, Array, Indices]:
        """The energies, the forces and the activity, as kernels take them."""
        return self.energies, NO_FORCES if self.forces is None else self.forces, self.activity

    def part(self, frames: slice) -> "Result":
        """Return a view of some frames."""
        forces = None if self.forces is None else self.forces[frames]
        return Result(self.energies[frames], forces, self.activity[frames])

    def blank(self) -> "Result":
        """Return zeros of the same shapes, which share the activity."""
        forces = None if self.forces is None else np.zeros(self.forces.shape)
        return Result(np.zeros(len(self.energies)), forces, self.activity)

    def is_active(self) -> bool:
        """Return whether any frame has an activity."""
        # For one frame, this takes a tenth of the time of numpy's any().
        return self.activity.tobytes() != bytes(len(self.activity))


@dataclass(frozen=True, eq=False, repr=False)
class Uncached:
    """A dataclass that is copied without its caches, whose addresses hold in one process alone."""

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


@dataclass(frozen=True, eq=False, repr=False)
class Term(Uncached, Storable, ABC):
    """One part of a surface. A subclass is a frozen dataclass that writes ``fill``.

    Its fields are what a model file stores, and those that hold terms are its children. Every other
    method has a default, which mostly asks the children, so a term writes only what concerns it.
    """

    # Energies and their derivatives.

    @abstractmethod
    def fill(self, numbers: Indices, positions: Array, result: Result) -> None:
        """Write the energies and any forces of positions (frames, atoms, 3) into zeroed arrays.

        All arrays are contiguous, and the positions are float64. Kernels rely on that.
        """

    def routine(self, numbers: Indices, singly: bool) -> Routine | None:
        """Return ``fill`` as one compiled call, for one frame or any; None if it needs Python."""
        key = numbers.tobytes(), singly
        routines = self._routines
        if key not in routines:
            routines[key] = self._routine(numbers, singly)
        return routines[key]

    def _routine(self, numbers: Indices, singly: bool) -> Routine | None:
        return None

    @cached_property
    def _routines(self) -> dict[tuple[bytes, bool], Routine | None]:
        return {}

    @property
    def summands(self) -> Summands:
        """What the term is a sum of, wherever no guard acts."""
        return Summands((self,))

    @cached_property
    def merged(self) -> "Merged | None":
        """Its summands as one term, if they are several and can share their work."""
        first, *others = self.summands.terms
        return first.merged_with(others) if others else None

    def merged_with(self, others: Sequence["Term"]) -> "Merged | None":
        """Return the sum with others as one term, if they can share their work."""
        return None

    def run(self, numbers: Indices, positions: Array, forces: bool = True) -> Result:
        """Return the result for positions (frames, atoms, 3), on all cores if they are many.

        A term calls ``fill`` on its children, since threads would wait for each other here.
        """
        x = np.ascontiguousarray(positions, np.float64)
        result = Result.zeros(x.shape, forces)
        if len(x) < 2 * GRAIN or not self.built_in:
            self.fill(numbers, x, result)
        else:
            self.routine(numbers, False)  # Otherwise each thread would build it.
            in_parallel(lambda part: self.fill(numbers, x[part], result.part(part)), len(x), GRAIN)
        return result

    def energies(self, numbers: Indices, positions: Array) -> Array:
        """Return the energies (frames,) alone."""
        return self.run(numbers, positions, forces=False).energies

    def hessians(self, numbers: Indices, positions: Array) -> Array:
        """Return the Hessians (frames, 3N, 3N), by default from differences of the forces."""
        axes = np.eye(3 * len(numbers))
        # This is the five-point formula, whose error falls as the fourth power of its step.
        return np.array([self.differences(numbers, x, axes, 0.003, (-1, 8)) for x in positions])

    def differences(
        self, numbers: Indices, x: Array, directions: Array, step: float, weights: tuple[int, ...]
    ) -> Array:
        """Return a Hessian within orthonormal directions (directions, 3N), by central differences.

        ``weights`` belong to the forces at …, two and one steps (Å) from the geometry x.
        """
        lengths = step * np.arange(len(weights), 0, -1)
        moves = np.multiply.outer([lengths, -lengths], directions)
        forces = self.run(numbers, x + moves.reshape(-1, *x.shape)).forces
        ahead, behind = np.tensordot(weights, forces.reshape(moves.shape), (0, 1))
        inner = (behind - ahead) @ directions.T / (2 * np.dot(weights, lengths))
        return directions.T @ (inner + inner.T) @ directions / 2

    def export(self, code: Code, numbers: Indices, positions: Any, result: Result) -> None:
        """Write what ``fill`` does as source code, with ``code.call(kernel, *arguments)``."""
        raise DataError(f"{self!r} cannot be exported as source code")

    def prepared(self, batch: Batch) -> "Term":
        """Return a term for any molecule, set to the bonds and the electronic state of a batch."""
        return self.map(lambda child: child.prepared(batch))

    @property
    def built_in(self) -> bool:
        """Whether the term is quick, and safe on threads, which a user's calculator is not."""
        return all(child.built_in for child in self.children)

    @property
    def noisy(self) -> bool:
        """Whether it holds an ASE calculator, whose energies are only as smooth as it converges."""
        return any(child.noisy for child in self.children)

    @property
    def crude(self) -> bool:
        """Whether the term is a crude baseline, which stands for no level of theory."""
        return bool(self.children) and all(child.crude for child in self.children)

    @property
    def morse_range(self) -> float:
        """The range (Å) of the term's Morse variables, the longest if several; 0 without any."""
        return max((child.morse_range for child in self.children), default=0.0)

    def screened(self, morse_range: float) -> "Term":
        """Return it without any Coulomb tail that variables of this range (Å) cannot cancel.

        This does not pass on: a Coulomb term within a fitted model is balanced by its correction.
        """
        return self

    # The uncertainty.

    def variances(self, numbers: Indices, positions: Array) -> Array | None:
        """Return the variances (frames,) of the energies' errors; None if there is no estimate."""
        return total_variance(child.variances(numbers, positions) for child in self.children)

    def draws(self, numbers: Indices, positions: Array) -> Array:
        """Return (frames, draws): random errors of the surface, each smooth from frame to frame.

        The variance of anything that is linear in the surface is the sum of its squares over the
        draws. A term with no uncertainty has none.
        """
        parts = (child.draws(numbers, positions) for child in self.children)
        return np.hstack([np.zeros((len(positions), 0)), *parts])

    # The guard.

    @property
    def bounded(self) -> bool:
        """Whether the term is bounded below as it is, so that it needs no guard."""
        return bool(self.children) and all(child.bounded for child in self.children)

    def with_own_guard(self, covered: Covered) -> "Term":
        """Return a bare fit with the guard that is built into its kind, if it has one."""
        return self

    def unguarded(self) -> "Term":
        """Return the term without its guards."""
        return self.map(lambda child: child.unguarded())

    def extended(self, numbers: Indices, positions: Array) -> "Term":
        """Return the term with its guards extended, so that they leave these frames alone."""
        return self.map(lambda child: child.extended(numbers, positions))

    @property
    def uncorrected(self) -> "Term | None":
        """The baseline of a Δ-model, as it stands within any guard; None for another term."""
        return None

    @property
    def lowest_energy(self) -> float | None:
        """The energy of the term's minimum, if it has a floor there."""
        return None

    @property
    def known_minima(self) -> Array | None:
        """The minima (minima, atoms, 3) that its guard leaves alone, if it has kept them."""
        return None

    # Many-body expansions.

    @property
    def monomer_kinds(self) -> tuple[Monomer, ...]:
        """The kinds of monomer of the expansion within. A correction's include its baseline's."""
        return max((child.monomer_kinds for child in self.children), key=len, default=())

    @property
    def bodies(self) -> Bodies:
        """The monomers, pairs and larger sets for which an expansion within has terms."""
        return frozenset().union(*(child.bodies for child in self.children))

    @property
    def monomer_reach(self) -> float:
        """The distance (Å) between centroids past which an n-body term no longer joins monomers."""
        return np.inf

    def without_bodies(self, bodies: Bodies) -> "Term":
        """Return the term, less what the expansions within have for these sets of monomers."""
        return self.map(lambda child: child.without_bodies(bodies))

    def of_order(self, order: int) -> "Term":
        """Return the n-body part of an expansion, or of a sum of them."""
        raise DataError(f"{self!r} is no many-body expansion, so it has no n-body energies")

    # The tree of terms.

    @cached_property
    def children(self) -> tuple["Term", ...]:
        """The terms that its fields hold."""
        return tuple(child for held in self._holding.values() for child in held)

    def map(self, function: Callable[["Term"], "Term"]) -> Self:
        """Return the term with a function applied to each child; itself if none changes."""
        changes: dict[str, Any] = {}
        for name, held in self._holding.items():
            mapped = tuple(map(function, held))
            if any(map(operator.is_not, mapped, held)):
                changes[name] = mapped if isinstance(getattr(self, name), tuple) else mapped[0]
        return replace(self, **changes) if changes else self

    @cached_property
    def _holding(self) -> dict[str, tuple["Term", ...]]:
        """The terms in each field that is a term or a tuple of them."""
        values = self.__getstate__().items()
        tuples = {name: value if isinstance(value, tuple) else (value,) for name, value in values}
        return {name: held for name, held in tuples.items() if held and isinstance(held[0], Term)}


class Compiled(Term):
    """A term that one kernel evaluates, in Python and in exported code alike."""

    @abstractmethod
    def _routine(self, numbers: Indices, singly: bool) -> Routine:
        """Return the kernel with its tables."""

    def fill(self, numbers: Indices, positions: Array, result: Result) -> None:
        routine: Any = self.routine(numbers, len(positions) == 1)
        routine.run(positions, *result.arrays)

    def export(self, code: Code, numbers: Indices, positions: Any, result: Result) -> None:
        routine: Any = self.routine(numbers, False)
        code.run(routine, positions, *result.arrays)


class Composite(Term):
    """A term of other terms. It is one compiled call, unless one of them needs Python."""

    @abstractmethod
    def _fill_in_python(self, numbers: Indices, positions: Array, result: Result) -> None:
        """Do what the routine would, by ``fill`` of the children."""

    def fill(self, numbers: Indices, positions: Array, result: Result) -> None:
        routine = self.routine(numbers, len(positions) == 1)
        if routine is None:
            self._fill_in_python(numbers, positions, result)
        else:
            routine.run(positions, *result.arrays)


@dataclass(frozen=True, eq=False, repr=False)
class Wrapping(Composite):
    """A term whose kernel turns the results of an ``inner`` term into its own."""

    inner: Term

    @property
    @abstractmethod
    def _finish(self) -> Routine:
        """The kernel with its tables."""

    def _routine(self, numbers: Indices, singly: bool) -> Routine | None:
        inner = self.inner.routine(numbers, singly)
        return inner and in_turn(inner, self._finish)

    def _fill_in_python(self, numbers: Indices, positions: Array, result: Result) -> None:
        self.inner.fill(numbers, positions, result)
        self._finish.run(positions, *result.arrays)

    def export(self, code: Code, numbers: Indices, positions: Any, result: Result) -> None:
        self.inner.export(code, numbers, positions, result)
        code.run(self._finish, positions, *result.arrays)


def total_variance(estimates: Iterable[Array | None]) -> Array | None:
    """Return the sum of those independent variances that are known; None if none is."""
    known = [estimate for estimate in estimates if estimate is not None]
    return np.sum(known, axis=0) if known else None
