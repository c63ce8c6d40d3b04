"""Fitting a guard's reference U, so that it lies under a surface on the frames that it covers.

A molecule that keeps its bonds gets bonds and angles. Any other gets wells about its frames.
"""

import numpy as np
import scipy
from scipy.spatial.distance import cdist

from deltapes.arrays import Array, Indices
from deltapes.basis.variables import class_means
from deltapes.guard.reference import Reference, well_variable
from deltapes.molecule.bonds import bonded_angles
from deltapes.molecule.geometry import angle_cosines, atom_pairs, distances
from deltapes.molecule.molecule import Molecule
from deltapes.molecule.symmetry import angle_classes, images, orbits, order
from deltapes.terms.formulas import morse_bond
from deltapes.units import WAVENUMBER

#: The miss that counts as 1 in the fit of bonds and angles. U need be no closer than a tail.
MISS = 1000 * WAVENUMBER
#: How far q rises from a well's centre to its farthest frame. U is then under 1% of its plateau.
RISE = 0.2
#: An angle is straight if its cosine is below this in the coldest frames.
STRAIGHT = -0.95


def bonded_reference(
    molecule: Molecule, positions: Array, energies: Array, cores: Array
) -> tuple[Reference, float]:
    """Return Morse bonds and bends that stay under the energies where they can, and their zero."""
    graph = molecule.graphs[0] | (len(molecule.numbers) == 2)
    bonds = atom_pairs(len(molecule.numbers))[graph]
    triples = bonded_angles(graph)
    bond_types = np.unique(molecule.pair_classes[graph], return_inverse=True)[1]
    angle_types = angle_classes(triples, molecule.symmetry)

    # Some 1,500 frames settle these few parameters.
    sample = np.argsort(energies)[:: len(energies) // 1500 + 1]
    r = distances(positions[sample])[:, graph]
    cosines = angle_cosines(positions[sample], triples)
    heights = energies[sample] - energies.min()
    morse, bends, zero = _fit_bonded(r, bond_types, cosines, angle_types, heights)
    reference = Reference(bonds, morse[bond_types], triples, bends[angle_types], cores=cores)
    return reference, energies.min() + zero


def _fit_bonded(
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
    table = []
    for re in lengths:
        table += [(4, 0.05, 30, 4), (2, 0.3, 2.2, 1), (re, re / 2, 2 * re, 0.1)]
    for rest in rests:
        # At a straight angle the cosine has no slope, so a harmonic bend needs its rest below −1.
        of_rest = (-1.5, -2, -0.9, 0.2) if rest < STRAIGHT else (rest, -1.001, 1.001, 0.2)
        table += [(2, 0.02, 30, 2), of_rest]
    guess, least, most, widths = np.transpose([*table, (0, -np.inf, np.inf, 10)])

    def unpack(values: Array) -> tuple[Array, Array, float]:
        morse, bends = np.split(values[:-1], [3 * len(lengths)])
        return morse.reshape(-1, 3), bends.reshape(-1, 2), float(values[-1])

    def misses_and_jacobian(values: Array) -> tuple[Array, Array]:
        morse, bends, zero = unpack(values)
        depth, rate, length = morse[bond_types].T
        stiffness, rest = bends[angle_types].T
        bonds, slopes = morse_bond.py_func(r, depth, rate, length)
        bent = cosines - rest
        left = (heights - zero - bonds.sum(axis=1) - bent**2 @ stiffness) / MISS
        by_bond = np.array([bonds / depth, slopes * (r - length) / rate, -slopes]) @ of_bond
        by_angle = np.array([bent**2, -2 * stiffness * bent]) @ of_angle
        columns = [part.transpose(1, 2, 0).reshape(len(r), -1) for part in (by_bond, by_angle)]
        jacobian = -np.column_stack([*columns, np.ones(len(r))]) / MISS
        above = np.maximum(left, 0)
        misses = np.append(left - above + np.log1p(above), (values - guess) / widths)
        return misses, np.vstack([jacobian / (1 + above[:, None]), np.diag(1 / widths)])

    fit = scipy.optimize.least_squares(
        lambda values: misses_and_jacobian(values)[0],
        guess,
        lambda values: misses_and_jacobian(values)[1],
        bounds=(least, most),
        x_scale=widths,
        ftol=1e-4,
        max_nfev=60,
    )
    return unpack(fit.x)


def reactive_reference(
    molecule: Molecule, positions: Array, heights: Array, cores: Array, morse_range: float
) -> Reference:
    """Return wells that lie under the ``heights`` of all frames, and rise away from them.

    One ellipsoid around all the data would hold the empty space between isomers, and its holes.
    """
    rate = 1 / morse_range if morse_range else 0.0
    values, _ = well_variable.py_func(distances(positions), rate)
    symmetry = molecule.pair_symmetry
    mean, metric = _whitening(values, symmetry)
    # Each well and each of its images costs time in every call, and 40 frames show a well's extent.
    count = min(256 // order(molecule.symmetry), len(values) // 40)
    centres = mean[None]
    if count > 1:
        from sklearn.cluster import KMeans

        clusters = KMeans(count, n_init=1, max_iter=20, random_state=0).fit(values @ metric)
        centres = clusters.cluster_centers_ @ np.linalg.inv(metric)
    squares = cdist(values @ metric, centres @ metric, "sqeuclidean")
    nearest, squares = squares.argmin(axis=1), squares.min(axis=1)

    # Each well goes as high as keeps U well under all of its frames, less some room for others.
    plateau = max(2 * heights.max(), 1.0)
    allowed = np.cbrt(0.6 * heights / (plateau - 0.6 * heights))
    rows = []
    for well in np.unique(nearest):
        inside = nearest == well
        steepness = RISE / max(squares[inside].max(), np.median(squares), 1e-6)
        level = (allowed[inside] - steepness * squares[inside]).min()
        rows.append([*centres[well], steepness, level - RISE / 4 - 10 / len(values)])
    pairs = values.shape[1]
    wells = images(np.array(rows), np.array([[*row, pairs, pairs + 1] for row in symmetry]))
    return Reference(
        metric=np.array(metric, order="C"),
        wells=np.array(np.vstack([(wells[:, :-2] @ metric).T, wells[:, -2:].T]), order="C"),
        height=plateau,
        cores=cores,
        rate=rate,
    )


def _whitening(values: Array, symmetry: Indices) -> tuple[Array, Array]:
    """Return the mean, and a matrix that gives unit covariance, of the frames and their images."""

    pairs = values.shape[1]
    mean = class_means(values.mean(axis=0), orbits(symmetry))
    on_entries = symmetry[:, :, None] * pairs + symmetry[:, None]
    entries = orbits(on_entries.reshape(len(symmetry), pairs**2))
    covariance = class_means(((values - mean).T @ (values - mean)).ravel() / len(values), entries)
    variances, axes = np.linalg.eigh(covariance.reshape(pairs, pairs))
    # A direction in which the frames do not move must not be magnified without bound.
    return mean, axes / np.sqrt(variances + 0.01**2)
