"""The ``GroupPIP`` fitter, whose domain is a family of molecules."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from deltapes.core import domain
from deltapes.core.potential import Surface
from deltapes.fitting.baseline import Baseline
from deltapes.fitting.fitter import Fitter
from deltapes.fitting.groups.design import Family, FamilyTerms
from deltapes.fitting.groups.family import Members
from deltapes.fitting.groups.pair_terms import pair_features, pair_terms
from deltapes.fitting.groups.valence_terms import Pieces
from deltapes.fitting.linear.fit import first_theta, fit_linear
from deltapes.fitting.linear.noise import NoiseLevels
from deltapes.fitting.model import training_errors
from deltapes.fitting.outliers import without_outliers
from deltapes.fitting.task import Check, Task, labels_of, with_weights
from deltapes.guard.policy import guard
from deltapes.molecule.elements import formula
from deltapes.molecule.state import State
from deltapes.settings import require
from deltapes.terms.groups.surface import GroupSurface
from deltapes.terms.groups.topology import LARGEST_PIECE, NEAR


class GroupPIP(Fitter):
    """``V = offset + force field + Σ contacts + Σ p(group)``, for any molecule of known groups.

    A group is two to six connected atoms. Groups with the same types of atom, bonded in the same
    way, share one invariant polynomial p in their bonds, angles and torsions.

    Each training molecule has its own offset, and so keeps the zero of its labels. Any other
    molecule's offset is a sum over its atoms, fitted to those. Differences of energy within one
    molecule do not depend on it; between molecules they are only as good as that sum.

    >>> model = dp.GroupPIP(degree=2).fit([high])

    Parameters
    ----------
    degree : a number gives polynomials in ``exp(-r / λ)`` instead, on every two to four atoms
        within three bonds of each other. It is their degree on four atoms; those on three have two
        more, and on two four more. A ``far_degree`` or a ``ridge`` gives those too, of degree 3
    far_degree : the same for groups that span four bonds, or None to leave them out
    morse_range : λ, Å. By default it is 3, or 2 with a ``degree``
    max_terms : how many terms are selected for all groups together, where there is no ``degree``
    force_weight, ridge, energy_weighting, guard, check_labels : as in ``PIP``

    Attributes
    ----------
    n_terms_, ridge_ : the number of the groups' coefficients, and the ridge as in ``PIP``
    outliers_ : as in ``PIP``; after a fit to several datasets, a list with an array for each
    noise_ : the noise that was learned; None for a plain fit
    kinds_ : the names of the kinds of group
    parameters_ : the force field's, by type, with the convention ``"k/2"``
    dataset_errors_ : the training errors on each dataset, which stand in for ``training_errors_``
    """

    noise_: NoiseLevels | None = None

    def __init__(
        self,
        degree: int | None = None,
        far_degree: int | None = None,
        morse_range: float | None = None,
        force_weight: float | None = None,
        ridge: float | str = "auto",
        *,
        max_terms: int = 4000,
        energy_weighting: float | None = None,
        guard: bool = True,
        check_labels: Check = True,
    ) -> None:
        self.degree = degree
        self.far_degree = far_degree
        self.morse_range = morse_range
        self.force_weight = force_weight
        self.ridge = ridge
        self.max_terms = max_terms
        self.energy_weighting = energy_weighting
        self.guard = guard
        self.check_labels = check_labels

    def _fit(
        self, data: object, weights: ArrayLike | None, check: Check, baseline: Baseline | None
    ) -> list[Task]:
        if baseline is not None:
            # A correction is tied to its one molecule.
            return super()._fit(data, weights, check, baseline)
        tasks = [self._checked_task(*pair, check) for pair in with_weights(data, weights)]
        term, tasks, outliers = without_outliers(self._fit_term, tasks)
        self.outliers_ = outliers if len(tasks) > 1 else outliers[0]
        covered = [(task.molecule, task.covered) for task in tasks]
        # The types of its atoms carry no charge, so data that state none are of neutrals.
        charges = {task.labels.charge or 0 for task in tasks}
        spins = {task.labels.multiplicity for task in tasks}
        state = State(*(values.pop() if len(values) == 1 else None for values in (charges, spins)))
        self._finish(
            Surface(guard(term, covered, enabled=self.guard), domain.Family(), state), tasks
        )
        return tasks

    def _fit_term(self, *tasks: Task) -> GroupSurface:  # type: ignore[override]
        members = Members(tasks)
        labels = labels_of(*members.residuals, force_weight=self.force_weight)
        degrees = self._degrees()
        span = NEAR + len(degrees) - 1 if degrees else LARGEST_PIECE - 1
        family = Family(labels, members.topologies, members.molecules, span, not degrees)
        if degrees:
            groups = [
                pair_terms(kind, degrees, x, self.morse_range or 2.0)
                for kind, x in family.samples.items()
            ]
            terms = FamilyTerms(family, groups)
            features = pair_features(terms)
            # All molecules share the rows on which the prior is first learned, so they are many.
            theta = first_theta(features, labels, 6000)[0] if self._ridge is None else None
        else:
            count = min(self.max_terms, max(2 * labels.rows, 500))
            terms, features, theta = Pieces(family, self.morse_range or 3.0).selected(count)
            labels = replace(labels, audited=False)
        solution = fit_linear(features, labels, theta, ridge=self._ridge)

        polynomials, contacts, offsets = terms.unpack(solution.coefficients)
        offsets = offsets + members.zeros
        distinct = [members.topologies[first] for first in members.firsts]
        counts = [[topology.labels.count(name) for name in family.types] for topology in distinct]
        self.ridge_ = solution.ridge
        self.noise_ = solution.noise
        self.kinds_ = list(polynomials)
        self.parameters_ = members.field
        self.n_terms_ = sum(len(polynomial.basis) for polynomial in polynomials.values())
        known = zip(distinct, offsets.tolist(), strict=True)
        return GroupSurface(
            family.types,
            members.field,
            span,
            polynomials,
            contacts,
            tuple((topology.numbers, topology.bonds, offset) for topology, offset in known),
            increments=np.linalg.lstsq(counts, offsets)[0],
            connected=family.connected,
        )

    def _degrees(self) -> list[int]:
        """Return those of ordinary groups and of any far ones; none for valence variables."""
        if self.morse_range is not None:
            require("morse_range", self.morse_range, 0, above=True)
        require("max_terms", self.max_terms, 100, 20_000, whole=True)
        if self.degree is None and self.far_degree is None and self._ridge is None:
            return []
        degrees = [3 if self.degree is None else self.degree]
        degrees += [] if self.far_degree is None else [self.far_degree]
        for name, degree in zip(("degree", "far_degree, unless None,"), degrees, strict=False):
            # Past degree 8, a group of four atoms alone has thousands of terms.
            require(name, degree, 2, 8, whole=True)
        return degrees

    def _finish(self, surface: Surface, tasks: Sequence[Task]) -> Self:
        self.dataset_errors_ = [
            (formula(task.target.numbers), training_errors(surface.term, task)) for task in tasks
        ]
        return super()._finish(surface, tasks)

    def _details(self) -> dict[str, object]:
        prior = "learned prior" if self.noise_ else f"ridge {self.ridge_:g}"
        size = f"{len(self.kinds_)} kinds, {self.n_terms_:,} terms, {prior}"
        if self.molecule is not None:
            return {"groups": size, "noise": self.noise_}
        return {
            "training": "\n".join(f"{name}: {errors}" for name, errors in self.dataset_errors_),
            "groups": size,
            "noise": self.noise_,
            "zero": "a training molecule keeps its labels' own; for others it is a sum over atoms",
        }
