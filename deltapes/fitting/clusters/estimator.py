"""The ``ManyBody`` fitter, whose domain is any cluster of some monomers.

The terms are fitted by rising order, since total energies need the lower orders taken away. Each
cluster's dataset then becomes an ordinary ``Task``, of the monomers joined into one molecule.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from deltapes.arrays import Array, Indices
from deltapes.basis.monomials import MOST_DEGREE
from deltapes.core.accuracy import Errors
from deltapes.core.domain import Clusters
from deltapes.core.many_body import are_totals, by_monomer, decomposed
from deltapes.core.potential import Potential, Surface
from deltapes.core.term import Term
from deltapes.data.block import located
from deltapes.data.dataset import Dataset
from deltapes.errors import DataError
from deltapes.fitting.baseline import Baseline
from deltapes.fitting.checks import FORCE_CHECKS, checked_labels
from deltapes.fitting.clusters.monomers import find_kinds, for_clusters
from deltapes.fitting.clusters.purified import ORDERS, fit_purified
from deltapes.fitting.clusters.tails import check_zero, tail_strengths
from deltapes.fitting.fitter import Fitter
from deltapes.fitting.model import training_errors
from deltapes.fitting.outliers import without_outliers
from deltapes.fitting.pip.estimator import PIP
from deltapes.fitting.task import Check, Task, predicted, with_weights
from deltapes.guard.policy import guard
from deltapes.molecule.clusters import Cluster, Monomer, joined
from deltapes.molecule.state import State
from deltapes.settings import require
from deltapes.terms.bodies import Tail
from deltapes.terms.expansion import Constant, Expansion

#: One value for all orders, or one for each of some: ``{2: 5, 3: 4}``.
ByOrder = int | Mapping[int, int] | None
#: What a fit without a baseline stands on.
NO_BASELINE = Surface(Constant(0.0))


class Part(NamedTuple):
    """What one of a fit's sources gave: a line of ``dataset_errors_``, and its outliers."""

    name: str
    level: str | None
    errors: Errors | None = None
    outliers: Indices = np.zeros(0, dtype=np.int64)


class ManyBody(Fitter):
    """``V = Σ monomers + Σ pairs + Σ triples + Σ quadruples``, for any cluster of known monomers.

    A monomer's term is a ``PIP``. Each other term is a purified polynomial, which is exactly zero
    once a monomer has left, and each pair also has a fitted long range.

    ``fit`` takes a dataset of each kind of monomer, pair, triple and quadruple, in any order. A
    fitted model may stand for a monomer's dataset. An order that has no data is left out.

    >>> water = dp.pretrained("water")
    >>> dimer = dp.analysis.minimize(water)

    Parameters
    ----------
    degree : of the purified polynomials, as one number or by order: ``{2: 5, 3: 4}``
    max_terms : likewise, how many of their terms to keep. The default keeps each term quick
    morse_range : λ, Å. By default it is 1.4 for triples, and is learned for the other terms
    labels : whether the clusters' labels are ``"total"`` energies or ``"n-body"`` ones.
        ``"auto"`` tells that for each dataset
    guard, check_labels : as in ``PIP``

    Attributes
    ----------
    dataset_errors_ : for each dataset as given, the name of its term and its training errors
    outliers_ : likewise, an array for each
    cluster_ : the numbers and positions of the smallest cluster's lowest frame. Searches and
        simulations start there, unless they are given atoms
    """

    def __init__(
        self,
        degree: ByOrder = None,
        max_terms: ByOrder = None,
        morse_range: float | None = None,
        *,
        labels: str = "auto",
        guard: bool = True,
        check_labels: Check = True,
    ) -> None:
        self.degree = degree
        self.max_terms = max_terms
        self.morse_range = morse_range
        self.labels = labels
        self.guard = guard
        self.check_labels = check_labels

    @property
    def cluster_(self) -> tuple[Indices, Array]:
        start = self.domain.start()
        return start.numbers, start.positions

    def _fit(
        self, data: object, weights: ArrayLike | None, check: Check, baseline: Baseline | None
    ) -> list[Task]:
        self._check_settings()
        sources: list[tuple[Any, ArrayLike | None]] = with_weights(data, weights)
        under = NO_BASELINE
        if baseline is not None:
            if baseline.low is not None:
                raise DataError(
                    "a ManyBody correction takes no low=: it corrects the baseline itself"
                )
            under = for_clusters(baseline.surface)
            baseline = replace(baseline, surface=under)
        kinds, monomers = find_kinds([source for source, _ in sources], under.domain.kinds)
        if monomers and baseline is None and (lacking := set(range(len(kinds))) - set(monomers)):
            raise DataError(f"the clusters hold {kinds[lacking.pop()]!r}: give a dataset of it too")
        clusters = {}
        for place, (source, _) in enumerate(sources):
            if place not in monomers.values():
                with located(source.source):
                    clusters[place] = by_monomer(source, kinds)
        if not clusters:
            raise DataError("a many-body expansion needs a dataset of pairs or of larger clusters")

        expansion = Expansion(kinds, (), ())
        parts = {}
        for kind, place in monomers.items():
            term, parts[place] = self._fit_monomer(kinds[kind], *sources[place], check, baseline)
            expansion = expansion.with_term((kind,), term)
        tasks = []
        for place in sorted(clusters, key=lambda place: len(clusters[place][0].members)):
            cluster, labels = clusters[place]
            task = self._n_body_task(expansion, cluster, labels, sources[place][1], check, under)
            expansion, fitted, parts[place] = self._with_body(expansion, cluster, task)
            tasks.append(fitted)

        in_order = [parts[place] for place in range(len(sources))]
        self.outliers_ = [part.outliers for part in in_order]
        self.dataset_errors_ = [
            (f"{part.name}, {part.level}" if part.level else part.name, part.errors)
            for part in in_order
        ]
        kept = tasks[0].labels[tasks[0].undamped]
        smallest = kept[kept.energies.argmin()]
        order = max(under.domain.order, *map(len, expansion.members))
        domain = Clusters(kinds, order, (smallest.numbers, smallest.positions[0].round(2)))
        self._finish(Surface(expansion, domain), tasks)
        return tasks

    def _fit_monomer(
        self,
        kind: Monomer,
        source: Dataset | Potential,
        weights: ArrayLike | None,
        check: Check,
        baseline: Baseline | None,
    ) -> tuple[Term, Part]:
        """Return a kind's one-body term, in its own atom order."""
        if isinstance(source, Potential):
            if baseline is not None:
                raise DataError(f"a correction needs a dataset of {kind!r}, and not a model")
            term = source._surface.on_molecule(kind.molecule, State()).term
            level = getattr(getattr(source, "provenance_", None), "level", None)
            return term, Part(repr(kind), level, getattr(source, "training_errors_", None))
        labels = source.replace(charge=kind.charge, dipoles=None)

        def rest(data: Dataset) -> Dataset:
            """Return what the baseline leaves, with its guard, which no sum over clusters moves."""
            under = NO_BASELINE if baseline is None else baseline.surface
            return data - decomposed(under.term, Cluster((kind,), (0,)), data)[0]

        if len(kind) == 1:
            return Constant(float(rest(labels).energies.mean())), Part(repr(kind), labels.level)
        pip = PIP(guard=self.guard)
        task = pip._checked_task(labels, weights, check, kind.molecule)
        if baseline is not None:
            task = replace(baseline.under(task, 0.0), target=rest(task.labels))
        pip._fit_molecule(task)
        return pip.surface_.term, Part(
            repr(kind), labels.level, pip.training_errors_, pip.outliers_
        )

    def _n_body_task(
        self,
        lower: Expansion,
        cluster: Cluster,
        labels: Dataset,
        weights: ArrayLike | None,
        check: Check,
        baseline: Surface,
    ) -> Task:
        """Return a cluster's checked n-body labels, given the terms that are fitted so far."""
        order = len(cluster.members)
        if order not in ORDERS or cluster.members in lower.members:
            raise DataError(
                f"{labels.source} is of {cluster!r}: give one dataset for each kind of cluster, "
                f"of up to {max(ORDERS)} monomers"
            )
        # The lower orders of a total are the baseline's, with the corrections that are fitted.
        cheap_totals, cheap = decomposed(baseline.term, cluster, labels)
        if self.labels != "n-body":
            below = predicted(lower.where(lambda size, _: size < order), labels)
            below -= cheap - cheap_totals
            with located(labels.source):
                if self.labels == "total" or are_totals(labels, below.energies):
                    labels -= below
        molecule = joined(cluster.monomers, labels.positions[labels.energies.argmin()])
        task = self._task(molecule, labels, weights, check)
        if task.strict:
            labels = checked_labels(labels, molecule, task.given > 0, checks=FORCE_CHECKS)
            check_zero(cluster, labels[task.given > 0])
        return replace(task, labels=labels, target=labels - cheap, baseline=baseline)

    def _with_body(
        self, lower: Expansion, cluster: Cluster, task: Task
    ) -> tuple[Expansion, Task, Part]:
        """Return the expansion with the terms of one more kind of cluster."""
        if len(cluster.members) == 2:
            # The tail's fit is not linear, so a correction's is that of the labels less that of
            # the baseline, and not that of their difference.
            used = task.given > 0
            strengths = tail_strengths(cluster, task.labels[used])
            cheap = (task.labels - task.target)[used]
            if np.abs(cheap.energies).max() > 1e-9:
                strengths -= tail_strengths(cluster, cheap)
            tail = Tail(strengths)
            lower = lower.with_term(cluster.members, tail)
            task = replace(task, target=task.target - predicted(tail, task.target))
        body, (fitted,), (outliers,) = without_outliers(
            partial(self._fit_term, cluster=cluster), [task]
        )
        part = Part(repr(cluster), task.labels.level, training_errors(body, fitted), outliers)
        body = guard(body, [(task.molecule, fitted.covered)], enabled=self.guard)
        return lower.with_term(cluster.members, body), fitted, part

    def _fit_term(self, task: Task, cluster: Cluster) -> Term:  # type: ignore[override]
        degree = _of_order(self.degree, len(cluster.members))
        max_terms = _of_order(self.max_terms, len(cluster.members))
        return fit_purified(task, cluster, degree, max_terms, self.morse_range)

    def _check_settings(self) -> None:
        if self.labels not in ("auto", "total", "n-body"):
            raise DataError(f"labels must be 'auto', 'total' or 'n-body', not {self.labels!r}")
        if self.morse_range is not None:
            require("morse_range", self.morse_range, 0, above=True)
        for order in ORDERS:
            if (degree := _of_order(self.degree, order)) is not None:
                require("degree", degree, 1, MOST_DEGREE, whole=True)
            if (terms := _of_order(self.max_terms, order)) is not None:
                require("max_terms", terms, 2, whole=True)

    def _details(self) -> dict[str, object]:
        rows = (f"{name}: {errors or 'as given'}" for name, errors in self.dataset_errors_)
        return {"training": "\n".join(rows)}


def _of_order(setting: ByOrder, order: int) -> int | None:
    return setting.get(order) if isinstance(setting, Mapping) else setting
