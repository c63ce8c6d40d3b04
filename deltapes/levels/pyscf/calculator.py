"""PySCF as an ASE calculator and as a level: DFT, Hartree–Fock, MP2, CCSD and CCSD(T)."""

import os
import re
import sys
from collections.abc import Collection, Sequence
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import numpy as np
from ase import Atoms
from ase.calculators.calculator import Calculator, all_changes
from numpy._core._multiarray_umath import __cpu_features__

from deltapes.errors import DataError, warn
from deltapes.levels.level import CalculatorLevel, Cost, PointLabels
from deltapes.molecule.state import check_state, state_of
from deltapes.settings import require
from deltapes.terms.calculator import in_state
from deltapes.units import BOHR, HARTREE

#: 2.15.0 gives wrong dispersion with ghost atoms, and wrong DFT forces with those or with core
#: potentials. Versions before it also give wrong CCSD(T) forces for open shells.
OLDEST_PYSCF = (2, 15, 1)


class PySCF(Calculator):
    """Energies, analytic forces and dipoles. Open shells are unrestricted, closed ones restricted.

    The dipole is the energy's derivative by a field, so its density is relaxed. The SCF
    solution is a stable one, and what does not converge raises ``SCFError``.

    Parameters
    ----------
    level : "method/basis", where the method is HF, MP2, CCSD, CCSD(T) or a functional
        A functional may end in a dispersion correction, as in "B3LYP-D3(BJ)/def2-SVP". A basis is
        spherical unless "6D" follows it, as in "HF/6-31G* 6D". "ROMP2" and "ROCCSD(T)" have
        restricted orbitals in an open shell, and no forces. "DF-MP2" fits the integrals, and
        "MP2(full)" correlates the core, whatever the settings below say.
    charge, multiplicity : the total charge and 2S + 1; by default those that the atoms state
    grid : for DFT, PySCF's level from 0 to 9, or the (radial, angular) points of each atom
    density_fit : whether to fit the two-electron integrals
        MP2 and coupled cluster then give forces and dipoles for closed shells alone.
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
        # This is no parameter, since it changes no label: a store may be retried with more cycles.
        self.max_cycles = max_cycles
        self._solution: Any = None
        super().__init__(
            level=level,
            charge=charge,
            multiplicity=multiplicity,
            grid=grid,
            density_fit=density_fit,
            frozen_core=frozen_core,
            tolerance=tolerance,
        )
        _, basis = _engine().theory_named(level)
        if basis.is_ambiguous:
            warn(
                f"{basis.name} is computed with spherical d functions. Write '{level} 6D' for "
                f"Gaussian's Cartesian ones, or '{level} 5D' to confirm the spherical ones."
            )

    def check_state(self, atoms: Atoms, tol: float = 1e-15) -> list[str]:
        changes = super().check_state(atoms, tol)
        if not changes and self._electrons(atoms) != self._electrons(self.atoms):
            return ["initial_charges"]
        return changes

    def calculate(
        self,
        atoms: Atoms | None = None,
        properties: Sequence[str] = ("energy",),
        system_changes: Sequence[str] = all_changes,
    ) -> None:
        super().calculate(atoms, properties, system_changes)
        if system_changes or self._solution is None:
            self._solution = None
            self.results = {}
        calculation = self._calculation(self.atoms)
        reserved = calculation.reserve_memory(properties)
        # Forces that are asked for after the energy go on from its solution.
        self._solution = self._solution or calculation.solve(reserved)
        energy, derivatives, dipole = self._solution
        self.results["energy"] = self.results["free_energy"] = float(energy) * HARTREE
        if calculation.needs_gradient(properties):
            gradient, dipole = derivatives()
            self.results["forces"] = -gradient * HARTREE / BOHR
        if dipole is not None:
            self.results["dipole"] = dipole * BOHR

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_solution": None}

    def _calculation(self, atoms: Atoms) -> Any:
        """Return the ``Calculation`` of a geometry, or raise if the level cannot describe it."""
        settings = self.parameters | self._electrons(atoms)
        return _engine().Calculation(atoms, max_cycles=self.max_cycles, **settings)

    def _electrons(self, atoms: Atoms) -> dict[str, Any]:
        """Return the charge, the multiplicity, and which atoms are real and not ghosts."""
        is_real = ~np.broadcast_to(atoms.info.get("ghosts", False), len(atoms))
        real = in_state(atoms[is_real], state_of([atoms[is_real]]), self)
        state = {name: real.info[name] for name in ("charge", "multiplicity")}
        check_state(real, **state)
        return state | {"is_real": is_real.tolist()}


class PySCFLevel(CalculatorLevel):
    """The calculator above, which knows its memory and the faults of its earlier versions."""

    calculator: PySCF
    is_quantum_chemistry = True
    sound_since = 4

    def __init__(self, calculator: PySCF) -> None:
        super().__init__(calculator)
        method, _ = _engine().theory_named(self.name)
        self.takes_ghosts = not method.has_gcp

    def cost(self, atoms: Atoms, wanted: Collection[str]) -> Cost:
        return self.calculator._calculation(atoms).cost(wanted)

    def compute(self, atoms: Atoms, wanted: Collection[str]) -> PointLabels:
        try:
            return super().compute(atoms, wanted)
        finally:
            # Or each part of a composite level would keep its integrals.
            self.calculator._solution = None

    def doubt(self, atoms: Atoms) -> str:
        return self.calculator._calculation(atoms).doubt()

    def vouches_for(self, atoms: Atoms, version: int) -> bool:
        return self.calculator._calculation(atoms).was_sound_in(version)


def _engine() -> Any:
    """Return the module ``calculation``, or raise unless a sound version of PySCF is installed."""
    advice = f'pip install "pyscf>={".".join(map(str, OLDEST_PYSCF))}"'
    if find_spec("pyscf") is None:
        raise ImportError(f"this needs PySCF: {advice}")
    version = _imported().__version__
    if tuple(map(int, re.findall(r"\d+", version)[:3])) < OLDEST_PYSCF:
        raise ImportError(f"PySCF {version} gives wrong forces at some levels: {advice}")
    return import_module("deltapes.levels.pyscf.calculation")


def _imported() -> ModuleType:
    """Import PySCF, and tell its OpenBLAS of the processor's AVX2.

    That library is from 2018. It takes a newer processor for one of 2007, at a third of the speed.
    """
    setting = "OPENBLAS_CORETYPE"
    if "pyscf" in sys.modules or setting in os.environ or not __cpu_features__.get("AVX2"):
        return import_module("pyscf")
    # SciPy's own OpenBLAS must not see the setting.
    import_module("scipy.linalg")
    os.environ[setting] = "Haswell"
    try:
        return import_module("pyscf")
    finally:
        del os.environ[setting]
