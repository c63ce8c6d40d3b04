"""What all fitters share: the way from a dataset to a fitted, guarded term."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Self

from deltapes.core.limits import Limits
from deltapes.core.potential import Surface
from deltapes.core.term import Term
from deltapes.data.dataset import Dataset
from deltapes.errors import DataError
from deltapes.fitting.dipoles.fit import fit_dipoles
from deltapes.fitting.model import Model
from deltapes.fitting.outliers import without_outliers
from deltapes.fitting.task import Check, Task, prepare
from deltapes.guard.policy import guard_fit as guard
from deltapes.molecule.molecule import Molecule
from deltapes.molecule.state import State
from deltapes.molecule.symmetry import Symmetry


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
    #: Whether it takes several molecules' datasets, and then applies to other molecules too.
    _transferable = False
    #: Whether copies of a frame are made one, since they would vouch for each other.
    _merges_copies = True

    @property
    def _is_plain(self) -> bool:
        """Whether it is plain least squares, in which a frame that is given twice counts twice."""
        return self.ridge != "auto"

    @abstractmethod
    def _fit_term(self, task: Task) -> Term:
        """Return the fitted term, and set the subclass's own fitted attributes.

        A transferable fitter gets a task for each dataset, as further arguments.
        """

    def _morse_range(self, molecule: Molecule) -> float:
        """Return the range (Å) of the Morse variables that the fit will have; 0 without any."""
        return 0.0

    def _adapt(self, molecule: Molecule) -> Molecule:
        """Return the molecule, with the bonds and the symmetry that this fitter gives it."""
        return molecule.with_symmetry(self.symmetry)

    def fit(
        self, data: Dataset | Sequence[Dataset], y: None = None, sample_weight: Any = None
    ) -> Self:
        """Fit to a dataset. ``sample_weight`` multiplies each frame's squared errors.

        ``GroupPIP`` also takes a list of datasets, with a list of weights if any.
        """
        if y is not None:
            raise DataError("a Dataset holds its own labels: call fit(data) without y")
        datasets, weights = [data], [sample_weight]
        if self._transferable and isinstance(data, list | tuple):
            datasets = list(data)
            weights = [None] * len(data) if sample_weight is None else sample_weight
        if not datasets or len(weights) != len(datasets):
            raise DataError(
                f"fit needs datasets, and as many arrays in sample_weight, if any: there are "
                f"{len(datasets)} and {len(weights)}"
            )
        pairs = zip(datasets, weights, strict=True)
        return self._fit(*(prepare(self, *pair, check=self.check_labels) for pair in pairs))

    def _fit(self, *tasks: Task) -> Self:
        term, tasks, outliers = without_outliers(self._fit_term, tasks)
        task, self.outliers_ = tasks[0], outliers if len(tasks) > 1 else outliers[0]
        molecule, state = task.molecule, task.target.state
        if not self.guard:
            term = term.unguarded()
        if self._transferable and not task.is_correction:
            # The types of its atoms carry no charge, so data that state none are of neutrals.
            charges = {each.target.charge or 0 for each in tasks}
            spins = {each.target.multiplicity for each in tasks}
            state = State(*(own.pop() if len(own) == 1 else None for own in (charges, spins)))
            return self._finish(Surface(term, state=state), tasks)
        term = Surface(term).on(molecule, state).term
        if self.guard:
            term = guard(term, molecule, task.covered, is_correction=task.is_correction)
        limits = Limits.from_frames(molecule.pair_classes, task.covered)
        dipoles = fit_dipoles(task, state)
        return self._finish(Surface(term, molecule, limits, state, dipoles), tasks)
