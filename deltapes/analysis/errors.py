"""Errors against labelled frames."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from deltapes import units
from deltapes.analysis.plots import finish, new_figure
from deltapes.arrays import Array
from deltapes.data.dataset import Dataset
from deltapes.errors import DataError
from deltapes.frames import as_frames
from deltapes.potential import Potential
from deltapes.report import Report, number, table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: The edges of the energy bands, in cm⁻¹ above the lowest frame.
BANDS = (0, 5_000, 10_000, 20_000, 50_000, np.inf)


@dataclass(frozen=True, repr=False)
class Errors(Report):
    """Errors of energies in ``unit``, and of force components in ``force_unit``.

    ``offset`` is the mean error, and ``rmse_without_offset`` what is left without it.
    """

    frames: int
    rmse: float
    mae: float
    largest: float
    offset: float
    rmse_without_offset: float
    force_rmse: float | None
    force_mae: float | None
    unit: str
    force_unit: str

    @classmethod
    def of(
        cls,
        data: Dataset,
        energies: Array,
        forces: Array,
        unit: str = "cm-1",
        force_unit: str = "meV/Å",
    ) -> Self:
        """Compare predictions in eV and Å with a dataset's labels."""
        errors = (energies - data.energies) / units.energy_unit(unit)
        force_rmse = force_mae = None
        if data.forces is not None and data.has_forces.any():
            misses = (forces - data.forces)[data.has_forces] / units.force_unit(force_unit)
            force_rmse, force_mae = _rms(misses), float(np.abs(misses).mean())
        return cls(
            len(data),
            rmse=_rms(errors),
            mae=float(np.abs(errors).mean()),
            largest=float(np.abs(errors).max()),
            offset=float(errors.mean()),
            rmse_without_offset=float(errors.std()),
            force_rmse=force_rmse,
            force_mae=force_mae,
            unit=unit.replace("cm-1", "cm⁻¹"),
            force_unit=force_unit.replace("cm-1", "cm⁻¹"),
        )

    def __str__(self) -> str:
        text = f"RMSE {number(self.rmse)} {self.unit}"
        if self.force_mae is not None:
            text += f", force MAE {number(self.force_mae)} {self.force_unit}"
        return text


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation(Errors):
    """A model's errors, in all and by band of energy, beside those of its baseline.

    Attributes
    ----------
    baseline : the baseline's errors, with its constant offset from the labels removed
    bands : the errors of the frames in each range of cm⁻¹ above the lowest
    reference, predicted, uncorrected : the labels, the model's and the baseline's energies,
        in ``unit`` above the lowest label
    """

    baseline: Errors | None
    bands: dict[tuple[float, float], Errors]
    reference: Array
    predicted: Array
    uncorrected: Array | None

    def __str__(self) -> str:
        rows: dict[str, Errors] = {"model": self}
        for (low, high), errors in self.bands.items() if len(self.bands) > 1 else ():
            span = f"{low:,}–{high:,}" if high < np.inf else f"above {low:,}"
            rows[f"  {span} cm⁻¹"] = errors
        if self.baseline is not None:
            rows["baseline, offset removed"] = self.baseline
        header = ["", "frames", "RMSE", "MAE", "largest", "force RMSE", "force MAE"]
        cells = [
            [name, f"{e.frames:,}", e.rmse, e.mae, e.largest, e.force_rmse, e.force_mae]
            for name, e in rows.items()
        ]
        width, title = 5, f"Errors in {self.unit}"
        if self.force_rmse is not None:
            width, title = 7, f"{title} and {self.force_unit}"
        text = f"{title}\n{table(header[:width], (row[:width] for row in cells))}"
        if self.frames > 3 and abs(self.offset) > 3 * self.rmse_without_offset:
            text += (
                f"\nMost of this is a constant offset of {number(self.offset)}; "
                f"without it the RMSE is {number(self.rmse_without_offset)}."
            )
        return text

    def plot(self, path: str | Path | None = None) -> "Figure":
        """Draw predictions and errors against the labels, and save the figure if given a path."""
        figure, (parity, misses) = new_figure(2)
        for name, energies, errors, colour in [
            ("baseline, offset removed", self.uncorrected, self.baseline, "0.65"),
            ("model", self.predicted, self, "C0"),
        ]:
            if energies is not None and errors is not None:
                label = f"{name}: RMSE {number(errors.rmse)}"
                parity.scatter(self.reference, energies, s=9, color=colour, label=label)
                misses.scatter(self.reference, energies - self.reference, s=9, color=colour)
        parity.axline((0, 0), slope=1, color="k", linewidth=0.6)
        misses.axhline(0, color="k", linewidth=0.6)
        parity.set(xlabel=f"reference ({self.unit})", ylabel=f"predicted ({self.unit})")
        misses.set(xlabel=f"reference ({self.unit})", ylabel=f"error ({self.unit})")
        parity.legend(frameon=False)
        return finish(figure, path)


def evaluate(potential: Potential, data: Dataset, unit: str, force_unit: str) -> Evaluation:
    """Return a potential's errors on a dataset."""
    if not isinstance(data, Dataset):
        raise DataError(f"evaluate needs a Dataset, as deltapes.read returns, not {type(data)}")
    size, lowest = units.energy_unit(unit), data.energies.min()
    energies, forces = potential.energy_and_forces(data)
    heights = (data.energies - lowest) / units.WAVENUMBER
    bands = {
        (low, high): Errors.of(data[inside], energies[inside], forces[inside], unit, force_unit)
        for low, high in pairwise(BANDS)
        if (inside := (heights >= low) & (heights < high)).any()
    }
    errors = uncorrected = None
    if (baseline := getattr(potential, "baseline_", None)) is not None:
        frames = as_frames(data, potential.molecule)
        cheap, cheap_forces = baseline.compute(frames.numbers, frames.positions)
        cheap = cheap - np.mean(cheap - data.energies)
        errors = Errors.of(data, cheap, frames.restore(cheap_forces), unit, force_unit)
        uncorrected = (cheap - lowest) / size
    return Evaluation(
        **vars(Errors.of(data, energies, forces, unit, force_unit)),
        baseline=errors,
        bands=bands,
        reference=(data.energies - lowest) / size,
        predicted=(energies - lowest) / size,
        uncorrected=uncorrected,
    )


def _rms(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2)))
