"""The stable solution of the SCF equations.

Plain iterations keep the symmetry of their guess, so they may end on a saddle of the energy,
electronvolts above the ground state. The lowest eigenvalue of the orbital Hessian tells (Seeger and
Pople, J. Chem. Phys. 66, 3045, 1977). Below a saddle lie several minima as a rule, so the search
for the lowest starts from several points.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from ase.calculators.calculator import SCFError
from pyscf import gto, lib
from pyscf.soscf import newton_ah

from deltapes.arrays import Array
from deltapes.errors import DataError

#: An eigenvalue of the orbital Hessian below this (hartree) is an instability. A degenerate state
#: has an eigenvalue of zero, which a DFT grid blurs.
UNSTABLE = -1e-3
#: How many random starts a search takes. Each costs a few SCF runs.
STARTS = 12


def least_overlap(molecule: Any) -> float:
    """Return the lowest eigenvalue of the basis functions' overlap matrix."""
    return float(np.linalg.eigvalsh(molecule.intor("int1e_ovlp"))[0])


def orthonormal_basis(least: float, overlap: Array, verbose: object = None) -> Array:
    """Return orthonormal combinations of all the basis functions, or raise ``DataError``.

    PySCF would drop those that are nearly dependent. Their number changes with the geometry, so
    the energy would have steps, and the forces would not be its slope. Here they stay, unless the
    overlap matrix has an eigenvalue below ``least``.
    """
    values, vectors = np.linalg.eigh(overlap)
    if values[0] < least:
        raise DataError(
            "the basis functions are linearly dependent at this geometry: take a basis set with "
            "fewer diffuse functions"
        )
    return vectors / np.sqrt(values)


def is_stable(field: Any) -> bool:
    """Return whether a solved field has converged to a minimum of its energy."""
    return bool(field.converged) and _way_down(field) is None


def lowest_solution(field: Any) -> Any:
    """Return the lowest stable solution that is found from a solved field, or None."""
    *_, diagonal = _hessian(field)
    rng = np.random.default_rng(0)
    turns = [0 * diagonal, *(1.5 * _random_turn(diagonal, 0.5, rng) for _ in range(STARTS))]
    minima = filter(None, (_descend(field, turn) for turn in turns))
    with _low_rank_exchange(field):
        return min(minima, key=lambda minimum: minimum.e_tot, default=None)


def refined(field: Any, tolerance: float) -> Any:
    """Converge a stable solution to a tolerance (hartree), or raise ``SCFError``."""
    before = field.copy()
    if is_same_solution(field.run(conv_tol=tolerance), before):
        return field
    # Plain iterations fill the lowest orbitals, which may lead away from the minimum.
    solver = field.newton().run(before.mo_coeff, before.mo_occ, conv_tol_grad=None)
    if not solver.converged:
        raise SCFError(f"the SCF did not converge in {field.max_cycle} cycles")
    return solver.undo_soscf()


def is_same_solution(field: Any, other: Any) -> bool:
    """Return whether a field has converged to another's determinant, which may be in any basis."""
    overlap = gto.intor_cross("int1e_ovlp", field.mol, other.mol)
    spins = zip(_occupied(field), _occupied(other), strict=True)
    determinants = [np.linalg.det(ours.T @ overlap @ theirs) for ours, theirs in spins]
    return bool(field.converged and abs(np.prod(determinants)) > 0.9)


def _occupied(field: Any) -> list[Array]:
    """Return the occupied orbitals of either spin."""
    if np.ndim(field.mo_occ) == 1:
        return [field.mo_coeff[:, field.mo_occ > electrons] for electrons in (0, 1)]
    return [each[:, filled > 0] for each, filled in zip(field.mo_coeff, field.mo_occ, strict=True)]


def _descend(field: Any, turn: Array) -> Any:
    """Turn the orbitals, and go downhill by Newton's method to a minimum. None if it fails."""
    for _ in range(6):  # A start that is on a saddle after each of six descents is given up.
        solver = field.newton().set(conv_tol=1e-7)
        rotation = solver.update_rotate_matrix(turn, field.mo_occ, mo_coeff=field.mo_coeff)
        solver.kernel(solver.rotate_mo(field.mo_coeff, rotation), field.mo_occ)
        if not solver.converged:
            return None
        field = solver.undo_soscf()
        direction = _way_down(field)
        if direction is None:
            return field
        turn = direction / 2
    return None


def _way_down(field: Any) -> Array | None:
    """Return a turn of the orbitals along which the energy curves down, if there is one."""
    if field.mol.nelectron == 1:
        return None
    _, product, diagonal = _hessian(field)
    if not diagonal.size:
        return None
    # PySCF's own analysis starts from a vector that has the solution's symmetry, and so misses
    # the instabilities that break it.
    start = _random_turn(diagonal, 0.1, np.random.default_rng(0))

    def precondition(residual: Array, value: float, _: Array) -> Array:
        return residual / np.maximum(diagonal - value, 0.05)

    with _low_rank_exchange(field):
        value, vector = lib.davidson(
            product, start, precondition, tol=1e-5, max_space=30, verbose=0
        )
    return vector if value < UNSTABLE else None


@contextmanager
def _low_rank_exchange(field: Any) -> Iterator[None]:
    """Let density fitting use that a turn of the orbitals changes the density in few directions.

    PySCF is quick only for a density that comes with its orbitals. So each change is split into its
    positive and its negative part, which are two such densities.
    """
    fitting = getattr(field, "with_df", None)
    if fitting is None or "get_jk" in vars(fitting):
        yield
        return
    plain = fitting.get_jk

    def get_jk(changes: Array, *arguments: Any, **options: Any) -> list[Array | None]:
        values, vectors = np.linalg.eigh(np.reshape(changes, (-1, *np.shape(changes)[-2:])))
        values[abs(values) < 1e-10 * abs(values).max()] = 0
        weights = np.concatenate([values.clip(0), (-values).clip(0)])
        orbitals = np.concatenate([vectors, vectors])
        densities = orbitals * weights[:, None] @ orbitals.mT
        tagged = lib.tag_array(densities, mo_coeff=orbitals, mo_occ=weights)
        return [
            None
            if np.ndim(both) == 0
            else np.subtract(*np.split(both, 2)).reshape(np.shape(changes))
            for both in plain(tagged, *arguments, **options)
        ]

    fitting.get_jk = get_jk
    try:
        yield
    finally:
        del fitting.get_jk


def _hessian(field: Any) -> Any:
    """Return the orbital gradient, the product with the orbital Hessian, and its diagonal."""
    open_shell = newton_ah.gen_g_hop_rohf if field.istype("ROHF") else newton_ah.gen_g_hop_uhf
    build = open_shell if field.mol.spin else newton_ah.gen_g_hop_rhf
    return build(field, field.mo_coeff, field.mo_occ)


def _random_turn(diagonal: Array, width: float, rng: np.random.Generator) -> Array:
    """Return a unit vector that mostly mixes orbitals within ``width`` of the smallest gap."""
    turn = rng.normal(size=diagonal.size) / (diagonal - diagonal.min() + width) ** 2
    return turn / np.linalg.norm(turn)
