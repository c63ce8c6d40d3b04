"""Fitting the guard's reference for a molecule whose bonds change."""

import numpy as np
from scipy.spatial.distance import cdist

from deltapes.arrays import Array, Indices
from deltapes.guard.reference import Reference
from deltapes.molecule.geometry import distances
from deltapes.molecule.molecule import Molecule
from deltapes.molecule.symmetry import orbits, order

MOST_BOWLS = 256
FRAMES_PER_BOWL = 40
#: How far a bowl rises from its centre to its farthest frame.
RISE = 0.2


def bowl_reference(molecule: Molecule, positions: Array, heights: Array) -> Reference:
    """Return bowls that lie under the ``heights`` of all frames, and rise away from them.

    One ellipsoid around all the data would hold the empty space between isomers, and its holes.
    """
    logs, images = np.log(distances(positions)), molecule.pair_symmetry
    mean, metric = _whitening(logs, images)
    count = min(MOST_BOWLS // order(molecule.symmetry), len(logs) // FRAMES_PER_BOWL)
    centres = mean[None]
    if count > 1:
        from sklearn.cluster import KMeans

        clusters = KMeans(count, n_init=1, max_iter=20, random_state=0).fit(logs @ metric)
        centres = clusters.cluster_centers_ @ np.linalg.inv(metric)
    squares = cdist(logs @ metric, centres @ metric, "sqeuclidean")
    own, squares = squares.argmin(axis=1), squares.min(axis=1)

    # Each bowl goes as high as keeps U well under all of its frames, less some room for others.
    plateau = max(2 * heights.max(), 1.0)
    allowed = np.cbrt(0.6 * heights / (plateau - 0.6 * heights))
    rows = []
    for bowl in np.unique(own):
        inside = own == bowl
        steepness = RISE / max(squares[inside].max(), np.median(squares), 1e-6)
        level = (allowed[inside] - steepness * squares[inside]).min()
        rows.append([*centres[bowl], steepness, level - RISE / 4 - 10 / len(logs)])
    bowls = _with_images(np.array(rows), images)
    table = np.array(np.vstack([(bowls[:, :-2] @ metric).T, bowls[:, -2:].T]), order="C")
    return Reference(metric=np.array(metric, order="C"), bowls=table, height=plateau)


def _whitening(logs: Array, images: Indices) -> tuple[Array, Array]:
    """Return the mean, and a matrix that gives unit covariance, of the frames and their images."""

    def symmetrised(values: Array, labels: Indices) -> Array:
        return (np.bincount(labels, values.ravel()) / np.bincount(labels))[labels]

    pairs = logs.shape[1]
    mean = symmetrised(logs.mean(axis=0), orbits(images))
    twos = orbits((images[:, :, None] * pairs + images[:, None]).reshape(len(images), pairs**2))
    covariance = symmetrised((logs - mean).T @ (logs - mean) / len(logs), twos)
    variances, axes = np.linalg.eigh(covariance.reshape(pairs, pairs))
    return mean, axes / np.sqrt(variances + 0.01**2)


def _with_images(bowls: Array, images: Indices) -> Array:
    """Return the rows (centre, steepness, level) with all that the symmetry makes of them."""
    count = 0
    while count < len(bowls):
        count = len(bowls)
        moved = [bowls[:, [*image, -2, -1]] for image in images]
        bowls = np.unique(np.vstack([bowls, *moved]), axis=0)
    return bowls
