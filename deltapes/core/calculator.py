"""The ASE calculator."""

from collections.abc import Sequence
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
from ase import Atoms
from ase.calculators.calculator import Calculator, PropertyNotImplementedError, all_changes

from deltapes.arrays import Array
from deltapes.core.batch import Geometries
from deltapes.core.dipole import NO_DIPOLES, total
from deltapes.core.evaluator import Evaluator, Parts
from deltapes.core.shortcut import Shortcut
from deltapes.core.sums import Reordered
from deltapes.errors import DataError
from deltapes.molecule.following import JUMP, Follower
from deltapes.molecule.geometry import pair_permutation
from deltapes.molecule.state import statements

_ALWAYS = ("energy", "free_energy", "forces")


class Followed(Protocol):
    """What the calculator needs of a ``Potential``."""

    @property
    def _surface(self) -> Parts: ...
    @property
    def _revision(self) -> object: ...
    def hessian(self, x: Geometries) -> Array: ...


Subject = TypeVar("Subject", bound=Followed)


class PotentialCalculator(Calculator, Generic[Subject]):
    """Runs a potential in ASE.

    ASE's own comparison and copy of the atoms would cost several times the surface, so this
    class compares their raw bytes, and copies them whole only when other atoms arrive.
    """

    _evaluator: Evaluator

    def __init__(self, potential: Subject) -> None:
        self.potential = potential
        self._system: tuple[object, ...] = ()
        self._positions = b""
        super().__init__()

    @property
    def implemented_properties(self) -> list[str]:  # type: ignore[override]
        # A model that is not yet fitted has no surface.
        surface = getattr(self.potential, "_surface", None)
        return [*_ALWAYS, "dipole"] if surface and surface.dipoles else [*_ALWAYS]

    def _get_name(self) -> str:
        return "deltapes"

    def check_state(self, atoms: Atoms, tol: float = 0.0) -> list[str]:
        if self.atoms is None or self._system_of(atoms) != self._system:
            return list(all_changes)
        return [] if atoms.positions.tobytes() == self._positions else ["positions"]

    def get_property(
        self, name: str, atoms: Atoms | None = None, allow_calculation: bool = True
    ) -> Any:
        if name not in _ALWAYS and name not in self.implemented_properties:
            problem = NO_DIPOLES if name == "dipole" else f"{name} property not implemented"
            raise PropertyNotImplementedError(problem)
        atoms = self._given_or_last(atoms)
        moved = atoms.arrays["positions"].tobytes() != self._positions
        if moved or self.check_state(atoms) or name not in self.results:
            if not allow_calculation:
                return None
            self.calculate(atoms, (name,))
        return self.results[name].copy() if name in ("forces", "dipole") else self.results[name]

    def calculate(
        self,
        atoms: Atoms | None = None,
        properties: Sequence[str] | None = None,
        system_changes: Sequence[str] = all_changes,
    ) -> None:
        self.results = {}
        atoms = self._given_or_last(atoms)
        positions = atoms.arrays["positions"].copy()
        system = self._system_of(atoms)
        if self.atoms is None or system != self._system or self._has_jumped(positions):
            self._meet(atoms, system)
        found = self._shortcut and self._shortcut.run(positions)
        energy, forces = found or self._evaluated(positions)
        self.atoms.arrays["positions"] = positions
        self._positions = positions.tobytes()
        self.results = {"energy": energy, "free_energy": energy, "forces": forces}
        if properties and "dipole" in properties and (parts := self._evaluator.dipoles):
            batch = self._evaluator.batch
            self.results["dipole"] = total(parts, batch.numbers, positions[None, batch.order()])[0]

    def get_hessian(self, atoms: Atoms | None = None) -> Array:
        """Return the second derivatives (3N, 3N), eV/Å²."""
        return self.potential.hessian(self._given_or_last(atoms))

    def _has_jumped(self, positions: Array) -> bool:
        """Return whether atoms that are no one molecule are presented anew, with any bonds."""
        return self._follower is None and abs(positions - self.atoms.positions).max() > JUMP

    def _meet(self, atoms: Atoms, system: tuple[object, ...]) -> None:
        """Match other atoms to the potential, and remember them."""
        surface = self.potential._surface
        evaluator = Evaluator(surface, atoms)
        # The same atoms have had their warning, also after a jump.
        evaluator.warned = self._system == system and self._evaluator.warned
        self._evaluator = evaluator
        molecule = surface.domain.molecule
        self._follower = Follower(molecule, evaluator.batch.orders) if molecule else None
        self.atoms = atoms.copy()
        self._shortcut = self._new_shortcut()
        self._system = system

    def _evaluated(self, positions: Array) -> tuple[float, Array]:
        """Return the energy and the forces by the evaluator, after any new match of the atoms."""
        batch = self._evaluator.batch
        if self._follower is not None:
            expected = self._follower.squares
            self._follower.last = self.atoms.positions
            positions, batch.orders = self._follower.follow(positions)
            if self._follower.squares is not expected:
                self._shortcut = self._new_shortcut()
        result = self._evaluator.run(positions[None])
        return result.energies.item(), batch.restore(result.forces)[0]

    def _new_shortcut(self) -> Shortcut | None:
        """Return that of the atoms in their own order, which holds until they need a new match."""
        evaluator = self._evaluator
        if evaluator.shortcut is None:
            return None
        order = evaluator.batch.order()
        squares = evaluator.shortcut.squares
        if self._follower is not None:
            shortest = np.maximum(squares[:, 0], self._follower.squares[:, 0])
            squares = np.column_stack([shortest, squares[:, 1]])
        in_order = squares[pair_permutation(np.argsort(order))]
        return Shortcut(Reordered(evaluator.term, order), self.atoms.numbers, in_order)

    def _system_of(self, atoms: Atoms) -> tuple[object, ...]:
        """Return all that calls for a new evaluator when it changes."""
        arrays = atoms.arrays
        state = statements(atoms) if atoms.info or len(arrays) > 2 else ()
        return self.potential._revision, arrays["numbers"].tobytes(), atoms.pbc.tobytes(), state

    def _given_or_last(self, atoms: Atoms | None) -> Atoms:
        if atoms is None and self.atoms is None:
            raise DataError("the calculator has not been given any atoms")
        return self.atoms if atoms is None else atoms
