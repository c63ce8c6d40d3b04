"""How much each frame counts. A weight multiplies the frame's squared errors."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from deltapes.arrays import Array
from deltapes.data.dataset import Dataset
from deltapes.errors import DataError
from deltapes.molecule.geometry import distances
from deltapes.molecule.molecule import Molecule
from deltapes.progress import log
from deltapes.settings import require
from deltapes.units import WAVENUMBER

#: No frame within this of the median energy is extreme.
LEAST_REACH = 40_000 * WAVENUMBER
#: Frames whose distances (Å) and energies (eV) differ by less than this are copies.
SAME = 1e-5


def damping(energies: Array, atoms: int) -> Array:
    """Return 1 for each frame, or ``(reach / |E - median|)**8`` if its energy is past the reach.

    A wall just past the reach is still fitted well, while a near-collision at twenty times the
    reach cannot spoil the range that matters. A diatomic's wall is scanned on purpose, and
    counts in full.
    """
    gaps = np.abs(energies - np.median(energies)) * (atoms > 2)
    reach = max(LEAST_REACH, 6 * float(np.median(gaps)))
    return (reach / np.maximum(gaps, reach)) ** 8


def merged(weights: Array, data: Dataset, molecule: Molecule, *, add: bool) -> Array:
    """Return weights in which one frame stands for all its copies, in any orientation.

    It is the first that has forces, if any has. It gets their largest weight, or their sum.
    """
    classes = molecule.pair_classes
    shapes = np.sort(distances(data.positions) + 1e4 * classes) - 1e4 * np.sort(classes)
    shadows = shapes @ np.random.default_rng(0).normal(0, 6**-0.5, (len(classes), 6))
    points, alike = np.unique(np.c_[shadows, data.energies], axis=0, return_inverse=True)
    links = KDTree(points).query_pairs(SAME, output_type="ndarray")
    graph = coo_array((np.ones(len(links)), links.T), (len(points),) * 2)
    groups = connected_components(graph, directed=False)[1][alike.ravel()]
    order = np.lexsort([~data.has_forces, weights == 0])
    firsts = order[np.unique(groups[order], return_index=True)[1]]
    totals = np.zeros(len(weights))
    (np.add if add else np.maximum).at(totals, firsts[groups], weights)
    if np.count_nonzero(totals) < 2:
        return weights
    if copies := np.count_nonzero(weights) - np.count_nonzero(totals):
        log.info(f"{data.source}: {copies:,} frames are copies of others")
    return totals


def frame_weights(data: Dataset, given: ArrayLike | None, scale: float | None) -> Array:
    """Return the user's weights, times the square of MSA's ``E₀ / (E₀ + E - lowest)``."""
    weights = np.ones(len(data)) if given is None else np.asarray(given, dtype=float)
    if weights.shape != (len(data),):
        raise DataError(
            f"there are {len(data)} frames, but sample_weight has shape {weights.shape}"
        )
    if not (np.isfinite(weights) & (weights >= 0)).all() or np.count_nonzero(weights) < 2:
        raise DataError("sample_weight must be finite, not negative, and above 0 on two frames")
    if scale is None:
        return weights
    require("energy_weighting, unless None,", scale, 0, above=True)
    return weights * (scale / (scale + data.energies - data.energies.min())) ** 2
