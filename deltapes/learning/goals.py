"""What active learning is for: where to sample, what to make certain, and when to stop.

A new goal is one subclass of ``Goal``. It must write ``sample``, and overrides the other methods
where their defaults do not suit it. If it has settings that change where its error is measured, it
adds them to ``question``. ``loop.learn_correction`` runs a goal at one level.
"""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np
from ase import Atoms, units

from deltapes.analysis.vibrations import NormalModes
from deltapes.arrays import Indices
from deltapes.core.accuracy import Errors
from deltapes.core.batch import Geometries
from deltapes.core.potential import Potential
from deltapes.data.dataset import Dataset
from deltapes.delta import DeltaModel
from deltapes.fitting.configurable import clone
from deltapes.fitting.model import Model
from deltapes.fitting.pip.estimator import PIP
from deltapes.learning import clusters, sampling
from deltapes.learning.choosing import choose
from deltapes.levels.clusters import Monomers, atoms_of
from deltapes.levels.labelling import as_images
from deltapes.molecule.geometry import distances
from deltapes.settings import random_numbers, require
from deltapes.units import WAVENUMBER

#: Takes labelled frames to a fitted model.
Fit = Callable[..., Model]
#: The numbers, by name, that decide where a goal's error is measured.
Question = dict[str, list[float]]
#: Gives new geometries for the model so far (None before the first fit) and a seed.
Sampler = Callable[[Model | None, int], Geometries]


class Round(NamedTuple):
    """What is known when new frames are sampled and chosen.

    Attributes
    ----------
    baseline : the surface that is being corrected, if there is one
    size : how many frames are to be labelled
    model, labelled : the latest fit and its frames; None before the first
    """

    baseline: Potential | None
    seed: int
    size: int = 0
    model: Model | None = None
    labelled: Dataset | None = None

    @property
    def surface(self) -> Potential | None:
        """The best surface so far."""
        return self.model or self.baseline


@dataclass(frozen=True, eq=False, kw_only=True)
class Goal(ABC):
    """What to learn a surface for.

    Attributes
    ----------
    atoms : the molecule, with its charge, spin and masses. The stores take its order of atoms
    target : the RMSE at which to stop, eV
    budget : the most training frames to label
    degree : of the polynomial; by default it comes from the data
    forces : whether the training frames get forces
    held_out_size : the number of validation frames, and of test frames
    ceiling : validation frames that lie more than this (eV) above their lowest do not count
    """

    atoms: Atoms
    target: float
    budget: int
    degree: int | None = None
    forces: bool = True
    held_out_size: int = 30
    ceiling: float = np.inf

    def __post_init__(self) -> None:
        require("target", self.target, 0)
        require("budget", self.budget, 2, whole=True)

    @abstractmethod
    def sample(self, now: Round) -> list[Atoms]:
        """Return geometries to choose from. Another seed must give other ones."""

    def choose(self, now: Round, pool: list[Atoms]) -> Indices:
        """Return which frames to label: those that make the pool's energies most certain."""
        model = now.model or self.model(now.baseline)
        return choose(model, pool, now.size, labelled=now.labelled, forces=self.forces)

    def is_met(self, model: Model, errors: Errors) -> bool:
        """Return whether to stop, given a fit and its errors on the validation frames."""
        return errors.rmse * WAVENUMBER <= self.target

    def held_out(self, surface: Potential | None, seed: int) -> list[Atoms]:
        """Return geometries to measure the error on. The loop takes the first that it can use."""
        pool = self.sample(Round(surface, seed, self.held_out_size))
        return [pool[index] for index in random_numbers(seed).permutation(len(pool))]

    def batch_size(self, spent: int) -> int:
        """Return how many frames to label after so many: half as many, within 10 to 100."""
        return min(max(spent // 2, 10), 100)

    def model(self, baseline: Potential | None) -> Model:
        """Return the model to fit."""
        # Labels that were computed here have no wrong sign, unit or zero, but an SCF may go astray.
        if baseline is None:
            return PIP(self.degree, check_labels="outliers")
        return DeltaModel(baseline, PIP(self.degree), check_labels="outliers")

    def fits(self, baseline: Potential | None) -> Sequence[Fit]:
        """Return the rival ways to fit. The validation frames pick one in each round."""
        return [lambda data: self.model(baseline).fit(data)]

    def usable(self, data: Dataset) -> Dataset:
        """Return those training frames that are fitted."""
        return data

    def first_goal(self) -> "Goal | None":
        """Return what to learn first if there is no baseline, and ``held_out`` needs a surface."""
        return None

    @property
    def question(self) -> Question:
        """What a folder records. With an empty one, it draws the held-out frames in each run."""
        return _describe(type(self).__name__, self.atoms)


@dataclass(frozen=True, eq=False, kw_only=True)
class Pool(Goal):
    """A user's model on the user's geometries. ``learn_actively`` explains the attributes."""

    unfitted: Model
    sampler: Sampler
    batch: int | None = None
    given_test: list[Atoms] | None = None

    def sample(self, now: Round) -> list[Atoms]:
        return as_images(self.sampler(now.model, now.seed))

    def held_out(self, surface: Potential | None, seed: int) -> list[Atoms]:
        return self.given_test or super().held_out(surface, seed)

    def batch_size(self, spent: int) -> int:
        return self.batch or super().batch_size(spent)

    def model(self, baseline: Potential | None) -> Model:
        return clone(self.unfitted)

    @property
    def question(self) -> Question:
        return {}


@dataclass(frozen=True, eq=False, kw_only=True)
class GroundStateEnergies(Goal):
    """The surface where the walkers of a molecule's vibrational ground state go.

    Attributes
    ----------
    modes : those of the minimum, which ``atoms`` are at
    max_energy : how far above the minimum to sample, eV. By default the walkers have no limit, and
        the displacements reach the zero-point energy, or 1 eV if that is more
    """

    modes: NormalModes
    max_energy: float | None = None

    @property
    def reach(self) -> float:
        """The most harmonic energy of a displacement, eV. Twice as high, it has run into a wall."""
        return self.max_energy or max(self.modes.zero_point_energy, 1.0)

    def sample(self, now: Round) -> list[Atoms]:
        """Return displaced geometries, and those that the best surface so far visits.

        They are some 800, so that a round of up to 100 labels has a choice.
        """
        frames = sampling.sample_modes(self.modes, 300, self.reach, seed=now.seed)
        surface = now.surface
        if surface is None:
            return frames
        # At this temperature the mean potential energy is a third of the most.
        temperature = 2 * self.reach / (3 * len(self.modes.frequencies) * units.kB)
        visited: list[Atoms] = []
        with sampling.if_possible():
            visited += sampling.sample_dynamics(
                surface, 100, temperature, atoms=self.atoms, seed=now.seed
            )
        with sampling.if_possible():
            visited += sampling.sample_path(surface, self.atoms, 60, now.seed)
        ceilings = np.repeat([2 * self.reach, self.reach], [len(frames), len(visited)])
        with warnings.catch_warnings(action="ignore"):
            heights = surface.energy(frames + visited) - surface.energy(self.atoms)
        frames = list(compress(frames + visited, heights <= ceilings))
        with sampling.if_possible():
            walls = now.baseline is None  # A baseline must know them, and a correction need not.
            frames += self._walkers(surface, 400, now.seed, bias=2.0, walls=walls)
        return frames

    def held_out(self, surface: Potential | None, seed: int) -> list[Atoms]:
        if surface is None:
            return super().held_out(surface, seed)
        with warnings.catch_warnings(action="ignore"):
            return self._walkers(surface, self.held_out_size, seed, bias=1.75, walls=False)

    def first_goal(self) -> Goal:
        """Return this goal on displaced geometries, where 10 cm⁻¹ are enough to give walkers.

        The rounds sample no wall, so one validation frame on a wall would use up the budget.
        """
        target = max(self.target, 10 * WAVENUMBER)
        return replace(self, target=target, held_out_size=20, ceiling=2 * self.reach)

    @property
    def question(self) -> Question:
        return super().question | {"max_energy": [float(self.max_energy or 0)]}

    def _walkers(
        self, surface: Potential, count: int, seed: int, bias: float, walls: bool
    ) -> list[Atoms]:
        highest = self.max_energy or np.inf
        return sampling.sample_walkers(surface, self.atoms, count, highest, bias, seed, walls=walls)


@dataclass(frozen=True, eq=False, kw_only=True)
class PairEnergies(Goal):
    """The two-body energies of one kind of pair, with the error measured on its walkers.

    Attributes
    ----------
    monomers : the modes of each, or the ``Atoms`` of an atom
    rivals : the ways to fit
    first_batch, growth : the number of frames in the first round, and their factor in later ones.
        A fit of pairs is slow, so there are few rounds
    """

    monomers: Monomers
    rivals: Sequence[Fit]
    first_batch: int
    growth: int
    held_out_size: int = 40

    def sample(self, now: Round) -> list[Atoms]:
        return clusters.sample_clusters(self.monomers, now.size, now.surface, seed=now.seed)

    def choose(self, now: Round, pool: list[Atoms]) -> Indices:
        return np.arange(now.size)

    def held_out(self, surface: Potential | None, seed: int) -> list[Atoms]:
        if surface is None:
            return super().held_out(surface, seed)
        with warnings.catch_warnings(action="ignore"):
            minimum = clusters.lowest_minimum(self.monomers, surface, seed)
            size = self.held_out_size
            return sampling.sample_walkers(surface, minimum, size, np.inf, clusters.BIAS, seed)

    def batch_size(self, spent: int) -> int:
        return max((self.growth - 1) * spent, self.first_batch)

    def fits(self, baseline: Potential | None) -> Sequence[Fit]:
        return self.rivals

    def usable(self, data: Dataset) -> Dataset:
        """Leave out the frames that this level puts far up a wall, though the sampler did not."""
        return data[data.energies < 2 * clusters.HIGHEST]

    def first_goal(self) -> Goal:
        """Return one round of random frames, whose error decides nothing."""
        return replace(self, budget=min(self.first_batch, self.budget), held_out_size=10)

    @property
    def question(self) -> Question:
        first, second = map(atoms_of, self.monomers)
        return _describe("first monomer", first) | _describe("second monomer", second)


def _describe(name: str, atoms: Atoms) -> Question:
    """Return what tells a conformer and its isotopes, however it is turned."""
    return {
        f"{name}: distances": np.sort(distances(atoms.positions)).tolist(),
        f"{name}: masses": atoms.get_masses().tolist(),
    }
