"""Errors against labelled frames."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from deltapes import units
from deltapes.analysis.plots import Figure, finish, new_figure
from deltapes.arrays import Array
from deltapes.core.accuracy import Errors
from deltapes.core.dipole import total
from deltapes.core.evaluator import Evaluator
from deltapes.core.potential import Potential
from deltapes.data.dataset import Dataset
from deltapes.errors import DataError
from deltapes.fitting.clusters.labels import as_totals
from deltapes.guard.minima import minima
from deltapes.guard.policy import lowest_energy
from deltapes.molecule.molecule import Molecule
from deltapes.report import number, table

#: The edges of the energy bands, in cm⁻¹ above the surface's minimum.
BANDS = (0, 5_000, 10_000, 20_000, 50_000, np.inf)


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation(Errors):
    """A model's errors, in all and by band of energy, beside those of its baseline.

    Attributes
    ----------
    baseline : the baseline's errors, with its constant offset from the labels removed
    bands : the errors of the frames in each range of cm⁻¹ above the surface's minimum
    reference, predicted, uncorrected : the labels, the model's and the baseline's energies,
        in ``unit`` above that minimum
    dipole_rmse : of the dipoles' components in debye, where the model and the data have them
    """

    baseline: Errors | None
    bands: dict[tuple[float, float], Errors]
    reference: Array
    predicted: Array
    uncorrected: Array | None
    dipole_rmse: float | None = None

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
        if self.dipole_rmse is not None:
            text += f"\nThe RMSE of the dipoles' components is {number(self.dipole_rmse)} D."
        if self.frames > 3 and abs(self.offset) > 3 * self.rmse_without_offset:
            text += (
                f"\nMost of this is a constant offset of {number(self.offset)}; "
                f"without it the RMSE is {number(self.rmse_without_offset)}."
            )
        return text

    def plot(self, path: str | Path | None = None) -> Figure:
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
    data = as_totals(data, potential._surface.term)
    size, evaluator = units.energy_unit(unit), Evaluator(potential._surface, data)
    result = evaluator.run()
    energies, forces = result.energies, evaluator.batch.restore(result.forces)
    # The labels may have another zero of energy than the surface.
    minimum = _minimum(evaluator, potential.molecule, energies) + np.median(
        data.energies - energies
    )
    lowest = min(minimum, data.energies.min())
    heights = (data.energies - lowest) / units.WAVENUMBER
    bands = {
        (low, high): Errors.of(data[inside], energies[inside], forces[inside], unit, force_unit)
        for low, high in pairwise(BANDS)
        if (inside := (heights >= low) & (heights < high)).any()
    }
    errors = uncorrected = None
    if (baseline := getattr(potential, "baseline_", None)) is not None:
        frames = evaluator.batch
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
        dipole_rmse=_dipole_rmse(evaluator, data),
    )


def _dipole_rmse(evaluator: Evaluator, data: Dataset) -> float | None:
    if data.dipoles is None or not evaluator.dipoles:
        return None
    misses = total(evaluator.dipoles, evaluator.batch.numbers, evaluator.batch.positions)
    return float(np.sqrt(np.nanmean((misses - data.dipoles) ** 2)) / units.DEBYE)


def _minimum(evaluator: Evaluator, molecule: Molecule | None, energies: Array) -> float:
    """Return the energy of the surface's minimum, which may lie far below all the frames."""
    term, batch = evaluator.term, evaluator.batch
    if (known := lowest_energy(term)) is not None:
        return known
    if not term.built_in:
        return energies.min()
    starts = [batch.positions[energies.argmin()], *([molecule.positions] if molecule else [])]
    ends = minima(term, batch.numbers, np.array(starts), evaluator.limits)
    return term.energies(batch.numbers, ends).min(initial=energies.min())
