"""The check that all energies have one zero, as far as their sizes alone can show."""

import numpy as np

from deltapes.arrays import Indices, Mask
from deltapes.data.dataset import Dataset
from deltapes.errors import DataError, listed
from deltapes.fitting.checks.common import SKIP

#: No bond is as strong as this, eV.
LEAST_GAP = 15.0


def check_gap(data: Dataset, counted: Mask) -> None:
    """Raise if the energies form two narrow groups far apart, as totals and relative ones do."""
    ranked = np.sort(data.energies[counted])
    low, high = np.split(ranked, [np.argmax(np.diff(ranked)) + 1])
    if min(len(low), len(high)) < max(2, len(ranked) / 10):
        return
    if high[0] - low[-1] > max(LEAST_GAP, 10 * low.std(), 10 * high.std()):
        higher = data.energies >= high[0]
        shift = float(np.median(high) - np.median(low))
        parts = np.flatnonzero(counted & higher), np.flatnonzero(counted & ~higher)
        raise mixed_zeros(data.source, *parts, shift)


def mixed_zeros(source: str, frames: Indices, others: Indices, shift: float) -> DataError:
    """Return the error for some frames whose zero is ``shift`` (eV) above that of the others."""
    if (len(frames), others[0]) > (len(others), frames[0]):
        frames, others, shift = others, frames, -shift
    # A run of frames goes on past those that take no part in the fit.
    runs = np.split(frames, 1 + np.flatnonzero(np.diff(np.searchsorted(others, frames))))
    where = listed([f"{run[0]}–{run[-1]}" if len(run) > 1 else run[0] for run in runs], 10)
    return DataError(
        f"the energies in {source} have two zeros: frames {where} lie {abs(shift):.4g} eV "
        f"{'above' if shift > 0 else 'below'} what the other {len(others):,} imply. They may be "
        f"totals among relative energies, or from another level of theory. "
        f"Shift or drop them. {SKIP}"
    )
