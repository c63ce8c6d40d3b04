"""Vibrational configuration interaction: Watson's Hamiltonian for J = 0, in oscillator products.

``H = Σ ½|ω| p² + ½ Σ π μ π − tr μ / 8 + V``, as in Carter, Bowman and Handy, Theor. Chem. Acc. 100,
191 (1998). The inverse inertia μ is taken to fourth order in q, and V as a sum of cuts. The
Hamiltonian is assembled only for many levels: Davidson's method needs just its products.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from deltapes.analysis.anharmonic.coordinates import Coordinates, inverse_square
from deltapes.analysis.anharmonic.cuts import Block, Cut, all_cuts, grid_size
from deltapes.analysis.anharmonic.davidson import davidson, diagonalised, suits_davidson
from deltapes.analysis.anharmonic.oscillators import (
    Basis,
    Eigenstates,
    angular_momentum,
    basis_size,
    polynomial,
)
from deltapes.arrays import Array, Indices
from deltapes.memory import require_memory
from deltapes.progress import progress


def require_room_for_vci(
    costs: Indices, budget: int, coupling: int, levels: int, advice: str
) -> None:
    """Raise unless the cuts, Davidson's vectors and the kinetic energy fit in the memory."""
    size = basis_size(costs.tolist(), budget)
    cheapest = sorted(costs.tolist())[:coupling]
    grid = math.prod(grid_size(budget // cost) for cost in cheapest)
    per_cut = 8 * (basis_size(cheapest, budget) ** 2 + size + 2 * grid)
    needed = math.comb(len(costs), coupling) * per_cut + 200 * size * (levels + len(costs) ** 2)
    require_memory(
        min(needed, 10**30), f"VCI with {size:,} states and cuts through {coupling} modes", advice
    )


def vci(
    coordinates: Coordinates,
    basis: Basis,
    coupling: int,
    count: int,
    moments: bool = False,
    *,
    floor: float = 0.0,
    doubts: bool = True,
    guess: Array | None = None,
) -> Eigenstates:
    """Return the lowest ``count`` levels, with cuts through ``coupling`` modes.

    ``moments`` asks for the transition dipoles. A point below the ``floor`` (cm⁻¹) is in a hole,
    and is raised to its harmonic energy. ``doubts`` asks for the shifts by guards and holes.
    ``guess`` has the vectors of a smaller basis, with which this one starts.
    """
    # The largest matrix is made first, while the others leave room for its partial sums.
    cuts = sorted(all_cuts(basis, coupling), key=lambda cut: -len(cut.states))
    sampled = (_sampled(coordinates, cut, floor) for cut in progress(cuts, "grids", unit="cut"))
    anharmonic, by_guard, by_holes = zip(*sampled, strict=True)
    energies, vectors, errors = _levels(coordinates, basis, _blocks(cuts, anharmonic), count, guess)
    shifts = {"basis": errors}
    if doubts:
        shifts["guard"], shifts["hole"] = _means(cuts, [by_guard, by_holes], vectors)
    dipoles = None
    if moments:
        reached = basis.apply_dipole(coordinates.dipole_derivatives, vectors[:, 0], basis.budget)
        dipoles = vectors.T @ reached
    return Eigenstates(energies, basis.quanta, vectors, dipoles, shifts)


def _levels(
    coordinates: Coordinates, basis: Basis, blocks: Iterable[Block], count: int, guess: Array | None
) -> tuple[Array, Array, Array]:
    """Return the lowest energies, their vectors and their errors, given the anharmonic blocks."""
    omega = abs(coordinates.frequencies)
    harmonic = (basis.quanta + 0.5) @ omega
    coriolis = _coriolis_energy(coordinates, basis)
    if not suits_davidson(len(basis), count):
        matrix = _whole(harmonic, coriolis, blocks)
        energies, vectors = diagonalised(matrix, count)
        return energies, vectors, _basis_errors(basis, matrix.diagonal(), energies, vectors)
    blocks = list(blocks)
    diagonal = harmonic.copy()
    for block in blocks:
        block.add_diagonal(diagonal)

    def hamiltonian(vectors: Array) -> Array:
        return harmonic[:, None] * vectors + coriolis(vectors) + _product(blocks, vectors)

    # A level errs by about its residual squared, over the gap to the next.
    energies, vectors, residuals = davidson(hamiltonian, diagonal, count, 1e-3 * omega.min(), guess)
    unconverged = residuals**2 / omega.min()
    return energies, vectors, _basis_errors(basis, diagonal, energies, vectors) + unconverged


def _whole(harmonic: Array, coriolis: Callable[[Any], Any], blocks: Iterable[Block]) -> Array:
    """Return the Hamiltonian as one matrix."""
    matrix = np.diag(harmonic)
    identity = sparse.eye_array(len(matrix), format="csc")
    for first in progress(range(0, len(matrix), 512), "Coriolis terms"):
        strip = slice(first, first + 512)
        matrix[strip] += coriolis(identity[:, strip]).T.toarray()
    for block in blocks:
        block.add_whole(matrix)
    return matrix


def _blocks(cuts: list[Cut], values: Iterable[Array]) -> Iterator[Block]:
    """Yield the blocks of a function that is given on each cut's grid."""
    for cut, own in zip(progress(cuts, "matrices", unit="cut"), values, strict=True):
        if own.any():
            yield from cut.matrix(own)


def _product(blocks: Iterable[Block], vectors: Array) -> Array:
    total = np.zeros(vectors.shape)
    for block in blocks:
        block.add_product(vectors, total)
    return total


def _means(cuts: list[Cut], functions: list[Iterable[Array]], vectors: Array) -> Array:
    """Return ``⟨ψ|f|ψ⟩`` (functions, levels), of functions that are given on each cut's grid."""
    if vectors.shape[1] > len(functions):
        images = [_product(_blocks(cuts, values), vectors) for values in functions]
        return np.einsum("fsl,sl->fl", images, vectors)
    # The densities of so few levels cost less than the functions' matrices.
    grids = zip(cuts, *functions, strict=True)
    return np.sum([cut.expectations(np.transpose(own), vectors).T for cut, *own in grids], axis=0)


def _sampled(coordinates: Coordinates, cut: Cut, floor: float) -> tuple[Array, Array, Array]:
    """Return on a cut's grid the anharmonic energy, and what the guard and the holes changed."""
    q = cut.points()
    harmonic = q**2 @ abs(coordinates.frequencies) / 2
    energies, guarded = coordinates.energies(q)
    bare = energies.copy()
    bare[guarded], _ = coordinates.energies(q[guarded], bare=True)
    energies = np.where(energies < floor - 1, harmonic, energies)
    # Far from its data the bare fit is anything, so no change counts for more than the energy.
    changes = np.clip(energies - bare, floor - energies, energies - floor)
    is_hole = bare < floor - 1
    anharmonic = energies - harmonic + coordinates.watson_term(q)
    return anharmonic, changes * ~is_hole, changes * is_hole


def _coriolis_energy(coordinates: Coordinates, basis: Basis) -> Callable[[Array], Array]:
    """Return the product with ``½ π μ π = ½ Aᵀ (1 + Y)⁻² A``, where A is ``i·roots·π``."""
    whole = basis.budget, basis.budget
    weights = _cleaned(coordinates.inertia_roots[:, None, None] * coordinates.coriolis)
    momenta = sparse.vstack([basis.matrix(angular_momentum(w), *whole) for w in weights], "csr")
    transposed = momenta.T.tocsr()
    slopes = _cleaned(coordinates.inertia_slopes).transpose(1, 2, 0)
    blocks = [[basis.matrix(polynomial(slope), *whole) for slope in row] for row in slopes]
    change = sparse.block_array(blocks, format="csr")
    return lambda vectors: transposed @ inverse_square(change.dot, momenta @ vectors) / 2


def _cleaned(tensor: Array) -> Array:
    """Return a tensor with exact zeros where symmetry has left only rounding."""
    return tensor * (abs(tensor) > 1e-7)


def _basis_errors(basis: Basis, diagonal: Array, energies: Array, vectors: Array) -> Array:
    """Estimate how far a larger basis would lower each level.

    The last two shells of quanta lower it by ``Σ c² (H_kk − E)``. Those after them are taken to go
    on in the ratio that this has to the same sum for the two shells before.
    """
    gains = vectors**2 * abs(diagonal[:, None] - energies)
    two_shells = 2 * basis.costs.max()
    edges = [basis.within(basis.budget - 2 * two_shells), basis.within(basis.budget - two_shells)]
    _, before, last = (part.sum(axis=0) for part in np.split(gains, edges))
    ratio = np.minimum(last / (before + 1e-12), 0.5)
    return last * ratio / (1 - ratio)
