"""The ASE calculator."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from ase import Atoms
from ase.calculators.calculator import Calculator, PropertyNotImplementedError, all_changes

from deltapes.arrays import Array
from deltapes.core.dipole import NO_DIPOLES, total
from deltapes.core.evaluator import Evaluator
from deltapes.errors import DataError
from deltapes.molecule.following import JUMP, Follower
from deltapes.molecule.state import statements

_ALWAYS = ("energy", "free_energy", "forces")


class PotentialCalculator(Calculator):
    """Runs a potential in ASE.

    ASE's own comparison and copy of the atoms would cost several times the surface, so this
    class compares their raw bytes, and copies them whole only when other atoms arrive.
    """

    def __init__(self, potential: Any) -> None:
        self.potential = potential
        self._system: tuple[Any, ...] = ()
        self._positions = b""
        super().__init__()

    @property
    def implemented_properties(self) -> list[str]:  # type: ignore[override]
        surface = getattr(self.potential, "_surface", None)
        return [*_ALWAYS, *["dipole"] * bool(surface and surface.dipoles)]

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
        energy, forces = result.energies.item(), self._evaluator.batch.restore(result.forces)[0]
        self.results = {"energy": energy, "free_energy": energy, "forces": forces}
        if properties and "dipole" in properties and (parts := self._evaluator.dipoles):
            self.results["dipole"] = total(parts, self._evaluator.batch.numbers, positions[None])[0]

    def get_hessian(self, atoms: Atoms | None = None) -> Array:
        """Return the second derivatives (3N, 3N), eV/Å²."""
        return self.potential.hessian(self._given_or_last(atoms))

    def _follow(self, atoms: Atoms) -> Array:
        """Remember the atoms, and return their positions in the potential's order."""
        system, positions = self._system_of(atoms), atoms.positions.copy()
        if self.atoms is None or system != self._system:
            self._evaluator = Evaluator(surface := self.potential._surface, atoms)
            orders = self._evaluator.batch.orders
            self._follower = surface.molecule and Follower(surface.molecule, orders)
            self.atoms, self._system = atoms.copy(), system
        elif self._follower is None and np.abs(positions - self.atoms.positions).max() > JUMP:
            # These atoms are presented anew, and may have other bonds.
            self._evaluator.term = Evaluator(self.potential._surface, atoms).term
        self._positions, self.atoms.arrays["positions"] = positions.tobytes(), positions
        if self._follower is None:
            return positions
        positions, self._evaluator.batch.orders = self._follower.follow(positions)
        return positions

    def _system_of(self, atoms: Atoms) -> tuple[Any, ...]:
        fit, arrays = getattr(self.potential, "surface_", None), atoms.arrays
        state = statements(atoms) if atoms.info or len(arrays) > 2 else ()
        return fit, arrays["numbers"].tobytes(), atoms.pbc.tobytes(), state

    def _given_or_last(self, atoms: Atoms | None) -> Atoms:
        if atoms is None and self.atoms is None:
            raise DataError("the calculator has not been given any atoms")
        return self.atoms if atoms is None else atoms
