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
from deltapes.errors import DataError
from deltapes.molecule.following import JUMP, Follower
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
        moved = atoms.positions.tobytes() != self._positions
        if moved or self.check_state(atoms) or name not in self.results:
            if not allow_calculation:
                return None
            self.calculate(atoms, [name])
        return self.results[name].copy() if name in ("forces", "dipole") else self.results[name]

    def calculate(
        self,
        atoms: Atoms | None = None,
        properties: Sequence[str] | None = None,
        system_changes: Sequence[str] = all_changes,
    ) -> None:
        self.results = {}
        positions = self._follow(self._given_or_last(atoms))
        result = self._evaluator.run(positions[None])
        energy = result.energies.item()
        forces = self._evaluator.batch.restore(result.forces)[0]
        self.results = {"energy": energy, "free_energy": energy, "forces": forces}
        if properties and "dipole" in properties and (parts := self._evaluator.dipoles):
            self.results["dipole"] = total(parts, self._evaluator.batch.numbers, positions[None])[0]

    def get_hessian(self, atoms: Atoms | None = None) -> Array:
        """Return the second derivatives (3N, 3N), eV/Å²."""
        return self.potential.hessian(self._given_or_last(atoms))

    def _follow(self, atoms: Atoms) -> Array:
        """Remember the atoms, and return their positions in the potential's order."""
        system = self._system_of(atoms)
        positions = atoms.positions.copy()
        if self.atoms is None or system != self._system:
            self._evaluator = Evaluator(self.potential._surface, atoms)
            molecule = self.potential._surface.domain.molecule
            self._follower = Follower(molecule, self._evaluator.batch.orders) if molecule else None
            self.atoms = atoms.copy()
            self._system = system
        elif self._follower is None and np.abs(positions - self.atoms.positions).max() > JUMP:
            # These atoms are presented anew, and may have other bonds.
            self._evaluator.term = Evaluator(self.potential._surface, atoms).term
        self._positions = positions.tobytes()
        self.atoms.arrays["positions"] = positions
        if self._follower is None:
            return positions
        positions, self._evaluator.batch.orders = self._follower.follow(positions)
        return positions

    def _system_of(self, atoms: Atoms) -> tuple[object, ...]:
        """Return all that calls for a new evaluator when it changes."""
        arrays = atoms.arrays
        state = statements(atoms) if atoms.info or len(arrays) > 2 else ()
        return self.potential._revision, arrays["numbers"].tobytes(), atoms.pbc.tobytes(), state

    def _given_or_last(self, atoms: Atoms | None) -> Atoms:
        if atoms is None and self.atoms is None:
            raise DataError("the calculator has not been given any atoms")
        return self.atoms if atoms is None else atoms
