"""Δ-learning: ``V = baseline + correction`` (Eq. 1 of Nandi et al., arXiv:2407.20050)."""

from dataclasses import replace
from typing import Any, Self

from ase.calculators.calculator import BaseCalculator
from numpy.typing import ArrayLike

from deltapes.arrays import Array, Indices
from deltapes.core.batch import Geometries
from deltapes.core.functional import Functional
from deltapes.core.potential import Potential, Surface
from deltapes.core.sums import Corrected
from deltapes.data.dataset import Dataset
from deltapes.errors import DataError
from deltapes.fitting.baseline import Baseline
from deltapes.fitting.configurable import clone
from deltapes.fitting.dipoles import fit_dipoles
from deltapes.fitting.fitter import Fitter
from deltapes.fitting.model import Model
from deltapes.fitting.pip.prior import Prior
from deltapes.fitting.task import Check, least_check
from deltapes.guard.policy import guard
from deltapes.molecule.molecule import Molecule
from deltapes.progress import one_task
from deltapes.terms.calculator import as_potential, unwrapped


class DeltaModel(Model):
    """A cheap baseline, lifted to a high level of theory by a small fitted correction.

    >>> model = dp.DeltaModel(dp.PIP(5).fit(low), dp.PIP(3)).fit(high)

    Parameters
    ----------
    baseline : a fitted model, any other potential, or an ASE calculator. It is never changed
    correction : an unfitted ``PIP`` or other fitter. It inherits the baseline's symmetry
    guard : whether to bound the surface outside the training data
    check_labels : as in ``PIP``. The more lenient of this and the correction's holds

    Attributes
    ----------
    baseline_, correction_ : the two parts, whose sum is the model wherever no guard acts on it
    cluster_ : with a ``ManyBody`` correction, as in that
    """

    def __init__(
        self,
        baseline: Potential | BaseCalculator,
        correction: Fitter,
        *,
        guard: bool = True,
        check_labels: Check = True,
    ) -> None:
        self.baseline = baseline
        self.correction = correction
        self.guard = guard
        self.check_labels = check_labels

    @one_task()
    def fit(
        self,
        high: Dataset | list[Dataset],
        low: Dataset | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Fit the correction to ``high − baseline``, or to ``high − low``.

        ``low`` holds the low level's own labels at the geometries of ``high``, in any orientation
        and atom order. With it, the correction does not have to learn the baseline's fitting error.
        For a ``ManyBody`` correction, ``high`` is the list that its own ``fit`` takes.
        """
        if not isinstance(self.correction, Fitter):
            raise DataError(
                f"the correction must be a fitter such as PIP(2), not {self.correction!r}"
            )
        given = as_potential(self.baseline)
        correction = clone(self.correction)
        check = least_check(self.check_labels, correction.check_labels)
        lent = given._lent if isinstance(given, Model) else None
        under = Baseline(given._surface, given._is_level, low, lent)
        tasks = correction._fit(high, sample_weight, check, under)

        # The baseline now has the correction's atom order and electronic state.
        task = tasks[0]
        baseline = task.baseline
        assert baseline is not None
        total = Corrected(baseline.term, correction.surface_.term, independent=low is not None)
        domain = correction.domain.widened(None if baseline.term.crude else baseline.domain.limits)
        # Clusters have no one molecule to guard, so their sum keeps the guards of its parts.
        covered = [(task.molecule, task.covered)] if domain.molecule else []
        explained = task.target.energies[task.undamped].std() < task.energies[task.undamped].std()
        term = guard(total, covered, enabled=self.guard, limits=domain.limits, explained=explained)
        dipoles = fit_dipoles(task, baseline.state, baseline.dipoles)

        self.baseline_ = given._with_surface(replace(baseline, term=term.uncorrected))
        self.correction_ = correction
        self.outliers_ = correction.outliers_
        surface = Surface(term, domain, baseline.state, dipoles)
        return self._finish(surface, [replace(task, target=task.labels) for task in tasks])

    @property
    def cluster_(self) -> tuple[Indices, Array]:
        return self.correction_.cluster_

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the settings, but none of the baseline's: no fit here would apply them."""
        settings = super().get_params(deep).items()
        return {name: value for name, value in settings if not name.startswith("baseline__")}

    def set_params(self, **settings: Any) -> Self:
        if any(name.startswith("baseline__") for name in settings):
            raise DataError("a DeltaModel never refits its baseline: fit another, and pass that")
        return super().set_params(**settings)

    def __sklearn_clone__(self) -> Self:
        """Reset the correction, and keep the baseline fitted."""
        return type(self)(**{**self.get_params(deep=False), "correction": clone(self.correction)})

    @property
    def _direct(self) -> Fitter:
        return self.correction

    @property
    def _lent(self) -> Prior | None:
        """That of the part which has seen the most labels, and so knows the terms best."""
        return self.baseline_._lent if isinstance(self.baseline_, Model) else self.correction_._lent

    def _information(
        self,
        pool: Geometries,
        labelled: Geometries | None,
        forces: bool,
        answers: Functional | None = None,
        _: Molecule | None = None,
    ) -> tuple[Array, Array]:
        correction = self.correction_ if self.__sklearn_is_fitted__() else self.correction
        molecule = as_potential(self.baseline).molecule
        return correction._information(pool, labelled, forces, answers, molecule)

    def _stored_parts(self) -> dict[str, object]:
        """Store a baseline that was passed in a wrapper as the potential itself."""
        return super()._stored_parts() | {"baseline": unwrapped(self.baseline)}

    def _details(self) -> dict[str, object]:
        return {**self.correction_._details(), "baseline": self.baseline_}
