"""The linear fit of a dipole surface, as atomic charges that are polynomials in the distances.

The form is that of Huang, Braams and Bowman, J. Chem. Phys. 122, 044308 (2005). An atom's
polynomial is invariant under the permutations that leave that atom in its place.
"""

import math
from dataclasses import replace

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.basis.design import term_values
from deltapes.basis.monomials import Basis, all_orbits, some_of
from deltapes.data.dataset import Dataset
from deltapes.fitting.checks.dipoles import NEGLIGIBLE
from deltapes.fitting.linear.fit import Features, Labels, Observed, fit_linear
from deltapes.fitting.linear.noise import Variances
from deltapes.fitting.linear.polynomials import Polynomials
from deltapes.fitting.linear.traits import log_mean_squares
from deltapes.fitting.task import Task, labels_of
from deltapes.molecule.geometry import atom_pairs, pair_permutation
from deltapes.molecule.symmetry import orbits, stabiliser
from deltapes.terms.charges import Charges
from deltapes.terms.polynomial import Polynomial
from deltapes.units import BOHR

#: The Morse range of the charges, Å.
MORSE_RANGE = 3 * BOHR
#: A fit has so many terms for each frame, within these bounds.
TERMS_PER_FRAME, FEWEST_TERMS, MOST_TERMS = 6, 300, 1000
#: The candidates have the highest degree, up to the first number, within so many monomials.
HIGHEST_DEGREE, MOST_MONOMIALS = 6, 10_000
#: A term's usual log variance is lower by this for each bond's worth of distance from the atom to
#: the term's pairs.
REMOTE = 1.5
#: A frame is flat in a direction in which it extends less than this, Å.
FLAT = 1e-3


class DipoleLabels(Labels):
    """Dipoles about the centroids, with a row for each direction in which their frame extends.

    Across a planar or a linear frame every fit gives exactly zero, which would pass for labels
    without noise.
    """

    negligible = NEGLIGIBLE, NEGLIGIBLE

    @staticmethod
    def widths_of(data: Dataset) -> Indices:
        return np.count_nonzero(np.linalg.svdvals(_centred(data.positions)) > FLAT, axis=1)

    @staticmethod
    def sizes_of(data: Dataset) -> Array:
        return np.sqrt(np.mean(data.labels["dipoles"] ** 2, axis=1))

    @staticmethod
    def observe(data: Dataset, width: int) -> tuple[Array, Array]:
        axes = np.linalg.svd(_centred(data.positions), full_matrices=False).Vh[:, :width]
        return axes, np.einsum("fdk,fk->fd", axes, data.labels["dipoles"])


def fit_charges(task: Task) -> Charges:
    """Return neutral charges for the target's dipoles, which are about the centroids."""
    # The three components count alike, as an energy and its slopes do at a force weight of 1.
    labels = labels_of(task, force_weight=1.0, kind=DipoleLabels)
    (data,) = labels.datasets
    polynomials = Polynomials(task.molecule, labels)
    variables = polynomials.variables(MORSE_RANGE)
    classes = orbits(task.molecule.symmetry)
    firsts = np.unique(classes, return_index=True)[1]
    terms = np.clip(TERMS_PER_FRAME * len(data), FEWEST_TERMS, MOST_TERMS) // len(firsts)

    orders = np.empty((len(classes), len(classes)), dtype=np.int64)
    bases = []
    priors = []
    for atom in firsts:
        group, moves = stabiliser(task.molecule.symmetry, atom)
        orders[list(moves)] = list(moves.values())
        bases.append(_best_sums(polynomials, atom, group, max(terms, 3)))
        priors.append(_prior(polynomials, bases[-1], atom))
    sizes = [len(basis) for basis in bases]
    of_class = np.repeat(np.eye(len(bases)), sizes, axis=0)
    traits = np.column_stack([np.vstack([prior.traits for prior in priors]), of_class])
    prior = Variances(np.concatenate([prior.base for prior in priors]), traits)

    def design(frames: Observed) -> Array:
        x = _centred(frames.positions)
        arms = x @ frames.directions.mT
        parts = [np.zeros((size, *frames.directions.shape[:2])) for size in sizes]
        for atom, kind in enumerate(classes):
            values = term_values(bases[kind], variables, x.take(orders[atom], axis=1))
            parts[kind] += values[:, :, None] * arms[:, atom]
        return np.concatenate(parts)

    solution = fit_linear(Features(design, prior), labels)
    # What lies across a flat frame has no row, and is missed in full.
    _, components = labels.observe(data, 3)
    across = components[np.arange(components.shape[1]) >= labels.widths[:, None]]
    error = math.sqrt((solution.error**2 * labels.rows + across @ across) / (3 * len(data)))
    charges = []
    for basis, end in zip(bases, np.cumsum(sizes), strict=True):
        columns = np.arange(end - len(basis), end)
        uncertainty = replace(
            solution.uncertainty, members=solution.uncertainty.members[:, columns]
        )
        charges.append(
            Polynomial(basis, variables, solution.coefficients[columns], 0.0, uncertainty)
        )
    return Charges(tuple(charges), classes, orders, 0, error, data.level)


def _centred(positions: Array) -> Array:
    return positions - positions.mean(axis=1, keepdims=True)


def _best_sums(polynomials: Polynomials, atom: int, group: Indices, count: int) -> Basis:
    """Return the orbit sums of an atom's group that the usual prior expects most of."""
    pairs = len(polynomials.molecule.pair_classes)
    sizes = [math.comb(pairs + degree, degree) for degree in range(2, HIGHEST_DEGREE + 1)]
    degree = 1 + sum(size <= MOST_MONOMIALS for size in sizes)
    on_pairs = np.array([pair_permutation(element) for element in group], dtype=np.int64)
    sums = all_orbits(on_pairs.reshape(-1, pairs), degree)
    importance = _prior(polynomials, sums, atom).base + log_mean_squares(sums.leaders, sums.sizes)
    return some_of(sums, np.argsort(-importance)[:count])


def _prior(polynomials: Polynomials, sums: Basis, atom: int) -> Variances:
    """Return an energy's prior for these terms, lowered for pairs that are far from the atom."""
    usual = polynomials.prior(sums.leaders, sums.sizes)
    x = polynomials.molecule.positions
    to_atoms = np.linalg.norm(x - x[atom], axis=1)
    to_pairs = to_atoms[atom_pairs(len(x))].min(axis=1) / np.sort(to_atoms)[1]
    remoteness = (to_pairs[sums.leaders] * (sums.leaders >= 0)).sum(axis=1)
    is_constant = sums.leaders[:, 0] < 0
    base = np.where(is_constant, 0.0, usual.base - REMOTE * remoteness)
    return Variances(base, np.column_stack([usual.traits, remoteness, 2 * is_constant]))
