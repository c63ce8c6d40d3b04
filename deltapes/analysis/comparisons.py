"""A model beside its baseline, against labels: errors of the gradient, and learning curves."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np

from deltapes import units
from deltapes.analysis.common import PotentialLike
from deltapes.arrays import Array, Indices
from deltapes.data.dataset import Dataset
from deltapes.errors import DataError, ExtrapolationWarning
from deltapes.fitting.configurable import clone
from deltapes.fitting.model import Model
from deltapes.plots import Figure, finish, new_figure
from deltapes.progress import progress
from deltapes.report import Cell, Parts, Report, Table
from deltapes.settings import MOST_RUNS, random_numbers, require
from deltapes.terms.calculator import as_potential


@dataclass(frozen=True, repr=False, eq=False)
class GradientErrors(Report):
    """How a model's gradients g differ from reference ones, frame by frame.

    Attributes
    ----------
    magnitudes : (frames,), the mean of ``|g − reference|`` over the 3N components, in ``unit``
    cosines : (frames,), cos θ between the two 3N-vectors
    rmse : over all components, in ``unit``
    baseline : the same for a Δ-model's baseline
    """

    magnitudes: Array
    cosines: Array
    rmse: float
    unit: str
    baseline: "GradientErrors | None"

    def plot(self, path: str | Path | None = None) -> Figure:
        """Draw each frame's errors, and save the figure if given a path."""
        figure, (size, direction) = new_figure(2)
        for (name, errors), colour in zip(self._named().items(), ["C0", "0.65"], strict=False):
            size.plot(errors.magnitudes, ".", color=colour, label=name)
            direction.plot(1 - errors.cosines, ".", color=colour)
        size.set(xlabel="frame", ylabel=f"mean absolute error ({self.unit})", ylim=(0, None))
        direction.set(xlabel="frame", ylabel="1 − cos θ", yscale="log")
        figure.legend(frameon=False, loc="outside upper center", ncols=2)
        return finish(figure, path)

    def _named(self) -> dict[str, "GradientErrors"]:
        return {"model": self, "baseline": self.baseline} if self.baseline else {"model": self}

    def _parts(self) -> Parts:
        header = ["", "RMSE", "MAE", "worst frame", "mean cos θ", "lowest cos θ"]
        rows = [
            (
                name,
                errors.rmse,
                errors.magnitudes.mean(),
                errors.magnitudes.max(),
                Cell.of(errors.cosines.mean(), ".6f"),
                Cell.of(errors.cosines.min(), ".6f"),
            )
            for name, errors in self._named().items()
        ]
        title = f"Gradient errors of {len(self.cosines):,} frames in {self.unit}"
        return [Table(header, rows, title)]


def gradient_errors(model: PotentialLike, data: Dataset, unit: str = "meV/Å") -> GradientErrors:
    """Compare a model's gradients with those of the frames that have forces.

    >>> rmse = dp.analysis.gradient_errors(dft, low).rmse
    """
    if not isinstance(data, Dataset) or data.forces is None or not data.has_forces.any():
        raise DataError(f"gradient errors need a Dataset with forces, not {data!r}")
    potential = as_potential(model)
    reference = data.forces[data.has_forces].reshape(data.has_forces.sum(), -1)
    forces = potential.energy_and_forces(data[data.has_forces])[1].reshape(reference.shape)
    misses = (forces - reference) / units.force_unit(unit)
    sizes = np.linalg.norm(forces, axis=1) * np.linalg.norm(reference, axis=1)
    # A gradient of zero has no direction to miss.
    cosines = np.divide(np.vecdot(forces, reference), sizes, np.ones(len(sizes)), where=sizes > 0)
    baseline = potential.baseline_
    return GradientErrors(
        magnitudes=np.abs(misses).mean(axis=1),
        cosines=cosines,
        rmse=float(np.sqrt(np.mean(misses**2))),
        unit=unit.replace("cm-1", "cm⁻¹"),
        baseline=None if baseline is None else gradient_errors(baseline, data, unit),
    )


@dataclass(frozen=True, repr=False, eq=False)
class LearningCurve(Report):
    """Test errors against the number of training frames.

    Attributes
    ----------
    sizes : (sizes,)
    rmse : for ``"Δ-model"`` and ``"direct fit"``, the energy RMSE (sizes, repeats) in ``unit``
    """

    sizes: Indices
    rmse: dict[str, Array]
    unit: str

    def plot(self, path: str | Path | None = None) -> Figure:
        """Draw the medians and the range of the draws, and save the figure if given a path."""
        figure, axes = new_figure()
        for name, errors in self.rmse.items():
            axes.loglog(self.sizes, np.median(errors, axis=1), marker="o", label=name)
            axes.fill_between(self.sizes, errors.min(axis=1), errors.max(axis=1), alpha=0.2)
        axes.set(xlabel="training frames", ylabel=f"test RMSE ({self.unit})")
        axes.set_xticks(self.sizes, map(str, self.sizes))
        axes.set_xticks([], minor=True)
        axes.legend(frameon=False)
        return finish(figure, path)

    def _parts(self) -> Parts:
        errors = np.array(list(self.rmse.values()))
        draws = errors.shape[2]
        title = f"Test RMSE in {self.unit}" + (f", median of {draws} draws" if draws > 1 else "")
        rows = list(zip(self.sizes, *np.median(errors, axis=2), strict=True))
        return [Table(["frames", *self.rmse], rows, title)]


def learning_curve(
    model: Model,
    train: Dataset,
    test: Dataset,
    sizes: Sequence[int] | None = None,
    *,
    direct: Model | None = None,
    repeats: int = 3,
    seed: int = 0,
    unit: str = "cm-1",
) -> LearningCurve:
    """Fit copies of a Δ-model, and of a fitter without the baseline, to the same random frames.

    >>> curve = dp.analysis.learning_curve(dp.PIP(2), *high.split(), sizes=[40, 160], repeats=1)

    Parameters
    ----------
    sizes : the numbers of frames, by default all of ``train`` and four halvings
    direct : the fitter to compare with, by default the model's own correction
    repeats : how often the frames are drawn. Within a draw, each set holds the smaller ones
    """
    require("repeats", repeats, 1, MOST_RUNS, whole=True)
    if not isinstance(model, Model):
        raise DataError(f"a learning curve needs a DeltaModel or a fitter, not {model!r}")
    models = {"Δ-model" if model._direct else "model": model}
    if rival := direct or model._direct:
        models["direct fit"] = rival
    counts = np.unique(np.maximum(len(train) >> np.arange(5), 2) if sizes is None else sizes)
    if counts.dtype.kind != "i" or counts[0] < 2 or counts[-1] > len(train):
        raise DataError(f"sizes must be whole numbers from 2 to {len(train)}, not {sizes}")
    rng = random_numbers(seed)
    unit_size = units.energy_unit(unit)
    draws = [rng.permutation(len(train)) for _ in range(repeats)]
    errors = []
    # Few frames do not cover the test set, and the curve is there to show the price.
    with warnings.catch_warnings(action="ignore", category=ExtrapolationWarning):
        warnings.filterwarnings("ignore", ".* too few to be ")
        for fitter, count, draw in progress(list(product(models.values(), counts, draws)), "fits"):
            errors.append(-clone(fitter).fit(train[draw[:count]]).score(test) / unit_size)
    curves = np.reshape(errors, (len(models), len(counts), repeats))
    return LearningCurve(counts, dict(zip(models, curves, strict=True)), unit.replace("-1", "⁻¹"))
