"""PySCF as an ASE calculator: DFT, Hartree–Fock, MP2, CCSD and CCSD(T)."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
from ase import Atoms
from ase.calculators.calculator import Calculator, SCFError, all_changes

from deltapes.arrays import Array
from deltapes.baselines.calculator import in_state
from deltapes.errors import DataError
from deltapes.molecule.state import check_state, stated
from deltapes.settings import require
from deltapes.units import BOHR, HARTREE

CORRELATED = ("MP2", "CCSD", "CCSD(T)")

#: An energy, and what computes its gradient, in atomic units.
Solution = tuple[float, Callable[[], Array]]


class PySCF(Calculator):
    """Energies and analytic forces. Open shells are unrestricted, and closed ones restricted.

    What does not converge raises ``SCFError``.

    Parameters
    ----------
    level : "method/basis", where the method is HF, MP2, CCSD, CCSD(T) or a functional
    charge, multiplicity : the total charge and 2S + 1; by default those that the atoms state
    grid : for DFT, PySCF's level from 0 to 9, or the (radial, angular) points of each atom
    density_fit : for DFT and HF, whether to fit the two-electron integrals
    frozen_core : for MP2 and coupled cluster, whether to leave the core uncorrelated
    tolerance : the change in energy at which the SCF has converged, eV
    max_cycles : how many iterations each set of equations may take
    """

    implemented_properties = ["energy", "free_energy", "forces"]  # noqa: RUF012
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
        if find_spec("pyscf") is None:
            raise ImportError("this needs PySCF: pip install pyscf")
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
        self._level()

    def check_state(self, atoms: Atoms, tol: float = 1e-15) -> list[str]:
        changes = super().check_state(atoms, tol)
        same = changes or self._state(atoms) == self._state(self.atoms)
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
        energy, gradient = self._solution
        self.results["energy"] = self.results["free_energy"] = float(energy) * HARTREE
        if "forces" in properties:
            self.results["forces"] = -gradient() * HARTREE / BOHR

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_solution": None}

    def _level(self) -> tuple[str, str]:
        from pyscf import dft

        level = self.parameters["level"]
        method, _, basis = (part.strip() for part in str(level).upper().partition("/"))
        if not method or not basis:
            raise DataError(f"write the level as method/basis, like 'PBE0/def2-SVP', not {level!r}")
        if method in CORRELATED and self.parameters["density_fit"]:
            raise DataError(f"density_fit is for DFT and HF, not for {method}")
        if method not in CORRELATED:
            try:
                dft.libxc.parse_xc(method)
            except (KeyError, ValueError, NotImplementedError):
                raise DataError(
                    f"unknown method {method!r}: use HF, {', '.join(CORRELATED)} "
                    "or a functional that PySCF knows"
                ) from None
        return method, basis.lower()

    def _state(self, atoms: Atoms) -> tuple[int, int]:
        names = "charge", "multiplicity"
        info = in_state(atoms, stated([atoms], names[0]), stated([atoms], names[1]), self).info
        check_state(atoms, info["charge"], info["multiplicity"])
        return info["charge"], info["multiplicity"]

    def _solve(self, atoms: Atoms) -> Solution:
        method, basis = self._level()
        molecule = _molecule(atoms, basis, *self._state(atoms))
        is_dft = method not in ("HF", *CORRELATED)
        field = molecule.KS(xc=method) if is_dft else molecule.HF()
        field.set(chkfile=None, conv_check=False)
        if self.parameters["density_fit"]:
            field = field.density_fit()
        if is_dft:
            # Most iterations do as well on a coarse grid, at a fraction of the cost.
            field.grids.level = 1
            field.run(conv_tol=1e-6, max_cycle=self.max_cycles)
            if np.ndim(grid := self.parameters["grid"]) == 0:
                field.grids.level = grid
            else:
                field.grids.atom_grid = tuple(grid)
        self._converged(field.set(conv_tol=self.parameters["tolerance"] / HARTREE), "the SCF")
        if is_dft:
            return field.e_tot, field.nuc_grad_method().set(grid_response=True).kernel
        return self._correlated(field, method)

    def _correlated(self, reference: Any, method: str) -> Solution:
        from pyscf import cc, mp
        from pyscf.data.elements import chemcore

        molecule = reference.mol
        core = chemcore(molecule) if self.parameters["frozen_core"] else 0
        if method == "HF" or molecule.nelectron - 2 * core < 2:
            return reference.e_tot, reference.nuc_grad_method().kernel
        if method == "MP2":
            second_order = mp.MP2(reference, frozen=core or None).run()
            return second_order.e_tot, second_order.nuc_grad_method().kernel

        cluster = cc.CCSD(reference, frozen=core or None)
        integrals = cluster.ao2mo()
        self._converged(cluster, "CCSD", None, None, integrals)
        triples = method == "CCSD(T)"

        def gradient() -> Array:
            # The CCSD multipliers, which PySCF may take by default, give wrong CCSD(T) forces.
            name = "u" * bool(molecule.spin) + "ccsd" + "_t" * triples
            amplitudes = cluster.t1, cluster.t2
            converged, *multipliers = import_module(f"pyscf.cc.{name}_lambda").kernel(
                cluster, integrals, *amplitudes, max_cycle=self.max_cycles, tol=1e-6, verbose=0
            )
            if not converged:
                raise SCFError(f"the Λ equations did not converge in {self.max_cycles} cycles")
            gradients = import_module(f"pyscf.grad.{name}").Gradients(cluster)
            return gradients.kernel(*amplitudes, *multipliers, eris=integrals)

        return cluster.e_tot + (cluster.ccsd_t(eris=integrals) if triples else 0), gradient

    def _converged(self, solver: Any, name: str, *start: Any) -> Any:
        if not solver.run(*start, max_cycle=self.max_cycles).converged:
            raise SCFError(f"{name} did not converge in {self.max_cycles} cycles")
        return solver


def _molecule(atoms: Atoms, basis: str, charge: int, multiplicity: int) -> Any:
    """Return PySCF's molecule, with the core potentials that the basis was made for."""
    from pyscf import gto

    if atoms.pbc.any():
        raise DataError("the atoms are periodic; for a lone molecule, set atoms.pbc = False")
    cores = {}
    with warnings.catch_warnings(action="ignore"):
        for symbol in set(atoms.symbols):
            with suppress(RuntimeError, OSError):
                cores[symbol] = gto.basis.load_ecp(basis, symbol)
        return gto.M(
            atom=list(zip(atoms.symbols, atoms.positions, strict=True)),
            basis=basis,
            ecp={symbol: core for symbol, core in cores.items() if core},
            charge=charge,
            spin=multiplicity - 1,
            verbose=0,
        )
