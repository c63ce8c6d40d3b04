"""Distilling: fitting a quick polynomial to a slower surface or to a cheap level of theory."""

import copy
import math
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from ase import Atoms, units

from deltapes.analysis.stationary import minimize
from deltapes.arrays import Array
from deltapes.core.batch import Geometries
from deltapes.core.potential import Potential
from deltapes.data.dataset import Dataset
from deltapes.errors import ExtrapolationWarning
from deltapes.fitting.pip.estimator import PIP
from deltapes.levels.labelling import LevelLike, as_images, as_level, label
from deltapes.molecule.geometry import freedoms
from deltapes.molecule.state import state_of
from deltapes.settings import MOST_SAMPLES, random_numbers, require
from deltapes.simulation.trajectories import are_intact, dynamics
from deltapes.terms.calculator import as_potential

#: A trajectory gives a frame after every so many steps of 1 fs.
SPACING = 12
#: No trajectory is colder than this, K.
COLDEST = 300.0


def distil(
    teacher: LevelLike,
    geometries: Geometries,
    *,
    max_terms: int | None = None,
    frames: int = 800,
    seed: int = 0,
) -> PIP:
    """Return a ``PIP`` that stands for the teacher about some geometries.

    The teacher labels those, and new frames from its own short trajectories. Each starts at one of
    the geometries, and is as hot as that is. Further trajectories measure what the polynomial has
    given up, and ``print`` shows that.

    >>> small = dp.workflows.distil(dft, high, max_terms=50, frames=100)

    Parameters
    ----------
    teacher : a potential, "GFN2-xTB", or any other level that ``label`` takes
    geometries : ``Atoms``, a list of them or a ``Dataset``, whose own labels are not used
    max_terms : as in ``PIP``. The time of a call grows about in step with it
    frames : how many new frames to fit. A tenth as many are held out besides
    """
    require("frames", frames, 10, MOST_SAMPLES, whole=True)
    student = PIP(max_terms=max_terms, check_labels="outliers")
    student._check_settings()
    level = as_level(teacher)
    # A calculator that has run may hold what ``label`` cannot copy.
    surface = level.potential or as_potential(copy.deepcopy(level.calculator))
    starts = as_images(geometries)
    rng = random_numbers(seed)
    with TemporaryDirectory() as folder, warnings.catch_warnings():
        # The trajectories are meant to go a little further than the geometries.
        warnings.simplefilter("ignore", ExtrapolationWarning)
        speeds = _thermal_speeds(surface, starts)

        def labelled(given: list[Atoms], count: int, name: str) -> Dataset:
            new = _sampled(surface, starts, speeds, count, rng)
            return label(given + new, level, Path(folder, name), workers=1)

        student.fit(labelled(starts, frames, "fitted").replace(source="the teacher's labels"))
        errors = student.evaluate(labelled([], max(frames // 10, 10), "held out"))
    name = level.name if level.potential is None else f"a {type(level.potential).__name__}"
    student.note = (
        f"Distilled from {name}. On {errors.frames:,} new frames it misses that by an RMSE "
        f"of {errors.rmse:.3g} cm⁻¹, and a force MAE of {errors.force_mae:.3g} meV/Å."
    )
    return student


def _thermal_speeds(surface: Potential, starts: list[Atoms]) -> Array:
    """Return each atom's rms velocity (starts, atoms, 1), were its frame's height a thermal one."""
    energies = np.atleast_1d(surface.energy(starts))
    lowest = surface.energy(minimize(surface, starts[energies.argmin()], fmax=0.01))
    modes = freedoms(np.array([start.positions for start in starts]))
    thermal = np.maximum(2 * (energies - lowest) / modes, units.kB * COLDEST)
    masses = np.array([start.get_masses() for start in starts])
    return np.sqrt(thermal[:, None] / masses)[..., None]


def _sampled(
    surface: Potential, starts: list[Atoms], speeds: Array, count: int, rng: np.random.Generator
) -> list[Atoms]:
    """Return up to so many frames of trajectories from the starts, less any that fall apart."""
    chosen = rng.permutation(len(starts))[:count]
    run = dynamics(
        surface,
        [starts[index] for index in chosen],
        steps=SPACING * math.ceil(count / len(chosen)),
        timestep_fs=1.0,
        velocities=rng.normal(0, speeds[chosen].repeat(3, axis=2)),
        interval=SPACING,
    )
    info = state_of(starts).info
    frames = [
        Atoms(start.numbers, positions, info=info)
        for start, trajectory in zip(run.starts, run.positions[:, 1:], strict=True)
        for positions in trajectory[are_intact(start, trajectory)]
    ]
    return [frames[index] for index in rng.permutation(len(frames))[:count]]
