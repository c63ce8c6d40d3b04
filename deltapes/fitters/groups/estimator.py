"""The ``GroupPIP`` fitter."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

from deltapes.baselines.force_field.estimator import ForceField
from deltapes.data.dataset import Dataset
from deltapes.errors import DataError
from deltapes.fitters.fitter import Task
from deltapes.fitters.groups.training import Training
from deltapes.model import Model
from deltapes.molecule.elements import formula
from deltapes.settings import MOST_WEIGHT, require
from deltapes.terms import Sum

#: Past this, a group of four atoms alone has thousands of terms.
MOST_DEGREE = 8


class GroupPIP(Model):
    """``V = offset + force field + Σ contacts + Σ p(group)``, for any molecule of known groups.

    A group is two to four atoms within three bonds of each other. Groups with the same types of
    atom, the same numbers of bonds apart, share one invariant polynomial p in ``exp(-r / λ)``.

    Each training molecule has its own offset, and so keeps the zero of its labels. Any other
    molecule's offset is a sum over its atoms, fitted to those. Differences of energy within one
    molecule do not depend on it; between molecules they are only as good as that sum.

    Parameters
    ----------
    degree : of the polynomials on four atoms. Those on three have two more, and on two four more
    far_degree : the same for groups that span four bonds, or None to leave them out.
        ``GroupPIP(4, far_degree=2)`` is the accurate setting
    morse_range, force_weight, ridge, energy_weighting, guard, check_labels : as in ``PIP``

    Attributes
    ----------
    n_terms_, ridge_ : the coefficients of the groups, and the ridge that was used
    kinds_ : the names of the kinds of group
    parameters_ : the force field's, by type, with the convention ``"k/2"``
    dataset_errors_ : the training errors on each dataset, which stand in for ``training_errors_``
    """

    def __init__(
        self,
        degree: int = 3,
        far_degree: int | None = None,
        morse_range: float = 2.0,
        force_weight: float = 1.0,
        ridge: float | str = "auto",
        *,
        energy_weighting: float | None = None,
        guard: bool = True,
        check_labels: bool = True,
    ) -> None:
        self.degree = degree
        self.far_degree = far_degree
        self.morse_range = morse_range
        self.force_weight = force_weight
        self.ridge = ridge
        self.energy_weighting = energy_weighting
        self.guard = guard
        self.check_labels = check_labels

    def fit(
        self, data: Dataset | Sequence[Dataset], y: None = None, sample_weight: Any = None
    ) -> Self:
        """Fit to a dataset, or to a list of them with a list of ``sample_weight``, if any."""
        if y is not None:
            raise DataError("a Dataset holds its own labels: call fit(data) without y")
        degrees = [self.degree] + ([] if self.far_degree is None else [self.far_degree])
        for name, degree in zip(("degree", "far_degree, unless None,"), degrees, strict=False):
            require(name, degree, 2, whole=True)
            if degree > MOST_DEGREE:
                raise DataError(f"a group's degree is at most {MOST_DEGREE}, not {degree}")
        require("morse_range", self.morse_range, 0, above=True)
        require("force_weight", self.force_weight, 0, MOST_WEIGHT)
        if self.ridge != "auto":
            require("ridge, unless 'auto',", self.ridge, 0)

        training = Training(self._prepare(data, sample_weight))
        if self.check_labels:
            training.check()
        term, self.ridge_ = training.fit(degrees, self.morse_range, self.force_weight, self.ridge)
        self.kinds_, self.parameters_ = list(term.polynomials), term.field
        self.n_terms_ = sum(len(each.basis) for each in term.polynomials.values())
        self._finish_all(Sum((replace(term, guarded=bool(self.guard)),)), training.tasks)
        return self

    def _prepare(self, data: Any, weights: Any) -> list[Task]:
        if not isinstance(data, list | tuple):
            data, weights = [data], [weights]
        weights = [None] * len(data) if weights is None else weights
        if not data or len(weights) != len(data):
            raise DataError(
                f"fit needs datasets, and as many arrays in sample_weight, if any: there are "
                f"{len(data)} and {len(weights)}"
            )
        # A force field's fit starts from the same bonds, weights and checks.
        fitter = ForceField()
        fitter.energy_weighting = self.energy_weighting
        pairs = zip(data, weights, strict=True)
        return [fitter.prepare(each, own, check=self.check_labels) for each, own in pairs]

    def _finish_all(self, surface: Sum, tasks: Sequence[Task]) -> None:
        """Take on the surface, and record all datasets in one provenance."""
        records: list[Any] = []
        self.dataset_errors_ = []
        for task in tasks:
            self._finish(surface, task.target, task.ordinary)
            records.append(self.provenance_)
            self.dataset_errors_.append((formula(task.target.numbers), self.training_errors_))
        merged: dict[str, Any] = {"source": ", ".join(dict.fromkeys(r.source for r in records))}
        for name in ("frames", "frames_with_forces", "frames_damped"):
            merged[name] = sum(getattr(record, name) for record in records)
        for name in ("level", "charge", "multiplicity"):
            values = {getattr(record, name) for record in records}
            merged[name] = values.pop() if len(values) == 1 else None
        self.provenance_, self.training_errors_ = replace(records[0], **merged), None

    def _details(self) -> dict[str, object]:
        size = f"{len(self.kinds_)} kinds, {self.n_terms_:,} terms, ridge {self.ridge_:g}"
        return {
            "molecule": "any that is made of its kinds of group",
            "training": "\n".join(f"{name}: {errors}" for name, errors in self.dataset_errors_),
            "groups": size,
            "zero": "a training molecule keeps its labels' own; for others it is a sum over atoms",
        }
