"""A fit in pair variables. Its degree, size and Morse range are chosen on few frames, for speed."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from deltapes.arrays import Array
from deltapes.basis.monomials import Basis, all_orbits, highest_degree, some_of
from deltapes.basis.products import in_products, leading_products, product_basis
from deltapes.errors import warn
from deltapes.fitting.linear.audit import Contradiction
from deltapes.fitting.linear.fit import LEARNING_ROWS, Solution, first_theta, fit_linear
from deltapes.fitting.linear.polynomials import Polynomials
from deltapes.fitting.linear.posterior import require_room_for
from deltapes.fitting.pip.prior import Prior
from deltapes.fitting.pip.selection import CHOICE, POOLS, proposed, select
from deltapes.fitting.task import Task, labels_of
from deltapes.molecule.geometry import distances
from deltapes.molecule.molecule import Molecule
from deltapes.molecule.parting import widest_gaps
from deltapes.molecule.symmetry import elements, order
from deltapes.settings import require
from deltapes.units import BOHR, WAVENUMBER

#: The Morse ranges (Å) that are tried, uphill from the one at ``START``.
MORSE_RANGES, START = BOHR * np.array([1, 1.4, 2, 3, 4, 6, 8, 12]), 3


class Plan(NamedTuple):
    """The orbit sums to fit and whether they are all of their degree, with what was learned."""

    sums: Basis
    is_full: bool
    morse_range: float
    theta: Array
    is_refined: bool = False


class _Range(NamedTuple):
    """A Morse range (Å), with its likeliest θ and the log probability of that."""

    length: float
    theta: Array
    evidence: float


def plan(
    polynomials: Polynomials, degree: int | None, most: int | None, morse_range: float | None
) -> Plan:
    """Choose whichever is None of the degree, the most terms and the Morse range."""
    count = most or affordable_terms(polynomials.labels.rows)
    full = full_sums(polynomials, degree, most)
    if full is None:
        # More would take 20 GB and many hours.
        require("max_terms, where terms are selected,", count, 2, 50_000, whole=True)
        require_room_for(CHOICE * count, min(polynomials.labels.rows, LEARNING_ROWS))
    require_room_for(count if full is None else len(full), polynomials.labels.rows)
    first = first_terms(polynomials, degree, full)
    morse_range, theta = _start(polynomials, first, morse_range)
    if full is None:
        highest = degree or int(first.degrees.max()) + 3
        sums, theta = select(polynomials, first, theta, morse_range, highest, count)
        return Plan(sums, False, morse_range, theta)
    bayes = polynomials.bayes(full, morse_range)
    if len(first) < len(full):
        theta = bayes.sample(LEARNING_ROWS).learn(theta).theta
    if degree is not None:
        return Plan(full, True, morse_range, theta)
    # The highest degrees go while they hold less than half a percent of the sum of γ.
    theta, _, determined = bayes.refined(theta)
    shares = np.bincount(full.degrees, determined)
    needed = np.count_nonzero(shares[::-1].cumsum() > 0.005 * shares.sum()) - 1
    kept = some_of(full, np.flatnonzero(full.degrees <= max(needed, 2)))
    return Plan(kept, True, morse_range, theta, is_refined=len(kept) == len(full))


def fit_plan(
    task: Task,
    polynomials: Polynomials,
    chosen: Plan,
    force_weight: float | None,
    *,
    products: bool,
) -> tuple[Basis, Solution, Prior]:
    """Return the terms that a plan leads to, their solution, and their prior."""
    labels = polynomials.labels
    sums, is_full, morse_range, theta, is_refined = chosen
    basis = sums
    if products and not is_full:
        basis, theta = as_products(polynomials, chosen)
    features = polynomials.features(basis, morse_range)
    try:
        solution = fit_linear(features, labels, theta, is_refined=is_refined)
    except Contradiction:
        if basis.degrees.max() >= audit_degree(task.molecule):
            raise
        # What a low degree cannot follow is no fault of the labels.
        audit(task, force_weight)
        solution = fit_linear(features, replace(labels, audited=False), theta)
    prior = Prior.of(polynomials, sums, morse_range, solution.theta)
    if not is_full or not polynomials.is_complete:
        return basis, solution, prior
    # The first row has the coefficients, and the others the members of their uncertainty.
    rows = in_products(basis, np.vstack([solution.coefficients, solution.uncertainty.members]))
    uncertainty = replace(solution.uncertainty, members=rows[1:])
    solution = solution._replace(coefficients=rows[0].copy(), uncertainty=uncertainty)
    return product_basis(basis), solution, prior


def as_products(polynomials: Polynomials, chosen: Plan) -> tuple[Basis, Array]:
    """Return products in place of selected orbit sums, and their θ, unless they fit far worse."""
    sums, _, morse_range, theta, _ = chosen
    products = leading_products(sums, elements(polynomials.molecule.pair_symmetry))
    best = polynomials.bayes(sums, morse_range).sample(LEARNING_ROWS).learn(theta, 6).value
    bayes = polynomials.bayes(products, morse_range).sample(LEARNING_ROWS)
    learned, value, _ = bayes.learn(theta, 6)
    # Errors that are 1.6 times as large lose this much evidence.
    if best - value < math.log(1.6) * bayes.problem.size:
        return products, learned
    warn(f"{len(sums):,} terms are too few for products=True, so the fit keeps its orbit sums")
    return sums, theta


def audit(task: Task, force_weight: float | None) -> None:
    """Audit the labels with a small polynomial, on behalf of a fitter that has no posterior."""
    centred, _ = task.centred()
    polynomials = Polynomials(task.molecule, labels_of(centred, force_weight=force_weight))
    degree = audit_degree(polynomials.molecule)
    sums = first_terms(polynomials, degree, full_sums(polynomials, degree, None))
    morse_range, theta = _start(polynomials, sums, None)
    fit_linear(polynomials.features(sums, morse_range), polynomials.labels, theta)


def audit_degree(molecule: Molecule) -> int:
    """Return the degree of a polynomial that is quick, yet follows clean labels closely."""
    return highest_degree(molecule, 16 if len(molecule.numbers) == 2 else 10, 600)


def affordable_terms(rows: int) -> int:
    """Return how many terms the default budget allows for so many rows.

    That is five for each row beyond the first thousand terms, within 4e12 flops and 8,000 terms.
    """
    return min(max(5 * rows, 1000), int(math.sqrt(4e12 / rows)), 8000)


def full_sums(polynomials: Polynomials, degree: int | None, most: int | None) -> Basis | None:
    """Return all orbit sums up to a degree, or to what a small molecule can afford.

    Returns None if terms must be selected.
    """
    molecule = polynomials.molecule
    if degree is None:
        # Up to five atoms can afford a full basis, which is far quicker to evaluate.
        if len(molecule.numbers) > 5:
            return None
        most = most or affordable_terms(polynomials.labels.rows)
        degree = highest_degree(molecule, polynomials.useful_degree, most)
    at_least = math.comb(len(molecule.pair_classes) + degree, degree) // order(molecule.symmetry)
    if most is not None and at_least > most:
        return None
    sums = all_orbits(molecule.pair_symmetry, degree)
    if not polynomials.is_complete:
        sums = some_of(sums, np.flatnonzero(polynomials.admits(sums.leaders)))
    return sums if most is None or len(sums) <= most else None


def first_terms(polynomials: Polynomials, degree: int | None, full: Basis | None) -> Basis:
    """Return the orbit sums on which a prior is first learned: the best by the usual prior."""
    if full is None:
        lowest = max(highest_degree(polynomials.molecule, polynomials.useful_degree, POOLS[0]), 4)
        return proposed(polynomials, min(degree or lowest, lowest), POOLS[0])
    if len(full) <= POOLS[0]:
        return full
    return some_of(full, np.argsort(-polynomials.importance(full))[: POOLS[0]])


def _start(polynomials: Polynomials, sums: Basis, morse_range: float | None) -> tuple[float, Array]:
    """Learn a first θ; return it with the likeliest Morse range, unless one is given."""
    longest = _longest_fading(polynomials.positions) if polynomials.is_complete else np.inf
    fades = np.less_equal(MORSE_RANGES, longest)
    ranges = MORSE_RANGES[fades] if morse_range is None else np.array([morse_range])
    place = min(START, len(ranges) - 1)
    rows = min(max(4 * len(sums), 600), LEARNING_ROWS)
    features = polynomials.features(sums, ranges[place])
    start = _Range(ranges[place], *first_theta(features, polynomials.labels, rows))

    def climbed(best: _Range, others: Array, *, afresh: bool = False) -> _Range:
        """Go through some ranges, for as long as each is likelier than the last."""
        for length in others:
            bayes = polynomials.bayes(sums, length).sample(rows)
            learned = bayes.learn(None) if afresh else bayes.learn(best.theta, 6)
            trial = _Range(length, learned.theta, learned.value)
            # A gain that chance could give does not move the range.
            if trial.evidence < best.evidence + 2:
                break
            best = trial
        return best

    best = climbed(start, ranges[place + 1 :])
    if best is start:
        best = climbed(start, ranges[:place][::-1])
    if morse_range is None and not fades.all():
        # Ions stay coupled as they part. A range that allows that must cut the errors by a factor
        # of e, which gains about 1 in evidence for each row that the terms do not use up. No
        # noise below 0.01 cm⁻¹ calls for that.
        fit = polynomials.bayes(sums, best.length).sample(rows).posterior(best.theta)
        if np.quantile(fit.noise[fit.problem.starts], 0.9) > (0.01 * WAVENUMBER) ** 2:
            coupled = climbed(best, MORSE_RANGES[~fades], afresh=True)
            if coupled.evidence > best.evidence + fit.problem.size - fit.determined.sum():
                best = coupled
    return float(best.length), best.theta


def _longest_fading(positions: Array) -> float:
    """Return the longest range at which parted fragments' variables fade within the data."""
    gap = widest_gaps(positions[np.argsort(distances(positions).max(axis=1))[-20:]]).max()
    # Fragments have parted at 4 Å. Over five ranges, a variable falls to under a hundredth.
    return max(gap / 5, 2 * BOHR) if gap > 4 else np.inf
