"""Δ-learning: ``V = baseline + correction`` (Eq. 1 of Nandi et al., arXiv:2407.20050)."""

import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from ase.calculators.calculator import BaseCalculator
from numpy.typing import ArrayLike
from sklearn.base import clone

from deltapes.arrays import Array
from deltapes.baselines.calculator import as_potential
from deltapes.data.dataset import Dataset
from deltapes.errors import DataError
from deltapes.fitters.checks import check_labels, check_levels, check_same_frames
from deltapes.fitters.fitter import Fitter
from deltapes.fitters.pip.estimator import PIP
from deltapes.frames import in_order
from deltapes.guard.building import bound
from deltapes.guard.limits import Limits
from deltapes.model import Model
from deltapes.potential import Potential
from deltapes.terms import Sum


class DeltaModel(Model):
    """A cheap baseline, lifted to a high level of theory by a small fitted correction.

    Parameters
    ----------
    baseline : a fitted model, any other potential, or an ASE calculator. It is never changed
    correction : an unfitted ``PIP`` or other fitter. It inherits the baseline's symmetry
    guard : whether to bound the surface outside the training data
    check_labels : whether to look for wrong signs, units and net forces in the labels

    Attributes
    ----------
    baseline_ : the baseline as it was at the fit
    correction_ : the fitted copy of the correction
    """

    def __init__(
        self,
        baseline: Potential | BaseCalculator,
        correction: Fitter,
        *,
        guard: bool = True,
        check_labels: bool = True,
    ) -> None:
        self.baseline = baseline
        self.correction = correction
        self.guard = guard
        self.check_labels = check_labels

    def fit(
        self, high: Dataset, low: Dataset | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit the correction to ``high − baseline``, or to ``high − low``.

        ``low`` holds the low level's own labels at the geometries of ``high``. With it, the
        correction does not have to learn the baseline's fitting error.
        """
        if not isinstance(self.correction, Fitter):
            raise DataError(
                f"the correction must be a fitter such as PIP(2), not {self.correction!r}"
            )
        correction = clone(self.correction)
        baseline = as_potential(self.baseline)
        check = self.check_labels and correction.check_labels
        task = correction.prepare(high, sample_weight, baseline.molecule, check=check)
        data = task.target

        baseline = baseline.with_state(*_state(baseline, data))
        reach = correction.morse_reach(task.molecule) if low is None else np.inf
        bare = Sum(baseline.screened(reach).bare_terms, task.molecule)
        cheap = _labels_of(bare, data)
        if low is not None:
            check_same_frames(high, low)
            low = in_order(low, task.molecule, strict=False)
            cheap = _on_scale_of(cheap, low)
        if check and (low is not None or getattr(baseline, "follows_its_labels", False)):
            check_levels(data[task.ordinary], cheap[task.ordinary])
        if check and low is not None:
            check_labels(low, task.molecule, task.ordinary & (task.weights > 0))

        difference = _difference(data, cheap)
        correction.fit_task(replace(task, target=difference), as_correction=True)
        terms = bare.terms + correction.bare_terms
        if self.guard:
            # A baseline that is sound by itself keeps its range; only the correction levels off.
            sound = baseline.guarded_on(data.numbers, task.covered)
            is_fitted = isinstance(baseline, Model)
            if sound is not None and (is_fitted or difference.energies.std() < data.energies.std()):
                terms = (*_terms_of(sound), *correction.surface.terms)
            else:
                terms = (bound(Sum(terms), task.molecule, task.covered),)
        limits = Limits.widest([baseline.limits, correction.limits])
        self._finish(Sum(terms, task.molecule, limits), data, task.ordinary)
        self.used_low_ = low is not None
        self.baseline_ = copy.copy(baseline) if isinstance(baseline, Model) else baseline
        self.correction_ = correction
        return self

    def compute_uncertainty(self, positions: Array) -> Array:
        deviations = self.correction_.compute_uncertainty(positions)
        # Without low=, the correction's held-out errors already hold the baseline's.
        if self.used_low_ and isinstance(self.baseline_, PIP | DeltaModel):
            return np.hypot(deviations, self.baseline_.compute_uncertainty(positions))
        return deviations

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the settings, but none of the baseline's: no fit here would apply them."""
        settings = super().get_params(deep)
        return {name: each for name, each in settings.items() if not name.startswith("baseline__")}

    def set_params(self, **settings: Any) -> Self:
        if any(name.startswith("baseline__") for name in settings):
            raise DataError("a DeltaModel never refits its baseline: fit another, and pass that")
        return super().set_params(**settings)

    def __sklearn_clone__(self) -> Self:
        """Reset the correction, and keep the baseline fitted."""
        return type(self)(**{**self.get_params(deep=False), "correction": clone(self.correction)})

    def _details(self) -> dict[str, object]:
        details = self.correction_._details()
        return {**details, "baseline": self.baseline_}


def _state(baseline: Potential, data: Dataset) -> tuple[int | None, int | None]:
    """Return the data's charge and multiplicity, which a fitted baseline must share."""
    for name in ("charge", "multiplicity"):
        ours = getattr(data, name)
        theirs = getattr(getattr(baseline, "provenance_", None), name, None)
        if None not in (ours, theirs) and ours != theirs:
            raise DataError(f"{data.source} has {name} {ours}, but the baseline has {theirs}")
    return data.charge, data.multiplicity


def _terms_of(potential: Potential) -> tuple[Potential, ...]:
    return potential.terms if isinstance(potential, Sum) else (potential,)


def _labels_of(baseline: Potential, data: Dataset) -> Dataset:
    energies, forces = baseline.compute(data.numbers, data.positions)
    return data.replace(energies=energies, forces=forces, source="the baseline")


def _on_scale_of(baseline: Dataset, low: Dataset) -> Dataset:
    """Return ``low`` from the baseline's zero of energy, with its forces where ``low`` has none."""
    gaps = baseline.energies - low.energies
    shift = np.median(gaps)
    other_zero = abs(shift) > 5 * np.median(np.abs(gaps - shift))
    forces = np.array(baseline.forces)
    if low.forces is not None:
        forces[low.has_forces] = low.forces[low.has_forces]
    return low.replace(energies=low.energies + shift * other_zero, forces=forces)


def _difference(high: Dataset, low: Dataset) -> Dataset:
    forces = None if high.forces is None or low.forces is None else high.forces - low.forces
    return high.replace(energies=high.energies - low.energies, forces=forces)
