"""The ASE calculator."""

from collections.abc import Sequence
from typing import Any

from ase import Atoms
from ase.calculators.calculator import Calculator, PropertyNotImplementedError, all_changes

from deltapes.arrays import Array, Indices
from deltapes.errors import DataError, WarnOnce
from deltapes.frames import Frames, as_frames
from deltapes.molecule.following import Follower
from deltapes.potential import Potential


class PotentialCalculator(Calculator):
    """Runs a potential in ASE.

    ASE's own comparison and copy of the atoms would cost several times the surface, so this
    class compares their raw bytes, and copies them whole only when other atoms arrive.
    """

    implemented_properties = ["energy", "free_energy", "forces"]  # noqa: RUF012

    def __init__(self, potential: Potential) -> None:
        self.potential = potential
        self._system: tuple[Any, ...] = ()
        self._positions = b""
        self._follower: Follower | None = None
        self._warn = WarnOnce()
        super().__init__()

    def _get_name(self) -> str:
        return "deltapes"

    def check_state(self, atoms: Atoms, tol: float = 0.0) -> list[str]:
        if self.atoms is None or self._system_of(atoms) != self._system:
            return list(all_changes)
        return [] if atoms.positions.tobytes() == self._positions else ["positions"]

    def get_property(
        self, name: str, atoms: Atoms | None = None, allow_calculation: bool = True
    ) -> Any:
        if name not in self.implemented_properties:
            raise PropertyNotImplementedError(f"{name} property not implemented")
        atoms = self._given_or_last(atoms)
        if self.check_state(atoms) or not self.results:
            if not allow_calculation:
                return None
            self.calculate(atoms)
        return self.results[name].copy() if name == "forces" else self.results[name]

    def calculate(
        self,
        atoms: Atoms | None = None,
        properties: Sequence[str] | None = None,
        system_changes: Sequence[str] = all_changes,
    ) -> None:
        self.results = {}
        surface = self.potential.surface
        frames = self._frames(self._given_or_last(atoms))
        energies, forces = surface.watch(surface.compute, frames, self._warn)
        energy = float(energies[0])
        self.results = {
            "energy": energy,
            "free_energy": energy,
            "forces": frames.restore(forces)[0],
        }

    def get_hessian(self, atoms: Atoms | None = None) -> Array:
        """Return the second derivatives (3N, 3N), eV/Å²."""
        return self.potential.hessian(self._given_or_last(atoms))

    def _frames(self, atoms: Atoms) -> Frames:
        """Remember the atoms, and return them in the potential's order."""
        system, positions = self._system_of(atoms), atoms.positions
        molecule = system[0].molecule
        order: Indices | None = None
        if self.atoms is None or system != self._system:
            frames = as_frames(atoms, molecule)
            order = None if frames.orders is None else frames.orders[0]
            self._follower = molecule and Follower(molecule, order)
            self.atoms, self._system, self._warn = atoms.copy(), system, WarnOnce()
        self._positions = positions.tobytes()
        self.atoms.arrays["positions"] = positions = positions.copy()
        if self._follower is None:
            return Frames(atoms.numbers, positions[None], None, True)
        positions, order = self._follower.follow(positions)
        return Frames(
            molecule.numbers, positions[None], None if order is None else order[None], True
        )

    def _system_of(self, atoms: Atoms) -> tuple[Any, ...]:
        return self.potential.surface, atoms.numbers.tobytes(), atoms.pbc.tobytes()

    def _given_or_last(self, atoms: Atoms | None) -> Atoms:
        if atoms is None and self.atoms is None:
            raise DataError("the calculator has not been given any atoms")
        return self.atoms if atoms is None else atoms
