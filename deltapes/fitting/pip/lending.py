"""What a baseline offers a correction in valence variables: its terms, and its prior."""

from dataclasses import replace

import numpy as np

from deltapes.errors import DataError
from deltapes.fitting.linear.fit import Labels
from deltapes.fitting.linear.noise import heights_of
from deltapes.fitting.pip.prior import Prior
from deltapes.fitting.task import Task, predicted
from deltapes.fitting.valence.fit import MORSE_RANGES, fit_valence
from deltapes.fitting.valence.growth import Budget
from deltapes.fitting.valence.polynomials import BaselinePolynomials, ValencePolynomials
from deltapes.terms.polynomial import Polynomial

#: With more energies and force components than this, a correction learns a better prior itself.
BORROWING_ROWS = 600
#: A baseline's forces teach a prior of so many terms, on at least and at most so many frames.
TAUGHT_TERMS, FEWEST_FRAMES, MOST_FRAMES = 3000, 20, 50


def shared(
    task: Task, own: ValencePolynomials, budget: Budget, *, insist: bool
) -> ValencePolynomials:
    """Return the baseline's terms in place of all, if they do as well or the user insists."""
    lent = _lent_polynomial(task)
    if lent is not None and (insist or _has_enough_terms(lent, budget, own.labels.rows)):
        return BaselinePolynomials(own.molecule, own.labels, lent)
    if insist:
        raise DataError(
            "variables='baseline' needs a baseline that is a PIP in valence variables, of the same "
            "molecule and symmetry: use variables='auto'"
        )
    return own


def _lent_polynomial(task: Task) -> Polynomial | None:
    """Return the baseline's lowest polynomial, if it has valence variables of the same molecule."""
    prior = _lent_prior(task)
    if prior is None or task.baseline is None:
        return None
    lowest = task.baseline.term.summands.terms[0]
    if isinstance(lowest, Polynomial) and lowest.variables.equal(prior.variables):
        return lowest
    return None


def _has_enough_terms(baseline: Polynomial, budget: Budget, rows: int) -> bool:
    """Return whether a correction does as well among these terms as among all.

    They must fill its budget. With more rows than terms, it can also tell what they lack.
    """
    basis = baseline.basis
    fills = len(basis) >= budget.terms or len(basis.monomials) >= budget.monomials
    return fills and rows <= len(basis)


def offered(task: Task, polynomials: ValencePolynomials) -> Prior | None:
    """Return the prior that suits a correction best, unless that is its own."""
    labels = polynomials.labels
    if task.baseline is None or labels.rows > BORROWING_ROWS:
        return None
    frames = len(labels.widths)
    if labels.rows == frames >= FEWEST_FRAMES and not task.baseline.term.crude:
        return _taught(task, polynomials)
    return _lent_prior(task)


def _lent_prior(task: Task) -> Prior | None:
    lent = task.lent
    return lent if lent and lent.variables.is_valence and lent.suits(task.molecule) else None


def _taught(task: Task, polynomials: ValencePolynomials) -> Prior:
    """Learn a prior from the baseline's forces, on the very frames that have energies alone."""
    assert task.baseline is not None
    frames = polynomials.labels.datasets[0][polynomials.labels.sample(MOST_FRAMES)]
    data = predicted(task.baseline.term.unguarded(), frames)
    data = data.replace(energies=data.energies - np.median(data.energies))
    cheap = Labels.of([data], np.ones(len(data)), heights_of(data.energies), None)
    polynomials = replace(polynomials, labels=cheap)
    fitted = fit_valence(polynomials, None, Budget(TAUGHT_TERMS), float(MORSE_RANGES[1]))
    return Prior.of(polynomials, fitted.core, fitted.morse_range, fitted.solution.theta)
