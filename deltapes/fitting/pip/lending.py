"""The prior that a baseline offers a correction in valence variables, where the labels are few."""

import numpy as np

from deltapes.fitting.linear.fit import Labels
from deltapes.fitting.linear.noise import heights_of
from deltapes.fitting.pip.prior import Prior
from deltapes.fitting.task import Task, predicted
from deltapes.fitting.valence.fit import MORSE_RANGES, fit_valence
from deltapes.fitting.valence.growth import Budget
from deltapes.fitting.valence.polynomials import ValencePolynomials

#: With more energies and force components than this, a correction learns a better prior itself.
BORROWING_ROWS = 600
#: A baseline's forces teach a prior of so many terms, on at least and at most so many frames.
TAUGHT_TERMS, FEWEST_FRAMES, MOST_FRAMES = 3000, 20, 50


def offered(task: Task, labels: Labels) -> Prior | None:
    """Return the prior that suits a correction best, unless that is its own."""
    if task.baseline is None or labels.rows > BORROWING_ROWS:
        return None
    frames = len(labels.widths)
    if labels.rows == frames >= FEWEST_FRAMES and not task.baseline.term.crude:
        return _taught(task, labels)
    lent = task.lent
    return lent if lent and lent.variables.is_valence and lent.suits(task.molecule) else None


def _taught(task: Task, labels: Labels) -> Prior:
    """Learn a prior from the baseline's forces, on the very frames that have energies alone."""
    assert task.baseline is not None
    frames = labels.datasets[0][labels.sample(MOST_FRAMES)]
    data = predicted(task.baseline.term.unguarded(), frames)
    data = data.replace(energies=data.energies - np.median(data.energies))
    cheap = Labels.of([data], np.ones(len(data)), heights_of(data.energies), None)
    polynomials = ValencePolynomials(task.molecule, cheap)
    fitted = fit_valence(polynomials, None, Budget(TAUGHT_TERMS), float(MORSE_RANGES[1]))
    return Prior.of(polynomials, fitted.core, fitted.morse_range, fitted.solution.theta)
