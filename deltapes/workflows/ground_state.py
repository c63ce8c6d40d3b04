"""Geometries to label where a molecule lives: its ground state, and its way between equal wells."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from ase import Atoms

from deltapes.analysis.common import for_search
from deltapes.analysis.stationary import minimize
from deltapes.analysis.tunnel.wells import Wells
from deltapes.core.potential import Potential
from deltapes.errors import DataError
from deltapes.molecule.state import state_of
from deltapes.simulation.monte_carlo import diffusion_monte_carlo

#: Walkers come from a short run of Monte Carlo, whose population is kept at every interval.
WALKERS, STEPS, INTERVAL = 800, 500, 50
#: This share of the walkers is so far up a wall that no expensive label is spent on it.
HOTTEST = 0.0005
#: A path matters to the ground state up to this action, ħ.
HIGHEST_ACTION = 25.0
#: Frames of a path are displaced by this much, Å √u.
WIDTH = 0.06


def sample_walkers(
    model: Potential,
    atoms: Atoms,
    count: int,
    highest: float,
    bias: float,
    seed: int,
    *,
    walls: bool = False,
) -> list[Atoms]:
    """Return walkers of the ground state, up to an energy (eV) above the minimum.

    A few rare walkers hold most of a fit's error. So the walkers are ranked by the model's
    uncertainty, or else by energy, and taken at the ranks ``u ** bias`` for evenly spaced u.
    The very hottest are taken only with ``walls``.
    """
    state = diffusion_monte_carlo(
        model, atoms, walkers=WALKERS, steps=STEPS, snapshot_interval=INTERVAL, seed=seed
    )
    minimum, positions = state.minimum, np.unique(np.concatenate(state.snapshots), axis=0)
    term, numbers = for_search(model, minimum).term, minimum.numbers
    heights = term.energies(numbers, positions) - model.energy(minimum)
    variances = term.variances(numbers, positions)
    ranked = np.argsort(-(heights if variances is None else variances))
    ranked = ranked[
        heights[ranked] <= min(highest, np.quantile(heights, 1 - HOTTEST * (not walls)))
    ]
    places = np.unique((((np.arange(count) + 0.5) / count) ** bias * len(ranked)).astype(int))
    info = state_of([minimum]).info
    return [Atoms(numbers, x, info=info) for x in positions[ranked[places[: len(ranked)]]]]


def sample_path(model: Potential, atoms: Atoms, count: int, seed: int) -> list[Atoms]:
    """Return geometries along and about the easiest path to an equivalent well, if it matters."""
    minimum = minimize(model, atoms)
    chains = Wells(model, minimum).chains()
    if not chains or (chain := chains[0]).action > HIGHEST_ACTION:
        return []
    rng, lengths = np.random.default_rng(seed), np.diff(chain.lengths)
    beads = chain.beads[rng.choice(len(lengths), count, p=lengths / lengths.sum())]
    widths = WIDTH * rng.random((count, 1, 1)) / np.sqrt(minimum.get_masses())[:, None]
    return [
        Atoms(minimum.numbers, x, info=state_of([minimum]).info) for x in rng.normal(beads, widths)
    ]


def quietly(sample: Callable[..., list[Atoms]], *arguments: Any, **options: Any) -> list[Atoms]:
    """Return what a sampler gives, or nothing: a young model may stray or fall apart."""
    with warnings.catch_warnings(action="ignore"), suppress(DataError):
        return sample(*arguments, **options)
    return []
