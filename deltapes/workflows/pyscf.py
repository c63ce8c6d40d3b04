"""PySCF as an ASE calculator: DFT, Hartree–Fock, MP2, CCSD and CCSD(T)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from ase import Atoms
from ase.calculators.calculator import Calculator, SCFError, all_changes

from deltapes.errors import DataError, warn
from deltapes.molecule.state import check_state, state_of
from deltapes.settings import require
from deltapes.terms.calculator import in_state
from deltapes.units import BOHR, HARTREE
from deltapes.workflows.correlation import Solution, correlated, mean_field
from deltapes.workflows.levels import Level, ghosts_of, level_named
from deltapes.workflows.methods import CORRELATED
from deltapes.workflows.scf import is_stable, lowest_solution, refined
from deltapes.workflows.workers import worker_memory

#: PySCF is told of at most this share of a worker's memory, since it overshoots what it is told.
MEMORY_SHARE = 0.6


class PySCF(Calculator):
    """Energies, analytic forces and dipoles. Open shells are unrestricted, closed ones restricted.

    The dipole is the energy's derivative by a field, so its density is relaxed. The SCF
    solution is a stable one, and what does not converge raises ``SCFError``.

    Parameters
    ----------
    level : "method/basis", where the method is HF, MP2, CCSD, CCSD(T) or a functional
        A functional may end in a dispersion correction, as in "B3LYP-D3(BJ)/def2-SVP". A basis is
        spherical unless "6D" follows it, as in "HF/6-31G* 6D".
    charge, multiplicity : the total charge and 2S + 1; by default those that the atoms state
    grid : for DFT, PySCF's level from 0 to 9, or the (radial, angular) points of each atom
    density_fit : for DFT and HF, whether to fit the two-electron integrals
    frozen_core : for MP2 and coupled cluster, whether to leave the core uncorrelated
    tolerance : the change in energy at which the SCF has converged, eV
    max_cycles : how many iterations each set of equations may take
    """

    implemented_properties = ["energy", "free_energy", "forces", "dipole"]  # noqa: RUF012
    discard_results_on_any_change = True

    def __init__(
        self,
        level: str,
        *,
        charge: int | None = None,
        multiplicity: int | None = None,
        grid: int | tuple[int, int] = 4,
        density_fit: bool = False,
        frozen_core: bool = True,
        tolerance: float = 1e-10 * HARTREE,
        max_cycles: int = 100,
    ) -> None:
        require("tolerance", tolerance, 0, above=True)
        require("max_cycles", max_cycles, 1, whole=True)
        if np.shape(grid) != (2,) and grid not in range(10):
            raise DataError(f"grid must be a level from 0 to 9, or (radial, angular), not {grid!r}")
        # No parameter, since it changes no label: a store may be retried with more cycles.
        self.max_cycles = max_cycles
        self._solution: Solution | None = None
        super().__init__(
            level=level,
            charge=charge,
            multiplicity=multiplicity,
            grid=grid,
            density_fit=density_fit,
            frozen_core=frozen_core,
            tolerance=tolerance,
        )
        if (basis := self._level().basis).is_ambiguous:
            warn(
                f"{basis.name} is computed with spherical d functions. Write '{level} 6D' for "
                f"Gaussian's Cartesian ones, or '{level} 5D' to confirm the spherical ones."
            )

    def check_state(self, atoms: Atoms, tol: float = 1e-15) -> list[str]:
        changes = super().check_state(atoms, tol)
        same = changes or (
            self._state(atoms) == self._state(self.atoms)
            and np.array_equal(ghosts_of(atoms), ghosts_of(self.atoms))
        )
        return changes if same else ["initial_charges"]

    def calculate(
        self,
        atoms: Atoms | None = None,
        properties: Sequence[str] = ("energy",),
        system_changes: Sequence[str] = all_changes,
    ) -> None:
        super().calculate(atoms, properties, system_changes)
        if system_changes or self._solution is None:
            self._solution, self.results = None, {}
            self._solution = self._solve(self.atoms)
        energy, derivatives, dipole = self._solution
        self.results["energy"] = self.results["free_energy"] = float(energy) * HARTREE
        if "forces" in properties or ("dipole" in properties and dipole is None):
            gradient, dipole = derivatives()
            self.results["forces"] = -gradient * HARTREE / BOHR
        if dipole is not None:
            self.results["dipole"] = dipole * BOHR

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_solution": None}

    def check(self, atoms: Atoms) -> None:
        """Raise ``DataError`` if the level cannot describe these elements in their state."""
        self._field(atoms)

    def needs_no_search(self, atoms: Atoms) -> bool:
        """Return whether plain SCF iterations reach a stable solution at this geometry."""
        return is_stable(self._first_solution(atoms))

    def _level(self) -> Level:
        level = level_named(self.parameters["level"])
        if level.method.name in CORRELATED and self.parameters["density_fit"]:
            raise DataError(f"density_fit is for DFT and HF, not for {level.method.name}")
        return level

    def _state(self, atoms: Atoms) -> tuple[int, int]:
        real = atoms[~ghosts_of(atoms)]
        info = in_state(real, state_of([real]), self).info
        check_state(real, info["charge"], info["multiplicity"])
        return info["charge"], info["multiplicity"]

    def _field(self, atoms: Atoms) -> Any:
        field = self._level().field(atoms, *self._state(atoms))
        megabytes = min(field.max_memory, MEMORY_SHARE * worker_memory() / 1e6)
        field.mol.max_memory = field.max_memory = megabytes
        field.max_cycle = self.max_cycles
        return field.density_fit() if self.parameters["density_fit"] else field

    def _first_solution(self, atoms: Atoms) -> Any:
        field = self._field(atoms)
        if not self._level().method.is_dft:
            return field.run(conv_tol=self.parameters["tolerance"] / HARTREE)
        # Most iterations, and the test of stability, do as well on a coarse and cheap grid.
        field.grids.level = 1
        field.nlcgrids.level = 0
        return field.run(conv_tol=1e-6)

    def _solve(self, atoms: Atoms) -> Solution:
        method, field = self._level().method, self._first_solution(atoms)
        if (searched := not is_stable(field)) and (field := lowest_solution(field)) is None:
            raise SCFError(f"the SCF did not converge to a minimum in {self.max_cycles} cycles")
        if method.is_dft:
            field.nlcgrids.level = type(field.nlcgrids).level
            if np.ndim(grid := self.parameters["grid"]) == 0:
                field.grids.level = grid
            else:
                field.grids.atom_grid = tuple(grid)
        if searched and method.name in CORRELATED:
            # Such a minimum is flat, and correlation is first order in the orbitals' error.
            field.conv_tol_grad = 1e-7
        if searched or method.is_dft:
            field = refined(field, self.parameters["tolerance"] / HARTREE)
        if method.name in CORRELATED:
            return correlated(field, method.name, self.parameters["frozen_core"], self.max_cycles)
        if method.d2 is None:
            return mean_field(field)
        real, forces = ~ghosts_of(atoms), np.zeros((len(atoms), 3))
        energy, forces[real] = method.d2.compute(atoms[real])
        return mean_field(field, energy / HARTREE, -forces * BOHR / HARTREE)
