"""One geometry at one level of theory: its molecule in PySCF, its memory, and its solution.

PySCF cuts most of its work into blocks that fit ``max_memory``. The least memory that is counted
here is the rest: the arrays that it holds whole, and its smallest blocks. The factors come from its
source, and were checked against the peak memory of PySCF 2.15.1.
"""

import sys
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

import numpy as np
from ase import Atoms
from ase.calculators.calculator import SCFError
from pyscf import gto
from pyscf.scf.addons import project_dm_nr2nr

from deltapes.errors import DataError
from deltapes.levels.level import SHARED, Cost
from deltapes.levels.pyscf import diagnostics, scf
from deltapes.levels.pyscf.basis_sets import BasisSet, basis_named, squeezed
from deltapes.levels.pyscf.correlation import Correlation, ElectronicSolution, mean_field
from deltapes.levels.pyscf.methods import Method, d2_parameters, method_named
from deltapes.levels.timing import Size
from deltapes.levels.workers import TooLittleMemory, room_for_job, worker_memory
from deltapes.units import BOHR, HARTREE

#: The bytes of the libraries that a calculation loads, and of the blocks in its least room.
BUFFERS = 250e6
#: With an eigenvalue of the overlap matrix below these, rounding errors spoil the labels. In a
#: squeezed chain of H atoms, those of correlated forces are 0.0005 eV/Å at 2e-7, and 0.06 at 1e-7.
LEAST_OVERLAP = 1e-8
LEAST_CORRELATED_OVERLAP = 2e-7


@dataclass
class Calculation:
    """A geometry with the calculator's settings. It raises if the level lacks an element.

    An atom that is not real is a ghost, which lends its basis functions alone.
    """

    atoms: Atoms
    is_real: list[bool]
    level: str
    charge: int
    multiplicity: int
    grid: int | tuple[int, int]
    density_fit: bool
    frozen_core: bool
    tolerance: float
    max_cycles: int

    def __post_init__(self) -> None:
        self.method, self.basis = theory_named(self.level)
        self.density_fit = self.density_fit or self.method.is_fitted
        self.frozen_core = self.frozen_core and not self.method.is_full
        if self.atoms.pbc.any():
            raise DataError("the atoms are periodic; for a lone molecule, set atoms.pbc = False")
        if self.method.d2:
            d2_parameters(self.atoms)
        names = [
            symbol if is_real else f"ghost-{symbol}"
            for symbol, is_real in zip(self.atoms.symbols, self.is_real, strict=True)
        ]
        self.molecule = gto.M(
            atom=list(zip(names, self.atoms.positions, strict=True)),
            charge=self.charge,
            spin=self.multiplicity - 1,
            verbose=0,
            **self.basis.options(set(self.atoms.symbols)),
        )

    def needs_gradient(self, wanted: Collection[str]) -> bool:
        """Return whether some quantities take a gradient, as a correlated dipole does."""
        return "forces" in wanted or ("dipole" in wanted and self.method.is_correlated)

    def cost(self, wanted: Collection[str]) -> Cost:
        """Return the memory and the time that some quantities take."""
        core = self._correlation().core_orbitals(self.molecule) if self.method.is_correlated else 0
        size = Size(
            method="DFT" if self.method.is_dft else self.method.name,
            atoms=len(self.atoms),
            functions=float(self.molecule.nao),
            filled=self.molecule.nelectron / 2,
            core=core,
            is_open=self.multiplicity > 1,
            is_fitted=self.density_fit,
        )
        field = size.field_seconds()
        rest = size.further_seconds(self.needs_gradient(wanted))
        return Cost(self.least_memory(wanted), False, field + rest, repr(self._field_key), field)

    def doubt(self) -> str:
        """Return why one determinant is a poor start for the correlation here, if it is."""
        if not self.method.is_correlated:
            return ""
        basis = "cc-pVDZ" if self.atoms.numbers.max() <= 18 else "def2-SVP"
        small = replace(self, level=f"CCSD/{basis}", density_fit=False, frozen_core=True)
        return diagnostics.doubt(small._stable_field(0.0), small._correlation())

    def least_memory(self, wanted: Collection[str]) -> float:
        """Return the bytes that PySCF holds for some quantities, or raise if it has none such."""
        gradient = self.needs_gradient(wanted)
        if (
            gradient
            and self.method.is_correlated
            and self.method.is_restricted
            and self.molecule.spin
        ):
            raise DataError(f"PySCF has no forces or dipoles at {self.level}: pass forces=False")
        if self.method.is_correlated:
            return BUFFERS + self._correlation().least_memory(self.molecule, gradient)
        if not (self.method.is_dft and gradient):
            return 0.0
        # The basis functions and their nine derivatives are held on the whole grids of two atoms.
        grids = self._with_final_grid(_field(self.molecule, self.method).grids)
        atomic_grids = grids.gen_atomic_grids(self.molecule, grids.atom_grid, prune=grids.prune)
        points = max(len(weights) for _, weights in atomic_grids.values())
        return BUFFERS + 8.0 * 24 * points * self.molecule.nao

    def reserve_memory(self, wanted: Collection[str]) -> float:
        """Return ``least_memory``, or raise ``TooLittleMemory`` if this worker lacks it."""
        needed = self.least_memory(wanted)
        room = room_for_job()
        if needed > room:
            raise TooLittleMemory(
                f"a point at {self.level} needs {needed / 1e9:,.1f} GB of memory, "
                f"and its worker has {room / 1e9:,.1f} GB left: give it more, or take a smaller "
                f"basis set{', or pass forces=False' if self.needs_gradient(wanted) else ''}"
            )
        return needed

    def solve(self, reserved: float) -> ElectronicSolution:
        """Return the solution, with so many bytes kept free of PySCF's blocks."""
        field = self._stable_field(reserved) if self.method.is_dft else self._shared_field(reserved)
        if self.method.is_correlated:
            return self._correlation().solve(field)
        if self.method.d2 is None:
            return mean_field(field)
        forces = np.zeros((len(self.atoms), 3))
        energy, forces[self.is_real] = self.method.d2.compute(self.atoms[self.is_real])
        return mean_field(field, energy / HARTREE, -forces * BOHR / HARTREE)

    def _shared_field(self, reserved: float) -> Any:
        """Return the Hartree–Fock field, which the parts of a composite level solve only once."""
        fields = SHARED.get()
        if fields is None or self.method.dispersion:
            return self._stable_field(reserved)
        if self._field_key not in fields:
            alike = (each for key, each in fields.items() if key[0] == self.method.is_restricted)
            fields[self._field_key] = self._stable_field(reserved, next(alike, None))
        return fields[self._field_key]

    @property
    def _field_key(self) -> tuple:
        method = self.method.name if self.method.is_dft else "HF"
        basis = squeezed(self.basis.name), self.basis.d
        return self.method.is_restricted, method, basis, self.density_fit, self.tolerance

    def _stable_field(self, reserved: float, known: Any = None) -> Any:
        """Return a solved field. One that is a ``known`` stable one in another basis is not tested.

        The test takes up to ten times as long as the solution.
        """
        field = self.first_solution(reserved, known)
        is_known = known is not None and scf.is_same_solution(field, known)
        is_searched = not (is_known or scf.is_stable(field))
        if is_searched:
            field = scf.lowest_solution(field)
            if field is None:
                raise SCFError(f"the SCF did not converge to a minimum in {self.max_cycles} cycles")
            if not self.method.is_dft:
                # Such a minimum is flat, and correlation is first order in the orbitals' error.
                field.conv_tol_grad = 1e-7
        if self.method.is_dft:
            field.nlcgrids.level = type(field.nlcgrids).level
            self._with_final_grid(field.grids)
        if is_searched or self.method.is_dft:
            field = scf.refined(field, self.tolerance / HARTREE)
        return field

    def first_solution(self, reserved: float = 0.0, guess: Any = None) -> Any:
        """Return the field, as PySCF calls its SCF object, at which plain iterations end."""
        field = _field(self.molecule, self.method).set(max_cycle=self.max_cycles)
        share = worker_memory()
        # PySCF overshoots what it is told, so it is told of 60% at most.
        allowed = min(field.max_memory * 1e6, 0.6 * share, share - reserved)
        field.mol.max_memory = field.max_memory = allowed / 1e6
        if self.density_fit:
            field = field.density_fit(auxbasis=self._fitting_basis(correlation=False))
        if not self.method.is_dft:
            start = guess and project_dm_nr2nr(guess.mol, guess.make_rdm1(), field.mol)
            return field.run(start, conv_tol=self.tolerance / HARTREE)
        # Most iterations, and the test of stability, do as well on a coarse and cheap grid.
        field.grids.level = 1
        field.nlcgrids.level = 0
        return field.run(conv_tol=1e-6)

    def was_sound_in(self, version: int) -> bool:
        """Return whether an earlier version of the store got this point's SCF solution right.

        Up to version 3, PySCF dropped the eigenvectors of the overlap matrix below 1e-6. Version 1
        also kept whatever solution plain iterations gave.
        """
        if scf.least_overlap(self.molecule) <= 1e-6:
            return False
        return version > 1 or scf.is_stable(self.first_solution())

    def _correlation(self) -> Correlation:
        fitting = self._fitting_basis(correlation=True) if self.density_fit else None
        return Correlation(self.method.name, self.frozen_core, fitting, self.max_cycles)

    def _fitting_basis(self, correlation: bool) -> dict[str, Any]:
        """Return each element's functions for density fitting, which its ghost atoms get too."""
        symbols = set(self.atoms.symbols)
        return {symbol: self.basis.fitting_shells(symbol, correlation) for symbol in symbols}

    def _with_final_grid(self, grids: Any) -> Any:
        if np.ndim(self.grid) == 0:
            return grids.set(level=self.grid)
        return grids.set(atom_grid=tuple(np.ravel(self.grid).tolist()))


def theory_named(level: str) -> tuple[Method, BasisSet]:
    """Return the method and the basis that a text such as "B3LYP-D3(BJ)/def2-SVP" names."""
    method_name, _, basis_name = (part.strip() for part in str(level).partition("/"))
    method = _usable_method(method_name) if method_name else None
    if method is None or not (basis_name or method.basis):
        raise DataError(f"write the level as method/basis, like 'PBE0/def2-SVP', not {level!r}")
    basis = basis_named(basis_name or method.basis)
    if method.basis and (squeezed(basis.name) != squeezed(method.basis) or basis.d == 6):
        raise DataError(f"{method_name} includes its basis, {method.basis}: give it no other")
    return method, basis


@cache
def _usable_method(name: str) -> Method:
    """Return a method, once its D3 or D4 correction has been tried on an atom."""
    method = method_named(name)
    field = _field(gto.M(atom="He", verbose=0), method)
    if field.do_disp() and find_spec("pyscf.dispersion") is None:
        if sys.platform == "linux":
            raise ImportError(f"{name} needs one more package: pip install pyscf-dispersion")
        raise ImportError(
            f"{name} needs pyscf-dispersion, which is built for Linux alone: "
            "take a level without D3 or D4, such as wB97X-D or wB97M-V"
        )
    try:
        field.get_dispersion()
    except RuntimeError:
        raise DataError(f"{name} cannot be computed: its dispersion has no parameters") from None
    return method


def _field(molecule: Any, method: Method) -> Any:
    """Return PySCF's unsolved field."""
    hartree_fock = molecule.RHF if method.is_restricted else molecule.HF
    field = molecule.KS(xc=method.name) if method.is_dft else hartree_fock()
    if not method.nonlocal_part:
        field.nlc = False
    least = LEAST_CORRELATED_OVERLAP if method.is_correlated else LEAST_OVERLAP
    field.check_linear_dependency = partial(scf.orthonormal_basis, least)
    return field.set(disp=method.dispersion, chkfile=None, conv_check=False)
