"""From a task's dipoles to a dipole surface, or to a correction of a baseline's.

Dipoles that are plainly wrong do not stop the fit of the energies. The model then has none.
"""

from dataclasses import replace

import numpy as np

from deltapes.core.dipole import Dipole, total
from deltapes.errors import named_frames, warn
from deltapes.fitting.charges import fit_charges
from deltapes.fitting.checks import SKIP
from deltapes.fitting.checks.dipoles import NEGLIGIBLE, excess, filled_zeros, may_be_ion, mismatch
from deltapes.fitting.outliers import without_outliers
from deltapes.fitting.task import Task
from deltapes.molecule.state import State
from deltapes.units import BOHR, DEBYE

#: Labels cannot be dipoles if a fit misses them by this share of their size.
HOPELESS = 0.5


def fit_dipoles(task: Task, state: State, baseline: tuple[Dipole, ...] = ()) -> tuple[Dipole, ...]:
    """Return the baseline's parts with a fitted one; alone, if the task has no dipoles."""
    data = task.labels
    if data.dipoles is None:
        return baseline
    used = task.undamped & data.has_dipoles
    if task.strict:
        zeros = used & filled_zeros(data.numbers, data.positions, data.dipoles)
        if zeros.any():
            warn(
                f"the dipoles of {named_frames(np.flatnonzero(zeros))} of {data.source} (counted "
                "from 0) are zeros that stand for missing ones, so their fit has left them out"
            )
        used &= ~zeros
    if used.sum() < 2:
        return baseline

    charge = state.charge or 0
    centres = data.positions.mean(axis=1)
    labels = data.dipoles - charge * centres
    cheap = total(baseline, data.numbers, data.positions)
    # A shift of 1 Å along each axis adds the baseline's own charge to its dipole.
    inherited = round((total(baseline, data.numbers, data.positions[:1] + 1) - cheap[0]).mean())
    cheap -= inherited * centres
    if baseline and task.strict and (problem := mismatch(labels[used], cheap[used])):
        return _refused(data.source, problem)
    task = task.without(np.flatnonzero(~used))
    difference = replace(
        task, target=data.replace(dipoles=labels - cheap), heights=None, strict=False
    )
    fitted, _, _ = without_outliers(fit_charges, [difference], "dipoles")
    dipoles = *baseline, replace(fitted, charge=charge - inherited)
    if not task.strict:
        return dipoles

    size = np.sqrt(np.mean(labels[used] ** 2))
    if used.sum() >= 10 and fitted.error > max(HOPELESS * size, NEGLIGIBLE):
        return _refused(
            data.source,
            f"do not follow its geometries: a fit misses them by {fitted.error / DEBYE:.2g} D, and "
            f"their components are about {size / DEBYE:.2g} D. Each must be in its frame's own "
            "orientation. An ion's must be about the origin, and its data need their charge=",
        )
    too_large = excess(data.numbers, data.positions[used], labels[used], charge)
    problem = "need larger charges than atoms carry"
    if not charge and 1 / BOHR < too_large < 1 / DEBYE:
        # No other unit explains a factor within these.
        warn(f"the dipoles of {data.source} {problem}, so they are taken to be in debye. {SKIP}")
        converted = replace(task, labels=data.replace(dipoles=DEBYE * data.dipoles))
        return fit_dipoles(converted, state, baseline)
    if too_large > 1:
        advice = "check their dipole_unit=, which may be debye, and an ion's charge="
        return _refused(data.source, f"{problem}: {advice}")
    if may_be_ion(data.numbers, state):
        warn(
            f"{data.source} states no charge, and may be an ion, whose intensities would then be "
            "wrong. Its dipoles are taken as those of a neutral radical. To be sure, read it with "
            "charge=, which is 0 for a radical."
        )
    return dipoles


def _refused(source: str, problem: str) -> tuple[()]:
    warn(f"the model gets no dipoles, since those of {source} {problem}. {SKIP}")
    return ()
