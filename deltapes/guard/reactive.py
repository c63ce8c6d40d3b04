"""Fitting the guard's reference for a molecule whose bonds change."""

import numpy as np
from scipy.spatial.distance import cdist

from deltapes.arrays import Array, Indices
from deltapes.guard.reference import Reference, well_variable
from deltapes.molecule.geometry import distances
from deltapes.molecule.molecule import Molecule
from deltapes.molecule.symmetry import images, orbits, order

MOST_WELLS = 256
FRAMES_PER_WELL = 40
#: How far a well rises from its centre to its farthest frame.
RISE = 0.2


def reactive_reference(
    molecule: Molecule, positions: Array, heights: Array, morse_range: float
) -> Reference:
    """Return wells that lie under the ``heights`` of all frames, and rise away from them.

    One ellipsoid around all the data would hold the empty space between isomers, and its holes.
    """
    rate = 1 / morse_range if morse_range else 0.0
    values, symmetry = well_variable.py_func(distances(positions), rate)[0], molecule.pair_symmetry
    mean, metric = _whitening(values, symmetry)
    count = min(MOST_WELLS // order(molecule.symmetry), len(values) // FRAMES_PER_WELL)
    centres = mean[None]
    if count > 1:
        from sklearn.cluster import KMeans

        clusters = KMeans(count, n_init=1, max_iter=20, random_state=0).fit(values @ metric)
        centres = clusters.cluster_centers_ @ np.linalg.inv(metric)
    squares = cdist(values @ metric, centres @ metric, "sqeuclidean")
    own, squares = squares.argmin(axis=1), squares.min(axis=1)

    # Each well goes as high as keeps U well under all of its frames, less some room for others.
    plateau = max(2 * heights.max(), 1.0)
    allowed = np.cbrt(0.6 * heights / (plateau - 0.6 * heights))
    rows = []
    for well in np.unique(own):
        inside = own == well
        steepness = RISE / max(squares[inside].max(), np.median(squares), 1e-6)
        level = (allowed[inside] - steepness * squares[inside]).min()
        rows.append([*centres[well], steepness, level - RISE / 4 - 10 / len(values)])
    pairs = values.shape[1]
    wells = images(np.array(rows), np.array([[*each, pairs, pairs + 1] for each in symmetry]))
    table = np.array(np.vstack([(wells[:, :-2] @ metric).T, wells[:, -2:].T]), order="C")
    return Reference(metric=np.array(metric, order="C"), wells=table, height=plateau, rate=rate)


def _whitening(values: Array, symmetry: Indices) -> tuple[Array, Array]:
    """Return the mean, and a matrix that gives unit covariance, of the frames and their images."""

    def symmetrised(array: Array, labels: Indices) -> Array:
        return (np.bincount(labels, array.ravel()) / np.bincount(labels))[labels]

    pairs = values.shape[1]
    mean = symmetrised(values.mean(axis=0), orbits(symmetry))
    twos = orbits(
        (symmetry[:, :, None] * pairs + symmetry[:, None]).reshape(len(symmetry), pairs**2)
    )
    covariance = symmetrised((values - mean).T @ (values - mean) / len(values), twos)
    variances, axes = np.linalg.eigh(covariance.reshape(pairs, pairs))
    return mean, axes / np.sqrt(variances + 0.01**2)
