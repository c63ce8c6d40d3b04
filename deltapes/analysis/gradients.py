"""Errors of the gradient, in size and in direction."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from deltapes import units
from deltapes.analysis.plots import Figure, finish, new_figure
from deltapes.arrays import Array
from deltapes.data.dataset import Dataset
from deltapes.errors import DataError
from deltapes.report import Report, table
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

    @property
    def _rows(self) -> dict[str, "GradientErrors"]:
        return {"model": self} | ({"baseline": self.baseline} if self.baseline else {})

    def __str__(self) -> str:
        header = ["", "RMSE", "MAE", "worst frame", "mean cos θ", "lowest cos θ"]
        rows = (
            [name, e.rmse, e.magnitudes.mean(), e.magnitudes.max()]
            + [f"{cosine:.6f}" for cosine in (e.cosines.mean(), e.cosines.min())]
            for name, e in self._rows.items()
        )
        title = f"Gradient errors of {len(self.cosines):,} frames in {self.unit}"
        return f"{title}\n{table(header, rows)}"

    def plot(self, path: str | Path | None = None) -> Figure:
        """Draw each frame's errors, and save the figure if given a path."""
        figure, (size, direction) = new_figure(2)
        for (name, errors), colour in zip(self._rows.items(), ["C0", "0.65"], strict=False):
            size.plot(errors.magnitudes, ".", color=colour, label=name)
            direction.plot(1 - errors.cosines, ".", color=colour)
        size.set(xlabel="frame", ylabel=f"mean absolute error ({self.unit})", ylim=(0, None))
        direction.set(xlabel="frame", ylabel="1 − cos θ", yscale="log")
        figure.legend(frameon=False, loc="outside upper center", ncols=2)
        return finish(figure, path)


def gradient_errors(model: Any, data: Dataset, unit: str = "meV/Å") -> GradientErrors:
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
    baseline = getattr(potential, "baseline_", None)
    return GradientErrors(
        magnitudes=np.abs(misses).mean(axis=1),
        # A gradient of zero has no direction to miss.
        cosines=np.divide(np.vecdot(forces, reference), sizes, out=0 * sizes + 1, where=sizes > 0),
        rmse=float(np.sqrt(np.mean(misses**2))),
        unit=unit.replace("cm-1", "cm⁻¹"),
        baseline=None if baseline is None else gradient_errors(baseline, data, unit),
    )
