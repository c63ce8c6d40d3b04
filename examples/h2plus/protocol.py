"""The note's experiment: paired out-of-fold errors of a direct fit (A) and one on Coulomb (B)."""

import warnings
from typing import NamedTuple

import curves
import numpy as np
from sklearn.model_selection import PredefinedSplit
from sklearn.utils.parallel import Parallel, delayed

import deltapes as dp
from deltapes.backends.jit import thread_count
from deltapes.progress import progress
from deltapes.units import WAVENUMBER

CUTOFFS = (0.15, 0.25, 0.4, 0.7, 1.0, 1.5, 2.0, 3.0)
SEEDS = (11, 29, 47, 71, 101)


class Case(NamedTuple):
    """One comparison of the two schemes, each over five folds. The cutoff is in bohr."""

    curve: str
    optimizer: str
    force_weight: float
    cutoff: float
    seed: int


def fold_labels():
    """Return each frame's fold: every five neighbours are dealt out to the five folds."""
    random = np.random.default_rng(70220)
    return np.concatenate([random.permutation(5) for _ in range(81)])[:401]


def out_of_fold_error(model, curve="lcao", cutoff=0.15):
    """Return the RMSE in cm⁻¹ of each frame's energy, predicted by a fit to the other folds."""
    kept = curves.bond_lengths(curves.frames(curve)) > cutoff - 1e-9
    data, errors = curves.frames(curve)[kept], []
    for train, test in PredefinedSplit(fold_labels()[kept]).split():
        model.fit(data[train])
        # The frames at both ends of the curve lie outside the other folds.
        with warnings.catch_warnings(action="ignore", category=dp.ExtrapolationWarning):
            errors.extend(model.energy(data[test]) - data.energies[test])
    return float(np.sqrt(np.mean(np.square(errors))) / WAVENUMBER)


def compare(case):
    """Return the errors of schemes A and B, which start from the same weights."""
    network = dp.NeuralNet(
        hidden=15,
        inputs="distances",
        force_weight=case.force_weight,
        optimizer=case.optimizer,
        random_state=case.seed,
        guard=False,
        check_labels=False,
    )
    schemes = network, dp.DeltaModel(dp.Coulomb(), network, guard=False)
    return tuple(out_of_fold_error(model, case.curve, case.cutoff) for model in schemes)


def run(cases):
    """Yield each case with its two errors, computed on all cores."""
    errors = Parallel(thread_count(), return_as="generator")(map(delayed(compare), cases))
    yield from zip(cases, progress(errors, "comparing", total=len(cases)), strict=True)


def errors_of(results, cutoffs, *settings, seeds=SEEDS):
    """Return the errors of A and of B, each (cutoffs, seeds), at one curve, optimiser and λ."""
    errors = [[results[Case(*settings, cutoff, seed)] for seed in seeds] for cutoff in cutoffs]
    return np.moveaxis(errors, -1, 0)


def crossover(cutoffs, ratios):
    """Return the first cutoff at which A matches or beats B, or None."""
    return next((cutoff for cutoff, ratio in zip(cutoffs, ratios, strict=True) if ratio <= 1), None)


def draw_ratios(axes, cutoffs, ratios, **style):
    """Draw the median of ratios (cutoffs, seeds), in a band from the lowest seed to the highest."""
    (line,) = axes.loglog(cutoffs, np.median(ratios, axis=1), marker=".", **style)
    axes.fill_between(
        cutoffs, ratios.min(1), ratios.max(1), color=line.get_color(), alpha=0.15, lw=0
    )
    axes.axhline(1, color="k", linewidth=0.6)
    axes.set(xlabel="cutoff (bohr)", ylabel="RMSE direct / RMSE on Coulomb")
    axes.set_xticks(ticks := [0.15, 0.25, 0.4, 0.7, 1, 2, 3, 5], map(str, ticks))
    axes.set_xticks([], minor=True)
    axes.set_xlim(0.9 * cutoffs[0], 1.1 * cutoffs[-1])
