"""What all fitters share: the way from a dataset to a fitted, guarded surface.

``_fit`` makes a checked ``Task``, takes away any baseline, and passes it to the subclass's
``_fit_term``. A fitter for several datasets, whose domain is wider than one molecule, overrides
``_fit``. ``DeltaModel`` calls the same method, so every fitter can be a correction.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from deltapes.arrays import Array, Indices
from deltapes.core.domain import OneMolecule
from deltapes.core.limits import Limits
from deltapes.core.potential import Potential, Surface
from deltapes.core.term import Term
from deltapes.data.block import located
from deltapes.data.dataset import Dataset
from deltapes.errors import DataError, warn
from deltapes.fitting.baseline import Baseline
from deltapes.fitting.checks import check_lengths, checked_labels, warn_of_unsampled
from deltapes.fitting.dipoles import fit_dipoles
from deltapes.fitting.model import Model
from deltapes.fitting.outliers import without_outliers
from deltapes.fitting.task import Check, Task, frame_weights, least_check, merged, suffice
from deltapes.guard.policy import guard
from deltapes.molecule.matching import match
from deltapes.molecule.molecule import Molecule
from deltapes.molecule.symmetry import Symmetry
from deltapes.progress import log, one_task
from deltapes.settings import require


class Fitter(Model):
    """A model that stands alone or corrects a baseline. A subclass writes ``_fit_term``.

    Attributes
    ----------
    symmetry, energy_weighting, ridge, guard, check_labels : as in ``PIP``, whose defaults hold for
        a subclass that does not take them
    """

    symmetry: Symmetry = "auto"
    energy_weighting: float | None = None
    ridge: float | str = "auto"
    guard: bool = True
    check_labels: Check = True

    #: Whether copies of a frame are made one, since they would vouch for each other.
    _merges_copies = True
    #: Whether it fits Hessians, as every user of ``fit_linear`` does.
    _fits_hessians = True

    @one_task()
    def fit(
        self,
        data: Dataset | Sequence[Dataset | Potential],
        y: None = None,
        sample_weight: Any = None,
    ) -> Self:
        """Fit to a dataset. ``sample_weight`` multiplies each frame's squared errors.

        ``GroupPIP`` and ``ManyBody`` also take a list of datasets, with a list of weights if any.
        """
        if y is not None:
            raise DataError("a Dataset holds its own labels: call fit(data) without y")
        self._fit(data, sample_weight, least_check(self.check_labels), None)
        return self

    @abstractmethod
    def _fit_term(self, task: Task) -> Term:
        """Return the fitted term, and set the subclass's own fitted attributes."""

    def _morse_range(self, molecule: Molecule) -> float:
        """Return the range (Å) of the Morse variables that the fit will have; 0 without any."""
        return 0.0

    def _molecule_of(self, numbers: Indices, positions: Array) -> Molecule:
        """Return the molecule that some frames show, the best first."""
        return Molecule.from_frames(numbers, positions)

    def _adapt(self, molecule: Molecule) -> Molecule:
        """Return the molecule, with the bonds and the symmetry that this fitter gives it."""
        return molecule.with_symmetry(self.symmetry)

    def _parted(self, molecule: Molecule, positions: Array) -> Molecule:
        """Return the molecule with the pairs that part, if the fit will let them part exactly."""
        return molecule if molecule.parting is None else replace(molecule, parting=None)

    @property
    def _ridge(self) -> float | None:
        """The ridge of plain least squares; None if the prior is learned."""
        if self.ridge == "auto":
            return None
        require("ridge, unless 'auto',", self.ridge, 0)
        return float(self.ridge)

    def _fit(
        self, data: object, weights: ArrayLike | None, check: Check, baseline: Baseline | None
    ) -> list[Task]:
        """Fit the labels, or what a baseline leaves of them; return the tasks less any outliers."""
        if baseline is None:
            return self._fit_molecule(self._checked_task(data, weights, check))
        task = self._checked_task(data, weights, check, baseline.surface.molecule)
        return self._fit_molecule(baseline.under(task, self._morse_range(task.molecule)))

    def _fit_molecule(self, task: Task) -> list[Task]:
        term, (task,), (self.outliers_,) = without_outliers(self._fit_term, [task])
        molecule = task.molecule
        state = task.labels.state
        term = Surface(term).on_molecule(molecule, state).term
        covered = [(molecule, task.covered)]
        term = guard(term, covered, enabled=self.guard, is_correction=task.is_correction)
        domain = OneMolecule(molecule, Limits.of(molecule, task.covered))
        dipoles = () if task.is_correction else fit_dipoles(task, state)
        self._finish(Surface(term, domain, state, dipoles), [task])
        return [task]

    def _checked_task(
        self,
        data: object,
        weights: ArrayLike | None,
        check: Check,
        inherited: Molecule | None = None,
    ) -> Task:
        """Check a molecule's raw labels, and find its bonds unless they are inherited."""
        if not isinstance(data, Dataset):
            raise DataError(f"fit needs a Dataset, as deltapes.read returns, not {type(data)}")
        if not suffice(data) or len(data.numbers) < 2:
            raise DataError(f"a fit needs at least two frames of at least two atoms, not {data}")
        if check is True:
            check_lengths(data)
        lowest_first = data.positions[np.argsort(data.energies)]
        found = inherited or self._molecule_of(data.numbers, lowest_first)
        molecule = self._adapt(found)
        log.info("molecule: %s", molecule)
        if len(molecule.graphs) < len(found.graphs):
            with located(f"{type(self).__name__} has one set of bonds, and the data have more"):
                data = _in_order(data, molecule, strict=True)
        data = _in_order(data, molecule, strict=inherited is not None)
        molecule = self._parted(molecule, data.positions)

        task = self._task(molecule, data, weights, check)
        if task.strict:
            data = checked_labels(data, molecule, task.undamped, task.given > 0)
        if task.check and data.hessians is None:
            warn_of_unsampled(data[task.undamped], molecule)
        if extreme := np.count_nonzero(task.weights < task.given):
            log.warning(
                f"{data.source}: {extreme:,} of {len(data):,} frames have extreme energies, and "
                "count for less in the fit"
            )
        return replace(task, labels=data, target=data)

    def _task(
        self, molecule: Molecule, data: Dataset, weights: ArrayLike | None, check: Check
    ) -> Task:
        """Weigh frames that are in their molecule's atom order."""
        if data.hessians is not None and not self._fits_hessians:
            warn(f"{type(self).__name__} leaves out the Hessians of {data.source}: PIP fits them")
        given = frame_weights(data, weights, self.energy_weighting)
        if self._merges_copies:
            # In plain least squares, a frame that is given twice counts twice.
            given = merged(given, data, molecule, add=self._ridge is not None)
        # A weighting by energy that is given is not learned.
        heights = None if self.energy_weighting is None else np.zeros(len(data))
        return Task(molecule, data, data, given, bool(check), check is True, heights)


def _in_order(data: Dataset, molecule: Molecule, *, strict: bool) -> Dataset:
    with located(data.source):
        return data.reordered(match(molecule, data.numbers, data.positions, strict=strict))
