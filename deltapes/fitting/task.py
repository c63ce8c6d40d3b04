"""What a fitter is asked to fit: checked and weighted frames, in their molecule's atom order."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from deltapes.arrays import Array, Indices, Mask
from deltapes.core.batch import in_order
from deltapes.data.block import located
from deltapes.data.dataset import Dataset
from deltapes.errors import DataError
from deltapes.fitting.checks import check_gap, check_labels, check_lengths, warn_of_unsampled
from deltapes.fitting.weights import damping, frame_weights, merged
from deltapes.molecule.molecule import Molecule
from deltapes.progress import log


@dataclass(frozen=True)
class Task:
    """What a fitter is asked to fit.

    Attributes
    ----------
    target : the labels or, if ``is_correction``, what a baseline leaves of them
    given : (frames,), the user's weights on the squared errors; 0 for duplicates and outliers
    energies : (frames,), the labels themselves, which tell how hot each frame is
    check : whether the labels are to be audited
    """

    molecule: Molecule
    target: Dataset
    given: Array
    energies: Array
    check: bool
    is_correction: bool = False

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
        return self.target.positions[self.weights > 1e-6 * typical]

    def weighting(self, energy_weighting: float | None) -> tuple[Array, Array]:
        """Return the weights and the heights above the lowest, of the frames that count.

        The noise is learned by height, so the heights are 0 where the user has weighted them.
        """
        used = self.given > 0
        if energy_weighting is not None:
            return self.weights[used], np.zeros(used.sum())
        energies = self.energies[used]
        # A label that is far too low must not make all the others look hot.
        low, middle = np.quantile(energies, [0.1, 0.5])
        lowest = max(energies.min(), low - 2 * (middle - low))
        return self.given[used], np.maximum(energies - lowest, 0)

    def without(self, frames: Indices) -> Self:
        """Return the task in which some frames no longer count."""
        return replace(self, given=self.given * ~np.isin(np.arange(len(self.given)), frames))


def prepare(
    fitter: Any, data: Any, sample_weight: Any, inherited: Molecule | None = None, *, check: bool
) -> Task:
    """Check the raw labels, weigh the frames, and find the molecule unless it is inherited."""
    if not isinstance(data, Dataset):
        raise DataError(f"fit needs a Dataset, as deltapes.read returns, not {type(data)}")
    if len(data) < 2 or len(data.numbers) < 2:
        raise DataError(f"a fit needs at least two frames of at least two atoms, not {data}")
    if check:
        check_lengths(data)
    found = inherited or Molecule.from_frames(
        data.numbers, data.positions[np.argsort(data.energies)]
    )
    molecule = fitter._adapt(found)
    log.info("molecule: %s", molecule)
    if len(molecule.graphs) < len(found.graphs):
        with located(f"{type(fitter).__name__} has one set of bonds, and the data have more"):
            data = in_order(data, molecule)
    data = in_order(data, molecule, strict=inherited is not None)
    weights = frame_weights(data, sample_weight, fitter.energy_weighting)
    if fitter._merges_copies:
        weights = merged(weights, data, molecule, add=fitter._is_plain)
    task = Task(molecule, data, weights, data.energies, check)
    if check:
        check_gap(data, weights > 0)
        check_labels(data, molecule, task.undamped)
        warn_of_unsampled(data[task.undamped], molecule)
    if extreme := np.count_nonzero(task.weights < weights):
        log.warning(
            f"{data.source}: {extreme:,} of {len(data):,} frames have extreme energies, and count "
            "for less in the fit"
        )
    return task


def less(data: Dataset, energies: Array, forces: Array | None) -> Dataset:
    """Return what a correction has to fit: the labels, less some energies and forces."""
    forces = None if data.forces is None or forces is None else data.forces - forces
    return data.replace(energies=data.energies - energies, forces=forces, dipoles=None)
