"""The ground state's own quartic distortion constants, from its levels of J = 1 and 2.

VPT2 gives those of the minimum, which zero-point motion changes, in water severalfold. So Watson's
Hamiltonian ``V + ½ (J − π) μ (J − π)`` is solved variationally in the quartic force field, and the
reduced Hamiltonian is fitted to its eight levels, as it is to measured ones.
"""

import numpy as np
from scipy.sparse import block_array

from deltapes.analysis.anharmonic.coordinates import Coordinates, inverse_square
from deltapes.analysis.anharmonic.oscillators import Basis, angular_momentum, polynomial
from deltapes.analysis.rotation.distortion import angular_momenta, operators_of, xyz_axes
from deltapes.arrays import Array

#: The states have up to so many quanta. More change a constant by half a percent.
QUANTA = 4
#: With more modes, this would take over a few seconds.
MOST_MODES = 12
#: Each correction of the states gains about a digit.
CORRECTIONS = 14


def ground_levels(coordinates: Coordinates) -> list[Array]:
    """Return the ground state's levels of J = 1 and of J = 2, above that of J = 0, in cm⁻¹."""
    basis = Basis(np.ones(len(coordinates.modes), np.int64), QUANTA)
    size = len(basis)
    vibration = np.diag(basis.quanta @ coordinates.frequencies)
    for tensor in coordinates.force_constants:
        vibration += basis.matrix(polynomial(tensor), QUANTA, QUANTA).toarray()
    energies, states = np.linalg.eigh(vibration)
    roots = coordinates.inertia_roots
    internal = [
        -1j * basis.matrix(angular_momentum(root * weights), QUANTA, QUANTA)
        for root, weights in zip(roots, coordinates.coriolis, strict=True)
    ]
    slopes = np.moveaxis(coordinates.inertia_slopes, 0, -1)
    change = block_array(
        [[basis.matrix(polynomial(each), QUANTA, QUANTA) for each in row] for row in slopes],
        format="csr",
    )
    gaps = (energies - energies[0])[:, None, None]

    def levels_of(j: int) -> Array:
        """Correct the states (vibrational levels, K, levels) by perturbation, again and again."""
        count = 2 * j + 1
        turning = roots[:, None, None] * angular_momenta(j)

        def momentum(axis: int, columns: np.ndarray) -> np.ndarray:
            # In the molecule's axes, J has the matrices of −J in the laboratory's.
            external = turning[axis] @ columns.reshape(size, count, count)
            return external.reshape(size, -1) + internal[axis] @ columns

        vectors = np.zeros((size, count, count), complex)
        vectors[0] = np.eye(count)
        for _ in range(CORRECTIONS):
            vectors = np.linalg.qr(vectors.reshape(-1, count))[0].reshape(vectors.shape)
            columns = _product(states, vectors.reshape(size, -1))
            momenta = np.vstack([momentum(axis, columns) for axis in range(3)])
            velocities = np.split(inverse_square(change.dot, momenta), 3)
            kinetic = sum(map(momentum, range(3), velocities), 0 * columns) / 2
            images = gaps * vectors + _product(states.T, kinetic).reshape(vectors.shape)
            effective = np.einsum("vkl,vkm->lm", vectors.conj(), images)
            vectors[1:] -= (images - vectors @ effective)[1:] / gaps[1:]
        return np.linalg.eigvalsh(effective)

    lowest = levels_of(0)
    return [levels_of(j) - lowest for j in (1, 2)]


def fitted_quartics(
    levels: list[Array], constants: dict[str, float], top: str, reduction: str
) -> dict[str, float]:
    """Return the quartic constants that give ``ground_levels``, with the given sextic ones.

    By Hellmann and Feynman, each level is linear in the constants, once its state is known.
    """
    operators = operators_of(top, reduction)
    names = sorted(operators, key=lambda name: operators[name].degree)
    quartics = [name for name in names if operators[name].degree == 4]
    rigid = np.array([constants.get(name, constants["B"]) for name in "ABC"])[xyz_axes(top)]
    values = np.append(rigid, [constants[name] for name in names])
    free = 3 + len(quartics)
    for _ in range(4):
        rows = []
        for j in 1, 2:
            squares = (angular_momenta(j) @ angular_momenta(j)).real
            matrices = np.array([*squares, *(operators[name].matrix(j) for name in names)])
            vectors = np.linalg.eigh(np.tensordot(values, matrices, 1))[1]
            rows.append(np.einsum("kl,ckm,ml->lc", vectors, matrices, vectors))
        design = np.vstack(rows)
        misses = np.concatenate(levels) - design @ values
        values[:free] += np.linalg.lstsq(design[:, :free], misses, rcond=1e-9)[0]
    return dict(zip(quartics, values[3:free].tolist(), strict=True))


def _product(real: Array, columns: np.ndarray) -> np.ndarray:
    """Multiply complex columns by a large real matrix, without a complex copy of it."""
    return real @ columns.real + 1j * (real @ columns.imag)
