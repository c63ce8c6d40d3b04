"""A basis of the terms that matter most, grown without ever building the full one.

Each round fits the current terms and drops those whose loss would cost least, ``c² / (A⁻¹)ᵢᵢ``,
with A the ridged Gram matrix. It refills with those that would gain most,
``(a·residual)² / |(1 - H) a|²``, with H the hat matrix. The candidates are the kept terms, and
their divisors, times one variable.
"""

from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.basis.monomials import Basis, Product, orbit_basis, table
from deltapes.fitting import held_out
from deltapes.fitting.least_squares import NormalEquations, Problem
from deltapes.fitting.linear import slope_directions
from deltapes.fitting.pip.candidates import best_products, leader
from deltapes.molecule.symmetry import elements
from deltapes.progress import progress

if TYPE_CHECKING:
    from deltapes.fitting.pip.training import Training

#: The size of the basis after each round, as a share of the last.
GROWTH = (0.06, 0.1, 0.16, 0.25, 0.4, 0.6, 0.85, 1.0, 1.0, 1.0)
KEPT = 0.75
#: How many random vectors estimate the denominator of the gain.
PROBES = 20
MOST_PARENTS = 4000
#: A round needs no more rows than this many for each term, nor fewer frames than this.
ROWS_PER_TERM, FEWEST_FRAMES = 12, 500


def select(training: "Training", morse_range: float, degree: int, most: int) -> Basis:
    """Return at most ``most`` terms. The first fold of frames only chooses the ridge."""
    group, variables = elements(training.molecule.pair_symmetry), training.variables(morse_range)
    singles = np.unique(group.min(axis=0)).tolist()
    terms = [(), *((v,) * power for power in range(1, min(degree, 3) + 1) for v in singles)]
    test, *others = held_out.folds(len(training.data))
    ridge = 0.0
    for share in progress(GROWTH, "selecting terms"):
        size = max(round(share * most), min(len(terms), most))
        equations = NormalEquations(training.problem(orbit_basis(terms, group), morse_range))
        enough = ROWS_PER_TERM * size / equations.problem.row_counts.mean()
        frames = np.concatenate(others)[: max(int(enough), FEWEST_FRAMES)]
        equations.add(frames)
        if len(terms) <= held_out.MANY_TERMS or not ridge:
            ridge, _ = held_out.best_ridge(equations, test)
        costs, *vectors = _probe(training, equations, ridge, frames)
        del equations
        ranked = [terms[place] for place in 1 + np.argsort(-costs[1:])]
        kept = ranked[: int(KEPT * min(len(terms), size))]
        products = best_products(_parents(kept, group, degree), group, variables, *vectors)
        terms = _refilled([(), *kept], products, ranked[len(kept) :], size)
    return orbit_basis(sorted(terms, key=lambda term: (len(term), term)), group)


def _probe(
    training: "Training", equations: NormalEquations, ridge: float, frames: Indices
) -> tuple[Array, ...]:
    """Return what each term's loss would cost, then the residual and the probes (1 - H) u.

    Those are vectors over the rows, and are returned as ``candidates`` takes them: the frames'
    positions, factors (vectors, frames) and directions (vectors, frames, atoms, 3).
    """
    moments = sum(a @ noise[0] for _, a, _, noise in _blocks(equations.problem, frames))
    solutions, variances = equations.inverse(ridge, np.column_stack([equations.moments, moments]))
    positions, factors, moves = [], [], []
    for block, a, b, noise in _blocks(equations.problem, frames):
        # The second noise adds the ridge's own share to the denominator.
        left = np.column_stack([b, noise[0] + np.sqrt(ridge) * noise[1]]).T - solutions.T @ a
        left = left.reshape(len(left), len(block), -1)
        directions = slope_directions(training.data[block], training.force_weights[block])
        positions.append(training.data.positions[block])
        factors.append(left[:, :, 0] * np.sqrt(training.energy_weights[block]))
        moves.append(np.einsum("kfd,fdac->kfac", left[:, :, 1:], directions))
    costs = solutions[:, 0] ** 2 / np.maximum(variances, 1e-300)
    return costs, np.concatenate(positions), np.hstack(factors), np.hstack(moves)


def _parents(kept: list[Product], group: Indices, degree: int) -> Indices:
    parents: dict[Product, None] = {(): None}
    for term in kept:
        family = [term] if len(term) < degree else []
        family += [term[:slot] + term[slot + 1 :] for slot in range(len(term))]
        parents |= dict.fromkeys(leader(each, group) for each in family)
        if len(parents) >= MOST_PARENTS:
            break
    return table(list(parents), degree)


def _blocks(problem: Problem, frames: Indices) -> Iterator[tuple[Indices, Array, Array, Array]]:
    """Yield the rows of blocks of frames, with two sets of noise that are the same every time."""
    rng = np.random.default_rng(0)
    for block, a, b in problem.blocks(frames):
        yield block, a, b, rng.standard_normal((2, len(b), PROBES))


def _refilled(
    kept: list[Product], best: Iterator[Product], dropped: list[Product], size: int
) -> list[Product]:
    """Add new terms up to the size; should they run out, the dropped ones come back."""
    terms, old = dict.fromkeys(kept), set(dropped)
    for term in chain((each for each in best if each not in old), dropped):
        if len(terms) >= size:
            break
        terms[term] = None
    return list(terms)
