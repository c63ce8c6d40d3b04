"""Vibrational configuration interaction: Watson's Hamiltonian for J = 0, in oscillator products.

``H = Σ ½|ω| p² + ½ Σ π μ π − tr μ / 8 + V``, as in Carter, Bowman and Handy, Theor. Chem. Acc. 100,
191 (1998). The inverse inertia μ is taken to fourth order in q, and V as a sum of cuts. The
Hamiltonian is never assembled: Davidson's method needs only its products with vectors.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from deltapes.analysis.anharmonic.coordinates import Coordinates, inverse_square
from deltapes.analysis.anharmonic.cuts import Cut, Matrix, all_cuts, grid_size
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

#: A smaller element of the Hamiltonian (cm⁻¹) is the rounding of one that symmetry forbids.
UNCOUPLED = 1e-4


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
) -> Eigenstates:
    """Return the lowest ``count`` levels, with cuts through ``coupling`` modes.

    ``moments`` asks for the transition dipoles. A point below the ``floor`` (cm⁻¹) is in a hole,
    and is raised to its harmonic energy. ``doubts`` asks for the shifts by guards and holes.
    """
    omega = abs(coordinates.frequencies)
    cuts = all_cuts(basis, coupling)
    sampled = (_sampled(coordinates, cut, floor) for cut in progress(cuts, "grids", unit="cut"))
    matrices, by_guard, by_holes = zip(*sampled, strict=True)
    harmonic = (basis.quanta + 0.5) @ omega
    coriolis = _coriolis_energy(coordinates, basis)
    diagonal = harmonic.copy()
    for cut, matrix in zip(cuts, matrices, strict=True):
        cut.add_diagonal(matrix, diagonal)

    def hamiltonian(vectors: Array) -> Array:
        total = harmonic[:, None] * vectors + coriolis(vectors)
        for cut, matrix in zip(cuts, matrices, strict=True):
            cut.add_product(matrix, vectors, total)
        return total

    # A level errs by about its residual squared, over the gap to the next.
    energies, vectors, residuals = davidson(hamiltonian, diagonal, count, 1e-3 * omega.min())
    unconverged = residuals**2 / omega.min()
    shifts = {"basis": _basis_errors(basis, diagonal, energies, vectors) + unconverged}
    for cause, changes in [("guard", by_guard), ("hole", by_holes)] if doubts else []:
        total = np.zeros(vectors.shape)
        for cut, change in zip(cuts, changes, strict=True):
            if change.any():
                cut.add_product(cut.matrix(change), vectors, total)
        shifts[cause] = np.einsum("sl,sl->l", vectors, total)
    dipoles = None
    if moments:
        reached = basis.apply_dipole(coordinates.dipole_derivatives, vectors[:, 0], basis.budget)
        dipoles = vectors.T @ reached
    return Eigenstates(energies, basis.quanta, vectors, dipoles, shifts)


def _sampled(coordinates: Coordinates, cut: Cut, floor: float) -> tuple[Matrix, Array, Array]:
    """Return a cut's anharmonic matrix, and on its grid what the guard and the holes changed."""
    q = cut.points()
    harmonic = q**2 @ abs(coordinates.frequencies) / 2
    energies, guarded = coordinates.energies(q)
    bare = energies.copy()
    bare[guarded], _ = coordinates.energies(q[guarded], bare=True)
    energies = np.where(energies < floor - 1, harmonic, energies)
    # Far from its data the bare fit is anything, so no change counts for more than the energy.
    changes = np.clip(energies - bare, floor - energies, energies - floor)
    is_hole = bare < floor - 1
    matrix = cut.matrix(energies - harmonic + coordinates.watson_term(q))
    return matrix, changes * ~is_hole, changes * is_hole


def _coriolis_energy(coordinates: Coordinates, basis: Basis) -> Callable[[Array], Array]:
    """Return the product with ``½ π μ π = ½ Aᵀ (1 + Y)⁻² A``, where A is ``i·roots·π``."""
    whole = basis.budget, basis.budget
    weights = _cleaned(coordinates.inertia_roots[:, None, None] * coordinates.coriolis)
    momenta = sparse.vstack([basis.matrix(angular_momentum(w), *whole) for w in weights], "csr")
    transposed = momenta.T.tocsr()
    slopes = _cleaned(coordinates.inertia_slopes).transpose(1, 2, 0)
    blocks = [[basis.matrix(polynomial(slope), *whole) for slope in row] for row in slopes]
    change = sparse.block_array(blocks, format="csr")
    return lambda vectors: transposed @ inverse_square(change, momenta @ vectors) / 2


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


def davidson(
    product: Callable[[Array], Array], diagonal: Array, count: int, tolerance: float
) -> tuple[Array, Array, Array]:
    """Return a matrix's lowest eigenvalues, their vectors (size, count) and their residuals' norms.

    This is the block form of Davidson, J. Comput. Phys. 17, 87 (1975). A subspace grows by the
    residuals, divided by their distance from the diagonal, and is cut back when it gets large. If
    it has not converged in a hundred steps, the residuals say so.
    """
    size = len(diagonal)
    kept = count + count // 4 + 4
    if size <= max(600, 4 * kept):
        return *_diagonalised(product, size, count), np.zeros(count)
    space = np.zeros((size, kept))
    space[np.argsort(diagonal)[:kept], np.arange(kept)] = 1
    images = product(space)
    projected = space.T @ images
    for _ in progress(range(100), "levels", unit="step"):
        values, ritz = np.linalg.eigh(projected)
        vectors = space @ ritz[:, :count]
        residuals = images @ ritz[:, :count] - vectors * values[:count]
        norms = np.linalg.norm(residuals, axis=0)
        pending = np.flatnonzero(norms > tolerance)
        if len(pending) == 0:
            break
        if space.shape[1] > max(4 * kept, 40):
            space = space @ ritz[:, :kept]
            images = images @ ritz[:, :kept]
            projected = np.diag(values[:kept])
        # The bound (cm⁻¹) keeps the states near or below a level from swamping its correction.
        gaps = np.maximum(diagonal[:, None] - values[pending], norms[pending] + 100)
        new = residuals[:, pending] / gaps
        for _ in range(2):  # The second pass removes the rounding of the first.
            new = _orthonormal(new - space @ (space.T @ new))
        space = np.hstack([space, new])
        images = np.hstack([images, product(new)])
        border = space.T @ images[:, len(projected) :]
        projected = np.block([[projected, border[: len(projected)]], [border.T]])
    return values[:count], vectors, norms


def _diagonalised(product: Callable[[Array], Array], size: int, count: int) -> tuple[Array, Array]:
    """Return the lowest levels of a whole matrix, from the blocks into which symmetry parts it."""
    matrix = np.empty((size, size))
    for first in progress(range(0, size, 64), "levels"):
        matrix[first : first + 64] = product(np.eye(size, min(64, size - first), -first)).T
    _, blocks = connected_components(sparse.csr_array(abs(matrix) > UNCOUPLED), directed=False)
    members = [np.flatnonzero(blocks == block) for block in range(blocks.max() + 1)]
    solutions = [np.linalg.eigh(matrix[np.ix_(states, states)]) for states in members]
    values = np.concatenate([own.eigenvalues for own in solutions])
    ranks = np.split(np.argsort(np.argsort(values)), np.cumsum([*map(len, members)])[:-1])
    vectors = np.zeros((size, count))
    for states, own, places in zip(members, solutions, ranks, strict=True):
        vectors[np.ix_(states, places[places < count])] = own.eigenvectors[:, places < count]
    return np.sort(values)[:count], vectors


def _orthonormal(vectors: Array) -> Array:
    """Return an orthonormal basis of some columns, less those that depend on the others."""
    vectors = vectors / np.linalg.norm(vectors, axis=0)
    squares, turn = np.linalg.eigh(vectors.T @ vectors)
    return vectors @ (turn[:, squares > 1e-10] / np.sqrt(squares[squares > 1e-10]))
