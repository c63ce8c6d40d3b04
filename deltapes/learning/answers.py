"""Goals that ask for a few numbers, such as the fundamentals, and are met by their error bars.

To first order such an answer is linear in the surface. So a fit's posterior gives its error bar,
and tells how much any new label would narrow that.
"""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
from ase import Atoms
from scipy.sparse import csc_array

from deltapes.analysis.anharmonic.coordinates import Coordinates
from deltapes.analysis.anharmonic.motions import Motions
from deltapes.analysis.anharmonic.shifts import quantum_shifts
from deltapes.analysis.anharmonic.spectra import FEW_MODES, suits_vci
from deltapes.analysis.stationary import minimize
from deltapes.analysis.vibrations import NormalModes, normal_modes
from deltapes.arrays import Array, Indices, Mask
from deltapes.core.functional import Functional
from deltapes.core.potential import Potential
from deltapes.delta import DeltaModel
from deltapes.fitting.linear.noise import SMOOTH
from deltapes.fitting.model import Model
from deltapes.fitting.pip.estimator import PIP
from deltapes.fitting.pip.prior import Prior
from deltapes.learning.goals import Goal, Round
from deltapes.learning.sampling import SOFTEST, displaced, easiest_path, turned_at_random
from deltapes.levels.level import Level
from deltapes.molecule.geometry import freedoms
from deltapes.molecule.molecule import Molecule
from deltapes.molecule.reaction import Reaction
from deltapes.molecule.rotors import MOST_ROTORS, Rotor, find_rotors, turned
from deltapes.molecule.symmetry import order
from deltapes.settings import random_numbers
from deltapes.units import HBAR, WAVENUMBER

#: A round draws so many geometries to choose from.
POOL = 1000
#: One mode moves by up to so much in its dimensionless coordinate q.
WIDEST = 1.7
#: For one rotor and for two, the turns (degrees) at which their profile is to be known. Those of
#: two are a Fibonacci lattice.
TURNS = {1: np.arange(12)[:, None] * 360 / 12, 2: np.outer(np.arange(34), [1, 21]) * 360 / 34}


@dataclass(frozen=True, eq=False, kw_only=True)
class Answers(Goal):
    """A goal whose ``target`` is the widest error bar of its answers, eV.

    Attributes
    ----------
    answer : what one of them is called
    takes_quick_foundation : whether a quick level such as xTB is good enough to start from
    max_energy : how far above the minimum to sample, eV; by default as far as the answers reach
    prior : that of a cheaper fit, whose many labels have shown which terms matter
    reaction : the one that is learned, if any
    """

    answer: ClassVar[str]
    takes_quick_foundation: ClassVar[bool] = True
    reaction: Reaction | None = None
    max_energy: float | None = None
    prior: Prior | None = None

    def model(self, baseline: Potential | None) -> Model:
        if baseline is None or self.degree is not None or self.prior is None:
            return super().model(baseline)
        prior = replace(self.prior, noise_share=SMOOTH)
        return DeltaModel(baseline, PIP(prior=prior), check_labels="outliers")

    @abstractmethod
    def answers(self, surface: Potential) -> Functional:
        """Return how the answers follow a change of the surface."""

    @abstractmethod
    def survey(self, modes: Callable[[], NormalModes], count: int, seed: int) -> list[Atoms]:
        """Return geometries for a first rough surface, which holds wherever the answers look.

        ``modes`` finds the level's own, at the cost of some labels.
        """

    def labelling(self, level: Level) -> Level:
        """Return a level as it is to label the frames, or raise if it is unfit for them."""
        return level

    def doubt(self, level: Level, surface: Potential | None) -> str:
        """Return why a level may fail for the answers, given any rough surface."""
        atoms = self.atoms.copy()
        if surface is not None:
            atoms.positions = minimize(surface, atoms).positions
        return level.doubt(atoms)

    @cached_property
    def modes(self) -> int:
        return int(freedoms(self.atoms.positions[None])[0])

    @cached_property
    def unknowns(self) -> float:
        """About how many energies settle a small correction: a few for each distinct mode."""
        permutations = order(Molecule.from_atoms(self.atoms).symmetry)
        return 2 + self.modes * (1 + self.modes / 8) * (1 + 1 / math.sqrt(permutations)) / 2

    @cached_property
    def effort(self) -> float:
        """About how many times as many labels it takes as the fundamentals of one well do."""
        return 1.0

    @property
    def fit_effort(self) -> float:
        """The same for the time of its fits."""
        return self.effort

    @property
    def gradient_worth(self) -> float:
        """About how many chosen energies teach as much as one energy with its gradient."""
        return math.sqrt(2.5 * self.modes)


@dataclass(frozen=True, eq=False, kw_only=True)
class Fundamentals(Answers):
    """The fundamentals of the well at ``atoms``, but for those of large amplitude.

    Where the torsions are few enough to be solved, their energy profile counts too.
    """

    answer = "fundamental"

    @cached_property
    def effort(self) -> float:
        return 1 + len(self._rotors(self.atoms.numbers, self.atoms.positions)) / 2

    def answers(self, surface: Potential) -> Functional:
        coordinates = Coordinates(surface, minimize(surface, self.atoms))
        motions = Motions(coordinates)
        positions, weights = quantum_shifts(coordinates, not suits_vci(coordinates, motions))
        is_small = ~(motions.is_torsion | motions.crosses)
        fundamentals = Functional(positions, weights[is_small] if is_small.any() else weights)
        rotors = self._rotors(coordinates.numbers, coordinates.positions)
        if not rotors:
            return fundamentals
        return Functional.of_all(fundamentals, _profile(coordinates, rotors, motions.is_torsion))

    def sample(self, now: Round) -> list[Atoms]:
        """Return displacements of about the ground state's width.

        A third each move one mode, a few modes, and all of them.
        """
        assert now.surface is not None
        modes = normal_modes(now.surface, minimize(now.surface, self.atoms))
        rng = random_numbers(now.seed)
        shape = POOL, len(modes.frequencies)
        moved = rng.choice([1, 3, shape[1]], (shape[0], 1))
        q = rng.normal(size=shape) * (rng.random(shape).argsort(axis=1) < moved)
        widest = WIDEST * np.minimum(moved, shape[1]) ** 0.25
        q *= widest * rng.uniform(0.1, 1, moved.shape) / np.linalg.norm(q, axis=1, keepdims=True)
        return self._at(modes, q, rng)

    def survey(self, modes: Callable[[], NormalModes], count: int, seed: int) -> list[Atoms]:
        rng = random_numbers(seed)
        found = modes()
        q = rng.normal(size=(count, len(found.frequencies)))
        # VCI reaches the turning points of several quanta, and VPT2 stays at the minimum.
        widest = 5.0 if q.shape[1] <= FEW_MODES else 0.8 * math.sqrt(q.shape[1])
        q *= widest * rng.uniform(0.1, 1, (count, 1)) / np.linalg.norm(q, axis=1, keepdims=True)
        return self._at(found, q, rng)

    def _rotors(self, numbers: Indices, minimum: Array) -> list[Rotor]:
        """Return the rotors to learn. A ``max_energy`` keeps the samples within one well."""
        rotors = find_rotors(Molecule.from_frames(numbers, minimum[None]))
        return rotors if len(rotors) <= MOST_ROTORS and self.max_energy is None else []

    def _at(self, modes: NormalModes, q: Array, rng: np.random.Generator) -> list[Atoms]:
        """Return the geometries at dimensionless normal coordinates, drawn in to ``max_energy``.

        In every third, any rotors are turned at random.
        """
        quanta = np.maximum(abs(modes.frequencies), SOFTEST) * WAVENUMBER
        excess = (q**2 @ quanta / 2) / (self.max_energy or np.inf)
        amplitudes = q * HBAR / np.sqrt(quanta * np.maximum(excess, 1)[:, None])
        numbers = self.atoms.numbers
        rotors = self._rotors(numbers, modes.atoms.positions)
        positions = displaced(modes, amplitudes)
        for x in positions[2::3]:
            x[:] = turned_at_random(numbers, x, rotors, rng)
        return [Atoms(numbers, x) for x in positions]


@dataclass(frozen=True, eq=False, kw_only=True)
class Splitting(Fundamentals):
    """The barrier to the nearest equivalent well, besides the fundamentals.

    The barrier counts twice: at the top of the instanton, and as its mean along that path with the
    zero-point motion, which decides the splitting.
    """

    answer = "barrier or fundamental"

    def answers(self, surface: Potential) -> Functional:
        fundamentals = super().answers(surface)
        chain = easiest_path(surface, minimize(surface, self.atoms))
        if chain is None:
            return fundamentals
        ends = np.array([chain.well.positions, chain.beads[chain.heights.argmax()]])
        top = Functional(ends, csc_array([[-1.0, 1.0]]))
        time_in_barrier = chain.step * chain.heights.sum() / chain.heights.max()
        mean = chain.action_shift().combined(np.array([[1 / time_in_barrier]]))
        return Functional.of_all(fundamentals, top, mean)

    def sample(self, now: Round) -> list[Atoms]:
        """Return displacements about the minimum and about the path, in turn."""
        assert now.surface is not None
        frames = super().sample(now)
        chain = easiest_path(now.surface, minimize(now.surface, self.atoms))
        if chain is None:
            return frames
        rng = random_numbers(now.seed)
        beads = chain.random_beads(POOL // 2, rng)
        for atoms, bead, moves in zip(frames[::2], beads, chain.widths(beads), strict=True):
            amplitudes = rng.uniform(0, 1.5) * rng.normal(size=len(moves))
            atoms.positions = bead + np.tensordot(amplitudes, moves, 1)
        return frames


def _profile(coordinates: Coordinates, rotors: list[Rotor], is_torsion: Mask) -> Functional:
    """Return the energies of turned rotors above the well, with the other modes' zero-point motion.

    The turns are rigid, since that never fails on a young surface, and the relaxed path lies within
    that motion. Each energy may err by twice the target, and once more for each 200 cm⁻¹ of height.
    """
    turns = TURNS[len(rotors)]
    well = Functional.mean_about(coordinates.positions, coordinates.steps[~is_torsion] / 2**0.5)
    means = [well._replace(positions=turned(well.positions, rotors, turn)) for turn in turns]
    centres = turned(coordinates.positions, rotors, turns[1:])
    heights = coordinates.term.energies(coordinates.numbers, centres) - coordinates.energy
    allowances = 2 + abs(heights) / (200 * WAVENUMBER)
    above_well = np.eye(len(turns))[1:] - np.eye(len(turns))[0]
    return Functional.of_all(*means).combined(above_well / allowances[:, None])
