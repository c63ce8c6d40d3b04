"""What all fitters share: the way from a dataset to a fitted term."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from deltapes.arrays import Array, Mask
from deltapes.data.dataset import Dataset
from deltapes.errors import DataError
from deltapes.fitters.checks import check_labels, check_lengths
from deltapes.fitters.weights import damping, frame_weights
from deltapes.frames import in_order
from deltapes.guard.building import bound, clamp
from deltapes.guard.limits import Limits
from deltapes.model import Model
from deltapes.molecule.molecule import Molecule
from deltapes.molecule.symmetry import Symmetry
from deltapes.potential import Potential
from deltapes.progress import log
from deltapes.terms import Sum


@dataclass(frozen=True)
class Task:
    """What a fitter is asked to fit.

    Attributes
    ----------
    target : the labels, or what a baseline leaves of them, in the molecule's atom order
    weights : (frames,), on each frame's squared errors
    ordinary : (frames,), which frames were not damped for an extreme energy
    """

    molecule: Molecule
    target: Dataset
    weights: Array
    ordinary: Mask

    @property
    def covered(self) -> Array:
        """The positions of the frames that weigh enough for the fit to be trusted there."""
        typical = np.median(self.weights[self.weights > 0])
        return self.target.positions[self.weights > 1e-6 * typical]


class Fitter(Model):
    """A model that stands alone or corrects a baseline. A subclass writes ``_fit_term``."""

    symmetry: Symmetry = "auto"
    energy_weighting: float | None = None
    guard: bool = True
    check_labels: bool = True

    @abstractmethod
    def _fit_term(self, task: Task) -> Potential:
        """Return the fitted term, and set the subclass's own fitted attributes."""

    def morse_reach(self, molecule: Molecule) -> float:
        """Return the range (Å) of the Morse variables that the fit sees; infinite if none."""
        return np.inf

    def fit(self, data: Dataset, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to a dataset. ``sample_weight`` multiplies each frame's squared errors."""
        if y is not None:
            raise DataError("a Dataset holds its own labels: call fit(data) without y")
        return self.fit_task(self.prepare(data, sample_weight, check=self.check_labels))

    def prepare(
        self,
        data: Dataset,
        sample_weight: ArrayLike | None,
        molecule: Molecule | None = None,
        *,
        check: bool,
    ) -> Task:
        """Check the raw labels, weigh the frames, and find the molecule unless it is given."""
        if not isinstance(data, Dataset):
            raise DataError(f"fit needs a Dataset, as deltapes.read returns, not {type(data)}")
        if len(data) < 2 or len(data.numbers) < 2:
            raise DataError(f"a fit needs at least two frames of at least two atoms, not {data}")
        if check:
            check_lengths(data)
        inherited = molecule is not None
        if molecule is None:
            molecule = Molecule.from_frames(data.numbers, data.positions[np.argsort(data.energies)])
        molecule = molecule.with_symmetry(self.symmetry)
        log.info("molecule: %s", molecule)
        data = in_order(data, molecule, strict=inherited)
        damped = damping(data)
        weights = damped * frame_weights(data, sample_weight, self.energy_weighting)
        if check:
            check_labels(data, molecule, (damped == 1) & (weights > 0))
        return Task(molecule, data, weights, damped == 1)

    def fit_task(self, task: Task, *, as_correction: bool = False) -> Self:
        """Fit to prepared frames, and guard the result."""
        term = self._fit_term(task)
        if self.guard:
            term = (clamp if as_correction else bound)(term, task.molecule, task.covered)
        limits = Limits.from_frames(task.molecule, task.covered)
        self._finish(Sum((term,), task.molecule, limits), task.target, task.ordinary)
        return self
