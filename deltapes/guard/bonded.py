"""Fitting the guard's reference for a molecule that keeps its bonds."""

import numpy as np
from scipy.optimize import least_squares

from deltapes.arrays import Array, Indices
from deltapes.guard.reference import Reference
from deltapes.molecule.angles import angle_classes, angle_cosines, bonded_angles
from deltapes.molecule.geometry import atom_pairs, distances
from deltapes.molecule.molecule import Molecule
from deltapes.terms.formulas import morse_bond
from deltapes.units import WAVENUMBER


def bonded_reference(
    molecule: Molecule, positions: Array, energies: Array
) -> tuple[Reference, float]:
    """Fit Morse bonds and bends, typed by symmetry, that stay under the energies where they can."""
    graph = molecule.graphs[0] | (len(molecule.numbers) == 2)
    bonds = atom_pairs(len(molecule.numbers))[graph]
    triples = bonded_angles(graph)
    bond_types = np.unique(molecule.pair_classes[graph], return_inverse=True)[1]
    angle_types = angle_classes(triples, molecule.symmetry)

    sample = np.argsort(energies)[:: len(energies) // 1500 + 1]
    x, heights = positions[sample], energies[sample] - energies.min()
    r, cosines = distances(x)[:, graph], angle_cosines(x, triples)
    morse, bends, zero = _fit(r, bond_types, cosines, angle_types, heights)
    return Reference(bonds, morse[bond_types], triples, bends[angle_types]), energies.min() + zero


def _fit(
    r: Array, bond_types: Indices, cosines: Array, angle_types: Indices, heights: Array
) -> tuple[Array, Array, float]:
    """Return D, α and re of each type of bond, k and cos θe of each type of angle, and the zero.

    The heights ascend. Energy that U leaves out, as of torsions and walls, costs only its
    logarithm. Energy that U has in excess lowers the guard's floor, and costs in full.
    """
    of_bond, of_angle = (np.equal.outer(t, np.unique(t)) * 1.0 for t in (bond_types, angle_types))
    cold = slice(len(heights) // 10 + 1)
    lengths = r[cold].mean(axis=0) @ of_bond / of_bond.sum(axis=0)
    rests = cosines[cold].mean(axis=0) @ of_angle / of_angle.sum(axis=0)
    # Each row holds a first guess, its bounds, and the change in it that costs as much as a frame.
    table = np.array(
        [
            row
            for re in lengths
            for row in [(4, 0.05, 30, 4), (2, 0.3, 2.2, 1), (re, re / 2, 2 * re, 0.1)]
        ]
        + [row for rest in rests for row in [(2, 0.02, 30, 2), (rest, -1.001, 1.001, 0.2)]]
        + [(0, -np.inf, np.inf, 10)]
    )
    guess, least, most, widths = table.T
    scale = 1000 * WAVENUMBER

    def unpack(values: Array) -> tuple[Array, Array, float]:
        morse, bends = np.split(values[:-1], [3 * len(lengths)])
        return morse.reshape(-1, 3), bends.reshape(-1, 2), float(values[-1])

    def misses_and_jacobian(values: Array) -> tuple[Array, Array]:
        morse, bends, zero = unpack(values)
        (depth, rate, length), (stiffness, rest) = morse[bond_types].T, bends[angle_types].T
        (bonds, slopes), bent = morse_bond.py_func(r, depth, rate, length), cosines - rest
        left = (heights - zero - bonds.sum(axis=1) - bent**2 @ stiffness) / scale
        by_bond = np.array([bonds / depth, slopes * (r - length) / rate, -slopes]) @ of_bond
        by_angle = np.array([bent**2, -2 * stiffness * bent]) @ of_angle
        columns = [part.transpose(1, 2, 0).reshape(len(r), -1) for part in (by_bond, by_angle)]
        jacobian = -np.column_stack([*columns, np.ones(len(r))]) / scale
        above = np.maximum(left, 0)
        misses = np.append(left - above + np.log1p(above), (values - guess) / widths)
        return misses, np.vstack([jacobian / (1 + above[:, None]), np.diag(1 / widths)])

    fit = least_squares(
        lambda values: misses_and_jacobian(values)[0],
        guess,
        lambda values: misses_and_jacobian(values)[1],
        bounds=(least, most),
        x_scale=widths,
        ftol=1e-4,
        max_nfev=60,
    )
    return unpack(fit.x)
