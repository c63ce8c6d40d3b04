"""What a fitter is asked to fit: weighted frames, in their molecule's atom order.

A weight multiplies a frame's squared errors. The weights that are set before a fit are all set
here: the user's, those of copies, and the damping of extreme energies. A fit with a learned prior
replaces that damping by the weights that it learns for hot frames, in ``linear/noise.py``.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from deltapes.arrays import Array, Indices, Mask
from deltapes.core.potential import Surface
from deltapes.core.term import Term
from deltapes.data.dataset import Dataset
from deltapes.errors import DataError
from deltapes.fitting.linear.curvatures import with_implied_forces
from deltapes.fitting.linear.fit import Labels
from deltapes.fitting.linear.noise import heights_of
from deltapes.fitting.pip.prior import Prior
from deltapes.molecule.geometry import distances
from deltapes.molecule.molecule import Molecule
from deltapes.progress import log
from deltapes.settings import require
from deltapes.units import WAVENUMBER

#: The values of ``check_labels``, from the most lenient.
Check = bool | Literal["outliers"]
CHECKS: tuple[Check, ...] = False, "outliers", True


@dataclass(frozen=True)
class Task:
    """What a fitter is asked to fit.

    Attributes
    ----------
    labels : the user's own, whose ``energies`` tell how hot each frame is
    target : what is to be fitted: the labels or, if ``is_correction``, what a baseline leaves
    given : (frames,), the user's weights on the squared errors; 0 for duplicates and outliers
    check : whether the labels are to be audited for outliers
    strict : whether they are also checked for wrong signs, units and zeros, which stop the fit
    heights : (frames,), eV, what a learned noise grows with, in place of the energy. Extreme
        energies are then damped, since the noise does not see them
    baseline : the surface that a correction stands on
    lent : the prior of that surface's own fit, if it has one
    """

    molecule: Molecule
    labels: Dataset
    target: Dataset
    given: Array
    check: bool
    strict: bool
    heights: Array | None = None
    baseline: Surface | None = None
    lent: Prior | None = None

    @property
    def energies(self) -> Array:
        return self.labels.energies

    @property
    def is_correction(self) -> bool:
        return self.baseline is not None

    @cached_property
    def weights(self) -> Array:
        """The weights (frames,) for a fitter that learns no noise: extreme energies are damped."""
        return self.given * damping(self.energies, len(self.target.numbers))

    @property
    def undamped(self) -> Mask:
        """Which frames count, and have no extreme energy."""
        return (self.weights == self.given) & (self.given > 0)

    @property
    def covered(self) -> Array:
        """The positions of the frames that weigh enough for the fit to be trusted there."""
        typical = np.median(self.weights[self.weights > 0])
        trusted = self.target[self.weights > 1e-6 * typical]
        # A Hessian holds about as far as its frame vibrates.
        centres = trusted.positions[trusted.has("hessians")].repeat(40, axis=0)
        return np.concatenate([trusted.positions, np.random.default_rng(0).normal(centres, 0.05)])

    def without(self, frames: Indices) -> Self:
        """Return the task in which some frames no longer count."""
        return replace(self, given=self.given * ~np.isin(np.arange(len(self.given)), frames))

    def centred(self) -> tuple[Self, float]:
        """Return the task with its target's energies counted from their median, and that median."""
        offset = float(np.median(self.target.energies[self.given > 0]))
        target = self.target.replace(energies=self.target.energies - offset)
        return replace(self, target=target), offset


def labels_of(
    *tasks: Task, force_weight: float | None = None, kind: type[Labels] = Labels
) -> Labels:
    """Return the targets of the frames that count, for ``fit_linear``. They should be centred.

    ``force_weight`` is learned if it is None. At 0 the forces are left out.
    """
    datasets = []
    columns = []
    for task in tasks:
        used = task.given > 0
        data = task.target[used]
        datasets.append(data.without_forces() if force_weight == 0 else with_implied_forces(data))
        if task.heights is None:
            # The learned noise takes the place of the damping.
            weighting = task.given[used], heights_of(task.energies[used])
        else:
            weighting = task.weights[used], task.heights[used]
        columns.append([*weighting, task.weights[used], task.undamped[used]])
    weights, heights, damped, trusted = np.hstack(columns)
    labels = kind.of(datasets, weights, heights, force_weight)
    return replace(labels, weights=damped, trusted=trusted > 0, audited=tasks[0].check)


def predicted(term: Term, data: Dataset) -> Dataset:
    """Return the frames with a term's energies and forces, and its Hessians where they have any."""
    result = term.run(data.numbers, data.positions)
    hessians = None
    if data.hessians is not None:
        hessians = data.hessians.copy()
        have = data.has("hessians")
        hessians[have] = term.hessians(data.numbers, data.positions[have])
    return Dataset(data.numbers, data.positions, result.energies, result.forces, hessians=hessians)


def least_check(*settings: Check) -> Check:
    """Return the most lenient of some settings of ``check_labels``."""
    for setting in settings:
        if setting not in CHECKS:
            raise DataError(f"check_labels must be True, False or 'outliers', not {setting!r}")
    return CHECKS[min(map(CHECKS.index, settings))]


def with_weights(
    data: object, sample_weight: ArrayLike | None
) -> list[tuple[object, ArrayLike | None]]:
    """Pair one dataset with its weights, or each of a list with its own."""
    if not isinstance(data, list | tuple):
        return [(data, sample_weight)]
    weights: Sequence = [None] * len(data) if sample_weight is None else sample_weight  # type: ignore[assignment]
    if not data or len(weights) != len(data):
        raise DataError(
            f"fit needs datasets, and as many arrays in sample_weight, if any: there are "
            f"{len(data)} and {len(weights)}"
        )
    return list(zip(data, weights, strict=True))


def suffice(data: Dataset, used: Mask | bool = True) -> bool:
    """Return whether some frames can be fitted: two of them, or one that has a Hessian."""
    return bool(np.sum(used * (1 + data.has("hessians"))) >= 2)


def frame_weights(data: Dataset, given: ArrayLike | None, scale: float | None) -> Array:
    """Return the user's weights, times the square of MSA's ``E₀ / (E₀ + E - lowest)``."""
    weights = np.ones(len(data)) if given is None else np.asarray(given, dtype=float)
    if weights.shape != (len(data),):
        raise DataError(
            f"there are {len(data)} frames, but sample_weight has shape {weights.shape}"
        )
    if not (np.isfinite(weights) & (weights >= 0)).all() or not suffice(data, weights > 0):
        raise DataError("sample_weight must be finite, not negative, and above 0 on two frames")
    if scale is None:
        return weights
    require("energy_weighting, unless None,", scale, 0, above=True)
    return weights * (scale / (scale + data.energies - data.energies.min())) ** 2


def damping(energies: Array, atoms: int) -> Array:
    """Return 1 for each frame, or ``(reach / |E - median|)**8`` if its energy is past the reach.

    A wall just past the reach is still fitted well, while a near-collision at twenty times the
    reach cannot spoil the range that matters. A diatomic's wall is scanned on purpose, and
    counts in full.
    """
    gaps = np.abs(energies - np.median(energies)) if atoms > 2 else np.zeros(len(energies))
    # No frame within the depth of a typical bond is extreme.
    reach = max(40_000 * WAVENUMBER, 6 * float(np.median(gaps)))
    return (reach / np.maximum(gaps, reach)) ** 8


def merged(weights: Array, data: Dataset, molecule: Molecule, *, add: bool) -> Array:
    """Return weights in which one frame stands for all its copies, in any orientation.

    It is the first with the most derivatives. It gets their largest weight, or their sum.
    """
    classes = molecule.pair_classes
    # The distances are sorted within each class, and projected at random for a quick search.
    shapes = np.sort(distances(data.positions) + 1e4 * classes) - 1e4 * np.sort(classes)
    projections = shapes @ np.random.default_rng(0).normal(0, 6**-0.5, (len(classes), 6))
    points, alike = np.unique(np.c_[projections, data.energies], axis=0, return_inverse=True)
    # Copies agree in their distances (Å) and energies (eV) to the digits that programs print.
    links = KDTree(points).query_pairs(1e-5, output_type="ndarray")
    graph = coo_array((np.ones(len(links)), links.T), (len(points),) * 2)
    groups = connected_components(graph, directed=False)[1][alike.ravel()]
    order = np.lexsort([~data.has_forces, ~data.has("hessians"), weights == 0])
    firsts = order[np.unique(groups[order], return_index=True)[1]]
    totals = np.zeros(len(weights))
    (np.add if add else np.maximum).at(totals, firsts[groups], weights)
    if not suffice(data, totals > 0):
        return weights
    if copies := np.count_nonzero(weights) - np.count_nonzero(totals):
        log.info(f"{data.source}: {copies:,} frames are copies of others")
    return totals
