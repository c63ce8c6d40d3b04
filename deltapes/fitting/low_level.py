"""A low level's own labels, set beside the high level's and the baseline's."""

from collections.abc import Iterator

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.core.term import Term
from deltapes.data.dataset import Dataset
from deltapes.errors import DataError
from deltapes.fitting.checks import SKIP
from deltapes.molecule.geometry import best_turn

#: Two programs print one geometry alike to within this, Å.
SAME_DISTANCE = 2e-4


def aligned(low: object, high: Dataset) -> Dataset:
    """Return ``low`` with the atom order and the orientation that each frame has in ``high``."""
    if not isinstance(low, Dataset):
        raise DataError(f"low= must be a Dataset, not {type(low)}")
    if low.shape != high.shape:
        raise DataError(
            f"low= must label the same geometries: {high.source} has {len(high)} frames of "
            f"{len(high.numbers)} atoms, and {low.source} has {len(low)} of {len(low.numbers)}"
        )
    high.state.agreed(low.state, high.source, low.source)
    forces = np.full(high.shape, np.nan)
    for frame, (theirs, ours) in enumerate(zip(low.positions, high.positions, strict=True)):
        if (order := next(_orders(low.numbers, theirs, high.numbers, ours), None)) is None:
            raise DataError(
                f"low= must label the same geometries, in the same order: frame {frame} of "
                f"{low.source} differs from that of {high.source} by more than {SAME_DISTANCE} Å"
            )
        if low.forces is not None:
            turn = best_turn(theirs[order] - theirs.mean(axis=0), ours)
            forces[frame] = low.forces[frame, order] @ turn
    return low.replace(symbols=high.numbers, positions=high.positions, forces=forces)


def check_stands_for(baseline: Term, fitted: Dataset, low: Dataset, high: Dataset) -> None:
    """Raise unless ``low`` is the level that the baseline, with the labels ``fitted``, stands for.

    The model keeps whatever error the baseline has against ``low``.
    """
    advice = "low= must be the labels that the baseline was fitted to reproduce"
    if all(leaf.crude for leaf in baseline.leaves()):
        raise DataError(f"{advice}, and {baseline!r} stands for no level of theory: leave it out")
    if np.ptp(high.energies - low.energies) < 1e-9 < np.ptp(high.energies - fitted.energies):
        raise DataError(f"{advice}, but {low.source} has the high level's own energies")
    miss, uncorrected = (np.std(fitted.energies - level.energies) for level in (low, high))
    variances = baseline.variances(low.numbers, low.positions)
    expected = 0.02 * np.std(low.energies) if variances is None else np.sqrt(variances.mean())
    if miss > max(0.9 * uncorrected, 5 * expected):
        raise DataError(
            f"{advice}, but it misses {low.source} by {miss:.2g} eV, and the high level by only "
            f"{uncorrected:.2g} eV. {SKIP}"
        )


def on_scale_of(fitted: Dataset, low: Dataset) -> Dataset:
    """Return ``low`` from the baseline's zero of energy, with its forces where ``low`` has none."""
    gaps = fitted.energies - low.energies
    shift = np.median(gaps)
    other_zero = abs(shift) > 5 * np.median(np.abs(gaps - shift))
    forces = np.where(low.has_forces[:, None, None], low.forces, fitted.forces)  # type: ignore[arg-type]
    return low.replace(energies=low.energies + shift * other_zero, forces=forces)


def _orders(numbers: Indices, x: Array, wanted: Indices, target: Array) -> Iterator[list[int]]:
    """Yield each order of the atoms x that gives them the elements and distances of a target."""
    ours, theirs = (np.linalg.norm(each[:, None] - each, axis=-1) for each in (target, x))
    if np.array_equal(numbers, wanted) and np.abs(ours - theirs).max() < SAME_DISTANCE:
        yield list(range(len(x)))
    gaps = np.abs(np.sort(ours)[:, None] - np.sort(theirs)).max(axis=-1)
    alike = (wanted[:, None] == numbers) & (gaps < SAME_DISTANCE)
    orders: list[list[int]] = [[]]
    while orders:
        if (atom := len(order := orders.pop())) == len(x):
            yield order
        else:
            fits = (np.abs(theirs[:, order] - ours[atom, :atom]) < SAME_DISTANCE).all(axis=1)
            orders += [[*order, twin] for twin in np.flatnonzero(fits & alike[atom]).tolist()]
