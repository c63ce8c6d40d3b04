"""What a fitter is asked to fit: checked and weighted frames, in their molecule's atom order."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from deltapes.arrays import Array, Mask
from deltapes.core.batch import in_order
from deltapes.data.block import located
from deltapes.data.dataset import Dataset
from deltapes.errors import DataError
from deltapes.fitting.checks import check_labels, check_lengths
from deltapes.fitting.weights import damping, frame_weights
from deltapes.molecule.molecule import Molecule
from deltapes.progress import log


@dataclass(frozen=True)
class Task:
    """What a fitter is asked to fit.

    Attributes
    ----------
    target : the labels or, if ``is_correction``, what a baseline leaves of them
    weights : (frames,), on each frame's squared errors
    undamped : (frames,), which frames were not damped for an extreme energy
    """

    molecule: Molecule
    target: Dataset
    weights: Array
    undamped: Mask
    is_correction: bool = False

    @property
    def covered(self) -> Array:
        """The positions of the frames that weigh enough for the fit to be trusted there."""
        typical = np.median(self.weights[self.weights > 0])
        return self.target.positions[self.weights > 1e-6 * typical]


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
    damped = damping(data)
    weights = damped * frame_weights(data, sample_weight, fitter.energy_weighting)
    if check:
        check_labels(data, molecule, (damped == 1) & (weights > 0))
    return Task(molecule, data, weights, damped == 1)
