"""From a solved field to the energy, gradient and dipole of SCF, MP2, CCSD or CCSD(T).

All is in atomic units. The gradients of closed shells are put together from PySCF's parts: its own
CCSD(T) gradient holds three copies of the two-particle density in memory, and it has none for MP2
with density fitting. The orbitals' response is that of Handy and Schaefer's Z-vector (1984).
"""

import threading
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from ase.calculators.calculator import SCFError
from pyscf import cc, df, lib, mp
from pyscf.cc import ccsd_rdm, ccsd_t_rdm, dfccsd
from pyscf.data.elements import chemcore
from pyscf.mp.romp2 import semi_canonicalize
from scipy.sparse.linalg import LinearOperator, gmres

from deltapes.arrays import Array
from deltapes.errors import DataError
from deltapes.levels.pyscf.scf import least_overlap

#: The megabytes that PySCF always has for its blocks.
LEAST_ROOM = 100
_SOLVER_LOCK = threading.Lock()


class ElectronicSolution(NamedTuple):
    """An energy, what computes its gradient and dipole, and the dipole if it is known already."""

    energy: float
    derivatives: Callable[[], tuple[Array, Array]]
    dipole: Array | None = None


def mean_field(
    field: Any, dispersion: float = 0.0, slopes: Array | float = 0.0
) -> ElectronicSolution:
    """Return the solution of Hartree–Fock or DFT, with an added energy and its gradient."""
    gradients = field.nuc_grad_method()
    if hasattr(gradients, "grid_response"):
        gradients.grid_response = True
    dipole = field.dip_moment(unit="AU", verbose=0)
    return ElectronicSolution(
        field.e_tot + dispersion, lambda: (gradients.kernel() + slopes, dipole), dipole
    )


class Correlation(NamedTuple):
    """MP2, CCSD or CCSD(T), with its settings. ``fitting`` is the basis for density fitting."""

    method: str
    frozen_core: bool
    fitting: dict[str, Any] | None
    max_cycles: int

    def core_orbitals(self, molecule: Any) -> int:
        """Return how many orbitals are frozen. The core potentials count as frozen core."""
        return chemcore(molecule) if self.frozen_core else 0

    def solve(self, reference: Any) -> ElectronicSolution:
        """Return the solution on a solved Hartree–Fock field."""
        core = self.core_orbitals(reference.mol)
        if reference.mol.nelectron - 2 * core < 2:
            return mean_field(reference)
        if self.method != "MP2" and reference.istype("ROHF"):
            reference = _semicanonical(reference)
        solver = (mp.MP2 if self.method == "MP2" else cc.CCSD)(reference, frozen=core or None)
        if self.fitting is not None:
            solver.with_df = df.DF(reference.mol, self.fitting)
        lib.set_class(solver, (_WithRoom, type(solver)))
        if self.method == "MP2":
            energy = solver.run().e_tot
            gradient = partial(_mp2_gradient, solver)
        else:
            # These would fill 2,000 MB whatever they are told.
            cc.ccsd.MEMORYMIN = dfccsd.MEMORYMIN = LEAST_ROOM
            integrals = solver.ao2mo()
            if not solver.run(None, None, integrals, max_cycle=self.max_cycles).converged:
                raise SCFError(f"CCSD did not converge in {self.max_cycles} cycles")
            triples = self.method == "CCSD(T)"
            energy = solver.e_tot + (solver.ccsd_t(eris=integrals) if triples else 0)
            gradient = partial(_cluster_gradient, solver, integrals, triples)
        return ElectronicSolution(
            energy, partial(_with_dipole, reference, gradient, self.max_cycles)
        )

    def least_memory(self, molecule: Any, gradient: bool) -> float:
        """Return the bytes of the arrays that stay, and of those of the largest step."""
        if gradient and molecule.spin and self.fitting is not None:
            raise DataError(
                f"PySCF has no forces or dipoles for an open shell at {self.method} "
                "with density fitting: pass density_fit=False, or forces=False"
            )
        n = float(molecule.nao)
        occupied = max(molecule.nelec[0] - self.core_orbitals(molecule), 0)
        virtual = n - molecule.nelec[1]
        spins = 3 if molecule.spin else 1  # The blocks αα, αβ and ββ.
        is_cluster = self.method != "MP2"
        is_exact = self.fitting is None
        has_triples = self.method == "CCSD(T)"
        is_open = molecule.spin > 0
        # Each row says whether a step is taken, and how many numbers it holds. Whatever PySCF is
        # told, it transforms exact integrals in blocks of up to 128 or 250 million.
        steps = [
            (is_cluster, 24 * virtual**3 + spins * occupied * virtual**3),
            (is_exact and is_cluster and is_open, min(250e6, n**4)),
            (is_exact and is_cluster and not is_open, min(128e6, n**4 / 2)),
            (is_exact and not is_cluster, min(250e6, (n * (n + occupied) / 3) ** 2)),
        ]
        if gradient:
            # The derivatives of the integrals come a shell at a time.
            largest_shell = float(np.diff(molecule.ao_loc).max())
            steps += [
                (True, 5 * largest_shell * n**3 + 3 * spins * (occupied * n) ** 2),
                (not is_exact, 20 * n**3),
                (is_cluster and is_open, 8 * virtual**4 + 12 * occupied * virtual**3),
                (has_triples and is_open, 4 * virtual**4 + 9 * (occupied * virtual) ** 3),
                (has_triples and not is_open, 4 * occupied * virtual**3),
            ]
        mp2_copies = 3 if is_exact else 6
        amplitudes = (20 if is_cluster else mp2_copies) * spins * (occupied * virtual) ** 2
        return 8 * (amplitudes + max((size for is_taken, size in steps if is_taken), default=0))


def _semicanonical(restricted: Any) -> Any:
    """Return an open shell's determinant in the orbitals that (T) needs (Watts et al., 1993)."""
    field = restricted.to_uhf()
    field.mo_coeff, field.mo_energy, field.mo_occ, _ = semi_canonicalize(restricted)
    return field


class _WithRoom:
    """Mixed into PySCF's solver, it leaves room for blocks however much the process holds.

    Without room, PySCF takes blocks so small that HDF5's index of them fills the memory, or it
    gives up for want of a place for the amplitudes.
    """

    _scf: Any

    @property
    def max_memory(self) -> float:
        molecule = self._scf.mol
        amplitudes = 8e-6 * (3 if molecule.spin else 1) * (molecule.nelec[0] * molecule.nao) ** 2
        return max(self._scf.max_memory, lib.current_memory()[0] + amplitudes + LEAST_ROOM)


def _with_dipole(
    reference: Any, gradient: Callable[[], Array], max_cycles: int
) -> tuple[Array, Array]:
    """Return a correlated gradient, and the dipole of the relaxed density that it is made from.

    PySCF does not return that density. It contracts it with each atom's derivative of the core
    Hamiltonian, so the dipole integrals are added to the first atom's. A true gradient sums to
    zero over the atoms, and the sum is therefore the electrons' part of the dipole.

    PySCF's Krylov solver for the orbitals' response stalls above its own tolerance, and goes on
    with whatever it has. Its gradients take no other solver, so GMRES is swapped in meanwhile.
    """
    molecule = reference.mol
    scf_gradients = reference.nuc_grad_method()
    core = scf_gradients.hcore_generator(molecule)
    integrals = molecule.intor("int1e_r")
    scf_gradients.hcore_generator = lambda *_: lambda atom: core(atom) + integrals * (atom == 0)
    # An integral errs by 1e-13, which a nearly dependent basis magnifies in the residual.
    tolerance = max(1e-8, 1e-13 / least_overlap(molecule))
    solver = partial(_solve_response, tolerance, max_cycles)
    reference.nuc_grad_method = lambda: scf_gradients
    try:
        with _SOLVER_LOCK, lib.temporary_env(lib, krylov=solver):
            slopes = gradient()
    finally:
        del reference.nuc_grad_method
    electrons = slopes.sum(axis=0)
    slopes[0] -= electrons
    return slopes, molecule.atom_charges() @ molecule.atom_coords() - electrons


def _solve_response(
    tolerance: float, cycles: int, product: Callable[[Array], Array], right: Array, **_: object
) -> Array:
    """Solve ``x + product(x) = right`` by GMRES (Saad and Schultz, 1986)."""
    matrix = LinearOperator(
        (right.size, right.size), lambda x: x + product(x.reshape(right.shape)).ravel(), dtype=float
    )
    solution, failed = gmres(
        matrix, right.ravel(), rtol=0, atol=tolerance, restart=cycles, maxiter=2
    )
    if failed:
        raise SCFError(f"the orbitals' response did not converge in {cycles} cycles")
    return solution.reshape(right.shape)


def _mp2_gradient(solver: Any) -> Array:
    """Return the gradient of MP2. With density fitting, the shell must be closed."""
    if not hasattr(solver, "with_df"):
        return solver.nuc_grad_method().kernel()
    # The densities are those of CCSD, less every block that is of higher order.
    amplitudes = np.asarray(solver.t2)
    o, v = amplitudes.shape[1:3]
    occupied, virtual = mp.mp2._gamma1_intermediates(solver, amplitudes)
    ovov = 2 * amplitudes.transpose(0, 2, 1, 3) - amplitudes.transpose(1, 2, 0, 3)
    packed_vvvv = (v * (v + 1) // 2,) * 2
    shapes = [(o, o, o, o), (o, o, v, v), (o, v, v, o), (v, v, o, v), (o, v, v, v), (o, o, o, v)]
    zeros = [np.broadcast_to(0.0, shape) for shape in (packed_vvvv, *shapes)]
    return _contracted(solver, (occupied, None, None, virtual), (ovov, *zeros))


def _cluster_gradient(solver: Any, integrals: Any, triples: bool) -> Array:
    """Return the gradient of CCSD, or with ``triples`` that of CCSD(T)."""
    # The CCSD multipliers, which PySCF may take by default, give wrong CCSD(T) forces.
    name = ("uccsd" if solver.mol.spin else "ccsd") + ("_t" if triples else "")
    converged, *multipliers = import_module(f"pyscf.cc.{name}_lambda").kernel(
        solver, integrals, solver.t1, solver.t2, max_cycle=solver.max_cycle, tol=1e-6, verbose=0
    )
    if not converged:
        raise SCFError(f"the Λ equations did not converge in {solver.max_cycle} cycles")
    amplitudes = solver.t1, solver.t2, *multipliers
    if solver.mol.spin:
        gradients = import_module(f"pyscf.grad.{name}").Gradients(solver)
        return gradients.kernel(*amplitudes, eris=integrals)

    with lib.H5TmpFile() as scratch:
        one_particle = ccsd_rdm._gamma1_intermediates(solver, *amplitudes)
        two_particle = ccsd_rdm._gamma2_outcore(solver, *amplitudes, scratch, compress_vvvv=True)
        if triples:
            oo, vv, vo, *blocks = ccsd_t_rdm._t3_intermediates(solver.t1, solver.t2, integrals)
            doo, dov, dvo, dvv = one_particle
            one_particle = doo - oo / 2, dov, dvo + vo, dvv + vv / 2
            for block in "dovov", "dooov", "dovvv":
                scratch[block][...] += blocks.pop(0)
        return _contracted(solver, one_particle, two_particle)


def _contracted(solver: Any, one_particle: tuple, two_particle: tuple) -> Array:
    """Return the gradient of a closed shell from the blocks of its densities, as CCSD has them."""
    module = "pyscf.df.grad.ccsd" if hasattr(solver, "with_df") else "pyscf.grad.ccsd"
    gradients = import_module(module).Gradients(solver)
    # Given the densities, it reads no amplitudes. Given no integrals, it takes the orbitals'
    # response from the SCF, whose fitting basis is the right one for that.
    unread = dict.fromkeys(("t1", "t2", "l1", "l2"), ())
    electronic = gradients.grad_elec(**unread, d1=one_particle, d2=two_particle, verbose=0)
    return electronic + gradients.grad_nuc()
