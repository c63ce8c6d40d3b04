"""A reaction on a surface: its relaxed ends, the valley between them, and its saddle."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from ase import Atoms
from scipy import optimize

from deltapes.analysis.common import ConvergenceError, for_search
from deltapes.analysis.harmonic import Harmonic
from deltapes.analysis.reaction.guess import guessed_path
from deltapes.analysis.reaction.path import Path
from deltapes.analysis.stationary import minimize, saddle_along
from deltapes.arrays import Array
from deltapes.core.potential import Potential, Surface
from deltapes.errors import DataError
from deltapes.molecule import bonds
from deltapes.molecule.geometry import atom_pairs, distances, unit_vectors
from deltapes.molecule.reaction import Reaction, Side
from deltapes.molecule.state import State
from deltapes.units import KCAL_PER_MOL

#: A lower top (eV) is within the error of any fit, and is no barrier.
LOWEST_BARRIER = 0.005
#: What holds each geometry of the valley at its place along the reaction, eV/Å².
RESTRAINT = 50.0


class NoBarrierError(DataError):
    """No one saddle limits the reaction, so transition-state theory does not apply."""


class Route:
    """The way from the reactants to the products, in the reaction's order of atoms.

    Attributes
    ----------
    reaction : the reaction, with each molecule at its minimum on the surface
    surface : the potential, without its warnings
    ends : (2,), the energies of the reactants and the products, eV
    """

    def __init__(self, potential: Potential, reaction: Reaction) -> None:
        guess = guessed_path(reaction, 3)[1]
        self.surface = for_search(potential, reaction.atoms(guess))
        reactants, products = (
            relaxed(self.surface, side, reaction.state) for side in reaction.sides
        )
        self.reaction = replace(reaction, reactants=reactants, products=products)
        self.ends = self.energies(np.array([reactants.positions, products.positions]))
        self._paths: dict[bytes, Path] = {}

    def energies(self, positions: Array) -> Array:
        """Return the energies of geometries (frames, atoms, 3)."""
        return self.surface.term.energies(self.reaction.numbers, positions)

    @cached_property
    def valley(self) -> Array:
        """The guessed path, relaxed with each geometry held at its ξ. It needs no saddle.

        ξ is the sum of the lengths of the bonds that break, less that of those that are made.
        """
        start = guessed_path(self.reaction)
        changes = self.reaction.changes
        wanted = distances(start) @ changes
        ends = np.eye(len(self.reaction.numbers))[atom_pairs(len(self.reaction.numbers))]
        incidence = ends[:, 0] - ends[:, 1]

        def energy_and_gradient(flat: Array) -> tuple[float, Array]:
            x = flat.reshape(start.shape)
            result = self.surface.term.run(self.reaction.numbers, x)
            gaps = distances(x) @ changes - wanted
            directions = incidence.T * changes @ unit_vectors(incidence @ x)
            gradient = RESTRAINT * gaps[:, None, None] * directions - result.forces
            energy = np.sum(result.energies - self.ends[0]) + RESTRAINT * gaps @ gaps / 2
            return energy, gradient.ravel()

        options = {"gtol": 5e-3, "maxiter": 300}
        found = optimize.minimize(
            energy_and_gradient, start.ravel(), method="L-BFGS-B", jac=True, options=options
        )
        return found.x.reshape(start.shape)

    @cached_property
    def saddle(self) -> Array:
        """The saddle (atoms, 3). Raises unless one lies above both ends, and joins them."""
        heights = self.energies(self.valley) - self.ends.max()
        top = np.argmax(heights)
        if top in (0, len(heights) - 1) or heights[top] < LOWEST_BARRIER:
            raise self._without_barrier()
        start = self.reaction.atoms(self.valley[top])
        saddle = saddle_along(self.surface, start, self.valley, heights).positions
        if self.energies(saddle[None])[0] < self.ends.max() + LOWEST_BARRIER:
            raise self._without_barrier()
        return saddle

    def path(self, masses: Array) -> Path:
        """Return the path of steepest descent for some masses, from the reactants on."""
        if masses.tobytes() not in self._paths:
            centred = self.saddle - masses @ self.saddle / masses.sum()
            top = Harmonic(self.surface.term, self.reaction.numbers, masses, centred)
            path = Path.through(top, self.reaction)
            self._require_ends(path)
            self._paths[masses.tobytes()] = path
        return self._paths[masses.tobytes()]

    def _require_ends(self, path: Path) -> None:
        for side, end in zip(self.reaction.sides, path.positions[[0, -1]], strict=True):
            graph = bonds.stretches(side.numbers, end) < bonds.BONDED
            if bonds.isomorphism(side.numbers, graph, side.numbers, side.graph) is None:
                raise NoBarrierError(
                    f"on this surface, the highest saddle on the way of {self.reaction} does not "
                    f"lead down to {side}, so the reaction takes several steps or another way. "
                    "Ask for each step's rate, or run collisions()"
                )

    def _without_barrier(self) -> NoBarrierError:
        rise = (self.ends[1] - self.ends[0]) / KCAL_PER_MOL
        beyond = f" beyond its reaction energy of {rise:.1f} kcal/mol" if rise > 0.1 else ""
        return NoBarrierError(
            f"{self.reaction} has no barrier{beyond} on this surface, so it has no "
            "transition-state rate. Trajectories can give one: run collisions() at a temperature"
        )


def relaxed(surface: Surface, side: Side, state: State) -> Side:
    """Return a side with each molecule at its minimum."""
    minimum = minimize(surface, Atoms(side.numbers, side.positions, info=state.info)).positions
    if not np.array_equal(bonds.stretches(side.numbers, minimum) < bonds.BONDED, side.graph):
        raise ConvergenceError(f"on this surface {side} is no minimum: it relaxes to other bonds")
    return side.at(minimum)
