"""The goal of a reaction: its rate constants, its energies, and a surface for its collisions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from ase import Atoms, units
from scipy.sparse import csc_array

from deltapes.analysis.reaction.theory import Channel
from deltapes.analysis.vibrations import NormalModes
from deltapes.arrays import Array, Indices
from deltapes.core.functional import Functional
from deltapes.core.potential import Potential
from deltapes.errors import DataError
from deltapes.fitting.linear.polynomials import LARGEST_GROUP
from deltapes.fitting.model import Model
from deltapes.fitting.pip.estimator import PIP
from deltapes.learning.answers import POOL, Answers
from deltapes.learning.goals import Round
from deltapes.learning.reactive import Landscape, first_frames, sensible
from deltapes.learning.sampling import if_possible
from deltapes.levels.fragments import solves_for_electrons, with_fragments_alone
from deltapes.levels.level import Level, XTBLevel
from deltapes.molecule import symmetry as groups
from deltapes.molecule.molecule import Molecule
from deltapes.molecule.reaction import Reaction
from deltapes.settings import random_numbers

#: The rates that are to be known, K. Each may err by the share that the target makes at the first.
TEMPERATURES = np.array([200.0, 300.0, 1000.0])
#: The reaction energy, and the energy along the path, may err by so many times the target.
OF_ENDS, OF_PATH = 3.0, 10.0
#: So many geometries of trajectories count. Each may err by so many times the target, and as many
#: more for each eV of its height.
FLIGHTS, OF_FLIGHTS = 40, 25.0
#: Up to so many at possible holes count too, and each may err by so many times the target.
STRAYS, OF_STRAYS = 30, 100.0

_landscape = lru_cache(maxsize=1)(Landscape)


@dataclass(frozen=True, eq=False, kw_only=True)
class Rate(Answers):
    """A reaction. Its ``atoms`` are a guess of the saddle, and ``max_energy`` is a collision's.

    The target is the error bar of the barrier that the rate at 200 K feels: 20 cm⁻¹ are 15%.
    """

    reaction: Reaction

    answer = "barrier"
    takes_quick_foundation = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if (order := groups.order(self.symmetry)) > LARGEST_GROUP:
            raise DataError(
                f"{self.reaction} mixes {order:,} permutations of like atoms, and a polynomial "
                f"takes up to {LARGEST_GROUP:,}"
            )

    @cached_property
    def unknowns(self) -> float:
        return 4 * super().unknowns

    @cached_property
    def effort(self) -> float:
        return 2.0

    @property
    def fit_effort(self) -> float:
        return self.effort * (self.modes / 3) ** 2

    def model(self, baseline: Potential | None) -> Model:
        if baseline is not None and baseline.molecule is not None:
            return super().model(baseline)
        model = super().model(baseline)
        setting = "symmetry" if isinstance(model, PIP) else "correction__symmetry"
        return model.set_params(**{setting: self.symmetry.tolist()})

    @cached_property
    def symmetry(self) -> Indices:
        """The permutations of both sides, which exchange all atoms that can trade places."""
        numbers = self.reaction.numbers
        of_sides = [side.symmetry for side in self.reaction.sides]
        generators = np.vstack([Molecule.from_atoms(self.atoms).symmetry, *of_sides])
        return groups.as_group(generators, len(numbers))

    def labelling(self, level: Level) -> Level:
        for side in self.reaction.sides:
            is_paired = self.reaction.state.multiplicity != side.multiplicities[-1]
            if is_paired and solves_for_electrons(level):
                raise DataError(
                    f"{level.name} is unfit for {self.reaction}: the open shells of {side} pair up "
                    f"to multiplicity {self.reaction.state.multiplicity}, and one determinant "
                    "cannot part into them. Give a multireference method, as an ASE calculator"
                )
        return with_fragments_alone(level, self.reaction.sides)

    def doubt(self, level: Level, surface: Potential | None) -> str:
        if isinstance(level, XTBLevel):
            return f"{level.name} was not made for barriers, and can miss one altogether"
        return level.doubt(self.atoms)

    def survey(self, modes: Callable[[], NormalModes], count: int, seed: int) -> list[Atoms]:
        return self._as_atoms(first_frames(self.reaction, count, random_numbers(seed)))

    def sample(self, now: Round) -> list[Atoms]:
        """Return geometries of the tube about the path, of trajectories, and of both ends."""
        assert now.surface is not None
        land = _landscape(now.surface, self.reaction, self.max_energy)
        rng = random_numbers(now.seed)
        still = np.concatenate([land.tube(POOL // 2, rng), land.ends(POOL // 8, rng)])
        frames = np.concatenate(
            [sensible(self.reaction, still, land.max_energy), land.flights[: POOL * 3 // 8]]
        )
        return self._as_atoms(np.concatenate([land.strays[:STRAYS], rng.permutation(frames)]))

    def answers(self, surface: Potential) -> Functional:
        land = _landscape(surface, self.reaction, self.max_energy)
        start, end = (side.positions for side in land.reaction.sides)
        flights = land.flights[:FLIGHTS]
        of_flights = OF_FLIGHTS * (1 + np.maximum(land.heights_of(flights), 0))
        parts = [
            _above(start, end[None], OF_ENDS),
            _above(start, land.valley, OF_PATH),
            _above(start, flights, of_flights),
            _above(start, land.strays[:STRAYS], OF_STRAYS),
        ]
        with if_possible():
            if land.route is not None:
                kT = units.kB * TEMPERATURES
                channel = Channel(land.route, self.reaction.reactants.masses, kT)
                shifts = Functional.of_all(*map(channel.shift, range(len(kT))))
                barrier = _above(start, land.route.saddle[None], 1.0)
                parts += [shifts.combined(np.diag(kT[0] / kT)), barrier]
        return Functional.of_all(*parts)

    def _as_atoms(self, frames: Array) -> list[Atoms]:
        return [Atoms(self.reaction.numbers, x) for x in frames]


def _above(start: Array, frames: Array, allowances: Array | float) -> Functional:
    """Return the energies of frames above that of a start, each over its allowance."""
    weights = np.column_stack([-np.ones(len(frames)), np.eye(len(frames))]) / np.reshape(
        allowances, (-1, 1)
    )
    return Functional(np.concatenate([start[None], frames]), csc_array(weights))
