"""From a solved field to the energy, gradient and dipole of SCF, MP2, CCSD or CCSD(T)."""

import threading
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

from ase.calculators.calculator import SCFError
from scipy.sparse.linalg import LinearOperator, gmres

from deltapes.arrays import Array

#: The norm of the residual at which the orbitals' response has converged.
RESPONSE_TOLERANCE = 1e-8
_SOLVER_LOCK = threading.Lock()


class Solution(NamedTuple):
    """An energy, what computes its gradient and dipole, and the dipole if it is known already.

    All are in atomic units.
    """

    energy: float
    derivatives: Callable[[], tuple[Array, Array]]
    dipole: Array | None = None


def mean_field(field: Any, dispersion: float = 0.0, slopes: Array | float = 0.0) -> Solution:
    """Return the solution of Hartree–Fock or DFT, with an added energy and its gradient."""
    gradients, dipole = field.nuc_grad_method(), field.dip_moment(unit="AU", verbose=0)
    if hasattr(gradients, "grid_response"):
        gradients.grid_response = True
    return Solution(field.e_tot + dispersion, lambda: (gradients.kernel() + slopes, dipole), dipole)


def correlated(reference: Any, method: str, frozen_core: bool, max_cycles: int) -> Solution:
    """Return the solution at a correlated method. The core potentials count as frozen core."""
    from pyscf import cc, mp
    from pyscf.data.elements import chemcore

    molecule = reference.mol
    core = chemcore(molecule) if frozen_core else 0
    if molecule.nelectron - 2 * core < 2:
        return mean_field(reference)
    if method == "MP2":
        second_order = mp.MP2(reference, frozen=core or None).run()
        gradients = second_order.nuc_grad_method()
        return Solution(
            second_order.e_tot, partial(_relaxed, reference, gradients.kernel, max_cycles)
        )

    cluster = cc.CCSD(reference, frozen=core or None)
    integrals = cluster.ao2mo()
    if not cluster.run(None, None, integrals, max_cycle=max_cycles).converged:
        raise SCFError(f"CCSD did not converge in {max_cycles} cycles")
    triples = method == "CCSD(T)"

    def derivatives() -> tuple[Array, Array]:
        # The CCSD multipliers, which PySCF may take by default, give wrong CCSD(T) forces.
        name = "u" * bool(molecule.spin) + "ccsd" + "_t" * triples
        amplitudes = cluster.t1, cluster.t2
        converged, *multipliers = import_module(f"pyscf.cc.{name}_lambda").kernel(
            cluster, integrals, *amplitudes, max_cycle=max_cycles, tol=1e-6, verbose=0
        )
        if not converged:
            raise SCFError(f"the Λ equations did not converge in {max_cycles} cycles")
        kernel = import_module(f"pyscf.grad.{name}").Gradients(cluster).kernel
        bound = partial(kernel, *amplitudes, *multipliers, eris=integrals)
        return _relaxed(reference, bound, max_cycles)

    return Solution(cluster.e_tot + (cluster.ccsd_t(eris=integrals) if triples else 0), derivatives)


def _relaxed(reference: Any, gradient: Callable[[], Array], max_cycles: int) -> tuple[Array, Array]:
    """Return a correlated gradient, and the dipole of the relaxed density that it is made from.

    PySCF does not return that density. It contracts it with each atom's derivative of the core
    Hamiltonian, so the dipole integrals are added to the first atom's. A true gradient sums to
    zero over the atoms, and the sum is therefore the electrons' part of the dipole.
    """
    molecule, own = reference.mol, reference.nuc_grad_method()
    core, integrals = own.hcore_generator(molecule), molecule.intor("int1e_r")
    own.hcore_generator = lambda *_: lambda atom: core(atom) + integrals * (atom == 0)
    reference.nuc_grad_method = lambda: own
    try:
        slopes = _with_response(gradient, max_cycles)
    finally:
        del reference.nuc_grad_method
    electrons = slopes.sum(axis=0)
    slopes[0] -= electrons
    return slopes, molecule.atom_charges() @ molecule.atom_coords() - electrons


def _with_response(gradient: Callable[[], Array], max_cycles: int) -> Array:
    """Compute a gradient, with the response of the orbitals solved by GMRES.

    PySCF's Krylov solver stalls above its own tolerance, says so on the screen, and goes on with
    whatever it has. Its gradients take no other solver as an argument, so it is swapped meanwhile.
    """
    from pyscf import lib

    def solve(product: Callable[[Array], Array], right: Array, **_: Any) -> Array:
        """Solve ``x + product(x) = right``."""
        matrix = LinearOperator(
            (right.size,) * 2, lambda x: x + product(x.reshape(right.shape)).ravel(), dtype=float
        )
        solution, failed = gmres(
            matrix, right.ravel(), rtol=0, atol=RESPONSE_TOLERANCE, restart=max_cycles, maxiter=2
        )
        if failed:
            raise SCFError(f"the orbitals' response did not converge in {max_cycles} cycles")
        return solution.reshape(right.shape)

    with _SOLVER_LOCK:
        krylov, lib.krylov = lib.krylov, solve
        try:
            return gradient()
        finally:
            lib.krylov = krylov
