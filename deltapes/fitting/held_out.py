"""Choosing a linear fit's ridge, and calibrating its uncertainty, on held-out frames."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache

import numpy as np

from deltapes.arrays import Array, Indices, Mask
from deltapes.fitting.least_squares import NormalEquations, Problem
from deltapes.progress import progress
from deltapes.terms.uncertainty import Uncertainty, draw_count, spread

RIDGES = 10.0 ** np.arange(-15, 2)
FOLDS = 10
#: No more folds are held out once this many frames have been.
ENOUGH = 500
#: With more terms than this, one fold is held out, and the search walks downhill.
MANY_TERMS = 2500


def folds(frames: int) -> list[Indices]:
    """Return the frames in random parts, the same every time."""
    return np.array_split(np.random.default_rng(0).permutation(frames), min(FOLDS, frames))


def best_ridge(equations: NormalEquations, test: Indices) -> tuple[float, float]:
    """Return the ridge that best predicts frames that the equations lack, and its loss."""

    @cache
    def loss(step: int) -> float:
        return equations.problem.losses(test, list(equations.solve(RIDGES[step])))[0]

    best = _descend(loss, len(RIDGES))
    return float(RIDGES[best]), loss(best)


def solve(
    problem: Problem, ridge: float | str, undamped: Mask, *, one_fold: bool = False
) -> tuple[Array, float, Uncertainty]:
    """Return the coefficients fitted to all frames, the ridge, and the uncertainty.

    ``ridge="auto"`` takes the one that predicts held-out frames best. The uncertainty is calibrated
    on those of them that are ``undamped``. With ``one_fold``, only the first fold is held out.
    """
    equations, terms = NormalEquations(problem), len(problem.penalties)
    parts = folds(len(problem.row_counts))
    held_out: dict[float, list[Array]] = defaultdict(list)

    def losses(fold: Indices, ridges: Array) -> Array:
        solutions = [equations.solve(each, draw_count(terms)) for each in ridges]
        if len(frames := fold[undamped[fold]][: 2 * ENOUGH]):
            values, labels = problem.energies(frames)
            for each, solution in zip(ridges, solutions, strict=True):
                energies = solution @ values
                held_out[each].append(np.array([spread(energies[1:]), energies[0] - labels]))
        return problem.losses(fold, [solution[0] for solution in solutions])

    ridges = RIDGES if isinstance(ridge, str) else np.array([float(ridge)])
    equations.add(np.concatenate(parts[1:]))
    if one_fold or terms > MANY_TERMS:
        best = ridges[_descend(lambda step: losses(parts[0], ridges[[step]])[0], len(ridges))]
        equations.add(parts[0])
    else:
        best = _cross_validate(equations, parts[: -(-ENOUGH // len(parts[0]))], ridges, losses)
    solution = equations.solve(best, draw_count(terms))
    # Under a weak ridge, members are huge and cancel on the data, past single precision.
    members: Array = solution[1:].astype("float32" if best > 1e-10 else "float64")
    spreads, errors = np.hstack(held_out[best])
    return solution[0].copy(), float(best), Uncertainty.calibrated(members, spreads, errors)


def _cross_validate(
    equations: NormalEquations,
    parts: list[Indices],
    ridges: Array,
    losses: Callable[[Indices, Array], Array],
) -> float:
    """Hold out each fold in turn; the first is out already, and all are in at the end."""
    totals = np.zeros(len(ridges))
    for number, fold in enumerate(progress(parts, "ridge")):
        if number > 0:
            equations.add(fold, sign=-1.0)
        # By the geometric mean, one frame at the edge of the data cannot outvote the rest.
        totals += np.log(losses(fold, ridges) + 1e-300)
        equations.add(fold)
        if number == 1 and len(equations.moments) > MANY_TERMS // 5:
            near = np.abs(np.arange(len(ridges)) - np.nanargmin(totals)) <= 2
            ridges, totals = ridges[near], totals[near]
    return float(ridges[np.nanargmin(totals)])


def _descend(loss: Callable[[int], float], steps: int) -> int:
    """Return the step at which a walk downhill stops gaining."""
    best = 2 * steps // 3
    with progress(None, "ridge") as bar:
        lowest = loss(best)
        for direction in (-1, 1):
            start = best
            while 0 <= best + direction < steps:
                value = loss(best + direction)
                bar.update()
                if not value < 0.999 * lowest:
                    break
                best, lowest = best + direction, value
            if best != start:
                break
    return best
