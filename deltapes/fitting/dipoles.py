"""From a task's dipoles to a dipole surface, or to a correction of a baseline's.

The surface is a linear fit of atomic charges that are polynomials in the distances, in the form of
Huang, Braams and Bowman, J. Chem. Phys. 122, 044308 (2005). An atom's polynomial is invariant under
the permutations that leave that atom in its place.

Dipoles that are plainly wrong do not stop the fit of the energies. The model then has none.
"""

import math
from dataclasses import replace

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.basis.design import term_values
from deltapes.basis.monomials import Basis, all_orbits, some_of
from deltapes.core.dipole import Dipole, total
from deltapes.data.dataset import Dataset
from deltapes.errors import named_frames, warn
from deltapes.fitting.checks import SKIP
from deltapes.fitting.checks.dipoles import NEGLIGIBLE, excess, filled_zeros, may_be_ion, mismatch
from deltapes.fitting.linear.fit import Features, Labels, Observed, fit_linear
from deltapes.fitting.linear.noise import Variances
from deltapes.fitting.linear.polynomials import Polynomials
from deltapes.fitting.linear.traits import log_mean_squares
from deltapes.fitting.outliers import without_outliers
from deltapes.fitting.task import Task, labels_of
from deltapes.molecule.geometry import atom_pairs, pair_permutation
from deltapes.molecule.state import State
from deltapes.molecule.symmetry import orbits, stabiliser
from deltapes.terms.charges import Charges
from deltapes.terms.polynomial import Polynomial
from deltapes.units import BOHR, DEBYE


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
    fitted, _, _ = without_outliers(_fit_charges, [difference], "dipoles")
    dipoles = *baseline, replace(fitted, charge=charge - inherited)
    if not task.strict:
        return dipoles

    size = np.sqrt(np.mean(labels[used] ** 2))
    # Labels cannot be dipoles if a fit to this many misses them by half of their size.
    if used.sum() >= 10 and fitted.error > max(size / 2, NEGLIGIBLE):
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


class DipoleLabels(Labels):
    """Dipoles about the centroids, with a row for each direction in which their frame extends.

    Across a planar or a linear frame every fit gives exactly zero, which would pass for labels
    without noise.
    """

    negligible = NEGLIGIBLE, NEGLIGIBLE
    has_gradients = False

    @staticmethod
    def widths_of(data: Dataset) -> Indices:
        # A frame that extends less than 0.001 Å is flat but for rounding.
        return np.count_nonzero(np.linalg.svdvals(_centred(data.positions)) > 1e-3, axis=1)

    @staticmethod
    def sizes_of(data: Dataset) -> Array:
        return np.sqrt(np.mean(data.labels["dipoles"] ** 2, axis=1))

    @staticmethod
    def observe(data: Dataset, width: int) -> tuple[Array, Array]:
        axes = np.linalg.svd(_centred(data.positions), full_matrices=False).Vh[:, :width]
        return axes, np.einsum("fdk,fk->fd", axes, data.labels["dipoles"])


def _fit_charges(task: Task) -> Charges:
    """Return neutral charges for the target's dipoles, which are about the centroids."""
    # The three components count alike, as an energy and its slopes do at a force weight of 1.
    labels = labels_of(task, force_weight=1.0, kind=DipoleLabels)
    (data,) = labels.datasets
    polynomials = Polynomials(task.molecule, labels)
    # A middling Morse range serves most molecules.
    variables = polynomials.variables(3 * BOHR)
    classes = orbits(task.molecule.symmetry)
    firsts = np.unique(classes, return_index=True)[1]
    # The classes of atoms share two terms for each component, within what stays quick.
    terms = np.clip(6 * len(data), 300, 1000) // len(firsts)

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
    cuts = np.cumsum(sizes)[:-1]
    coefficients = np.split(solution.coefficients, cuts)
    members = np.split(solution.uncertainty.members, cuts, axis=1)
    charges = (
        Polynomial(basis, variables, mean, 0.0, replace(solution.uncertainty, members=draws.copy()))
        for basis, mean, draws in zip(bases, coefficients, members, strict=True)
    )
    return Charges(tuple(charges), classes, orders, 0, error, data.level)


def _centred(positions: Array) -> Array:
    return positions - positions.mean(axis=1, keepdims=True)


def _best_sums(polynomials: Polynomials, atom: int, group: Indices, count: int) -> Basis:
    """Return the orbit sums of an atom's group that the usual prior expects most of."""
    pairs = len(polynomials.molecule.pair_classes)
    # The candidates have the highest degree, up to 6, within 10,000 monomials.
    degree = 1 + sum(math.comb(pairs + n, n) <= 10_000 for n in range(2, 7))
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
    # Each bond's worth of distance from the atom to a pair lowers the usual log variance.
    base = np.where(is_constant, 0.0, usual.base - 1.5 * remoteness)
    return Variances(base, np.column_stack([usual.traits, remoteness, 2 * is_constant]))
