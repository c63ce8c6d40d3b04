"""A term: one part of a surface. It is pure and immutable, so threads and models can share it."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.backends.jit import in_parallel
from deltapes.backends.source.tracing import Code
from deltapes.core.batch import Batch
from deltapes.errors import DataError
from deltapes.storable import Storable

#: A frame's activity: it lies outside the training range, or a guard has changed its energy.
OUTSIDE, GUARDED = 1, 2
#: Stands for ``None`` in kernels whose types are fixed.
NO_FORCES = np.empty((0, 0, 3))
#: Threads share a batch in parts of at least this many frames.
GRAIN = 256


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

    def blank(self) -> "Result":
        """Return zeros of the same shapes, which share the activity."""
        forces = None if self.forces is None else np.zeros(self.forces.shape)
        return Result(np.zeros(len(self.energies)), forces, self.activity)

    def is_active(self) -> bool:
        # For one frame, this takes a tenth of the time of numpy's any().
        return self.activity.tobytes() != bytes(len(self.activity))


@dataclass(frozen=True, eq=False, repr=False)
class Term(Storable, ABC):
    """One part of a surface. A subclass is a frozen dataclass that writes ``fill``.

    Its fields are what a model file stores, and those that hold terms are its children. The other
    methods pass on to the children, so a term overrides only those that concern it.
    """

    #: Whether the term is a crude baseline, which stands for no level of theory.
    crude = False

    @abstractmethod
    def fill(self, numbers: Indices, positions: Array, result: Result) -> None:
        """Write the energies and any forces of positions (frames, atoms, 3) into zeroed arrays."""

    def run(self, numbers: Indices, positions: Array, forces: bool = True) -> Result:
        """Return the result for positions (frames, atoms, 3), on all cores if they are many."""
        positions, count = np.ascontiguousarray(positions, np.float64), len(positions)
        vectors = np.zeros(positions.shape) if forces else None
        result = Result(np.zeros(count), vectors, np.zeros(count, np.int8))
        if count < 2 * GRAIN or not self.built_in:
            self.fill(numbers, positions, result)
        else:
            in_parallel(partial(self._fill_part, numbers, positions, result), count, GRAIN)
        return result

    def _fill_part(self, numbers: Indices, positions: Array, whole: Result, part: slice) -> None:
        forces = None if whole.forces is None else whole.forces[part]
        self.fill(
            numbers, positions[part], Result(whole.energies[part], forces, whole.activity[part])
        )

    def energies(self, numbers: Indices, positions: Array) -> Array:
        """Return the energies (frames,) alone."""
        return self.run(numbers, positions, forces=False).energies

    def hessians(self, numbers: Indices, positions: Array) -> Array:
        """Return the Hessians (frames, 3N, 3N), by default from differences of the forces."""
        axes = np.eye(3 * len(numbers))
        return np.array([self.differences(numbers, x, axes, 0.003, (-1, 8)) for x in positions])

    def differences(
        self, numbers: Indices, x: Array, directions: Array, step: float, weights: tuple[int, ...]
    ) -> Array:
        """Return a Hessian within orthonormal directions (directions, 3N), by central differences.

        ``weights`` belong to the forces at …, two and one steps from the geometry x.
        """
        lengths = step * np.arange(len(weights), 0, -1)
        moves = np.multiply.outer([lengths, -lengths], directions)
        forces = self.run(numbers, x + moves.reshape(-1, *x.shape)).forces
        ahead, behind = np.tensordot(weights, forces.reshape(moves.shape), (0, 1))
        inner = (behind - ahead) @ directions.T / (2 * np.dot(weights, lengths))
        return directions.T @ (inner + inner.T) @ directions / 2

    def variances(self, numbers: Indices, positions: Array) -> Array | None:
        """Return the variances (frames,) of the energies' errors; None if there is no estimate."""
        estimates = (child.variances(numbers, positions) for child in self.children)
        known = [each for each in estimates if each is not None]
        return np.sum(known, axis=0) if known else None

    def draws(self, numbers: Indices, positions: Array) -> Array:
        """Return (frames, draws): random errors of the surface, each smooth from frame to frame.

        The variance of anything that is linear in the surface is the sum of its squares over the
        draws. A term with no uncertainty has none.
        """
        parts = (child.draws(numbers, positions) for child in self.children)
        return np.hstack([np.zeros((len(positions), 0)), *parts])

    def export(self, code: Code, numbers: Indices, positions: Any, result: Result) -> None:
        """Write what ``fill`` does as source code, with ``code.call(kernel, *arguments)``."""
        raise DataError(f"{self!r} cannot be exported as source code")

    @property
    def bounded(self) -> bool:
        """Whether the term is bounded below as it is, so that it needs no guard."""
        return bool(self.children) and all(child.bounded for child in self.children)

    @property
    def built_in(self) -> bool:
        """Whether the term is quick, and safe on threads, which a user's calculator is not."""
        return all(child.built_in for child in self.children)

    @property
    def morse_range(self) -> float:
        """The range (Å) of the term's Morse variables, the longest if several; 0 without any."""
        return max((child.morse_range for child in self.children), default=0.0)

    def unguarded(self) -> "Term":
        """Return the term without its guards."""
        return self.map(lambda child: child.unguarded())

    def extended(self, numbers: Indices, positions: Array) -> "Term":
        """Return the term with its guards extended, so that they leave these frames alone."""
        return self.map(lambda child: child.extended(numbers, positions))

    def prepared(self, batch: Batch) -> "Term":
        """Return a term for any molecule, set to the bonds and the electronic state of a batch."""
        return self.map(lambda child: child.prepared(batch))

    @cached_property
    def children(self) -> tuple["Term", ...]:
        return tuple(child for held in self._holding.values() for child in held)

    def map(self, function: Callable[["Term"], "Term"]) -> Self:
        """Return the term with a function applied to each child; itself if none changes."""
        changes: dict[str, Any] = {}
        for name, held in self._holding.items():
            if any(map(operator.is_not, mapped := tuple(map(function, held)), held)):
                changes[name] = mapped if isinstance(getattr(self, name), tuple) else mapped[0]
        return replace(self, **changes) if changes else self

    def leaves(self) -> Iterator["Term"]:
        """Yield the terms within this one that have no children."""
        for child in self.children:
            yield from child.leaves()
        if not self.children:
            yield self

    @cached_property
    def _holding(self) -> dict[str, tuple["Term", ...]]:
        values = self.__getstate__().items()
        tuples = {name: value if isinstance(value, tuple) else (value,) for name, value in values}
        return {name: held for name, held in tuples.items() if held and isinstance(held[0], Term)}

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the compiled tables: another process builds its own."""
        return {field.name: getattr(self, field.name) for field in fields(self)}
