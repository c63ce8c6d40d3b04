"""Geometries of a reaction: about its path, in its collisions, and of its parted molecules."""

from functools import cached_property

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.spatial.transform import Rotation

from deltapes.analysis.reaction.guess import guessed_path
from deltapes.analysis.reaction.route import Route
from deltapes.analysis.reaction.shifts import widths_of
from deltapes.arrays import Array
from deltapes.core.potential import Potential
from deltapes.fitting.checks.energies import DEPTH, RATE
from deltapes.learning.sampling import if_possible
from deltapes.molecule import bonds
from deltapes.molecule.geometry import atom_pairs, distances, internal_modes
from deltapes.molecule.parting import fragments_of
from deltapes.molecule.reaction import FAR, Reaction, Side, parted
from deltapes.simulation import stepper
from deltapes.simulation.scattering.collisions import flown
from deltapes.simulation.scattering.starts import Source
from deltapes.simulation.trajectories import dynamics
from deltapes.units import HBAR

#: Without a ``max_energy``, collisions are learned up to this (eV), and so far over the barrier.
USUAL_ENERGY, OVER_BARRIER = 1.0, 0.4
#: So many trajectories start from the reactants, and as many from the top of the path.
TRAJECTORIES = 150
#: The first frames slide molecules together to gaps between these, Å.
GAPS = 1.3, 7.0
#: Where a fit's σ is above this (eV), it may have a hole.
UNSURE = 0.1
#: Atoms are one molecule up to this stretch, in a frame that a method can be asked for.
HELD = 2.2


def first_frames(reaction: Reaction, count: int, rng: np.random.Generator) -> Array:
    """Return geometries from the bonds alone: about the guessed path, slid together, and parted."""
    path = guessed_path(reaction)
    places = np.clip(rng.normal(len(path) / 2, len(path) / 4, 2 * count), 0, len(path) - 1)
    centres = make_interp_spline(np.arange(len(path)), path, k=1)(places)
    # Each side in turn has two of ten frames parted, and three slid together.
    for frame in range(len(centres)):
        side = reaction.sides[frame // 10 % 2]
        if frame % 10 in (1, 6):
            centres[frame] = side.positions
        elif frame % 10 in (2, 4, 8) and len(side.names) > 1:
            centres[frame] = slid(side, np.exp(rng.uniform(*np.log(GAPS))), rng)
    # An atom's zero-point motion goes as the fourth root of its mass.
    widths = rng.uniform(0.02, 0.13, (len(centres), 1, 1))
    widths = widths * reaction.reactants.masses[:, None] ** -0.25
    return sensible(reaction, rng.normal(centres, widths))[:count]


def slid(side: Side, gap: float, rng: np.random.Generator) -> Array:
    """Return a side's molecules, turned at random and with about a gap (Å) between them."""
    x = parted(side.positions, side.parts, 0.0)
    for members in side.members:
        x[members] = x[members] @ Rotation.random(rng=rng).as_matrix()
    approach = np.array([parted(x, side.parts, apart) for apart in np.arange(gap + 6, 0, -0.05)])
    is_across = distances(side.positions) > FAR / 2
    return approach[np.argmax(distances(approach)[:, is_across].min(axis=1) < gap)]


def sensible(reaction: Reaction, frames: Array, energy: float = USUAL_ENERGY) -> Array:
    """Return the frames in which no atoms collapse, break loose, or bond as neither side has them.

    Two atoms collapse if a collision of this energy (eV) could not push a typical bond so far in.
    """
    numbers = reaction.numbers
    # The covalent radii make the bond of H₂ too short, and a multiple bond too long.
    are_hydrogens = (numbers[atom_pairs(len(numbers))] == 1).all(axis=1)
    usual = np.where(are_hydrogens, 0.74, bonds.bond_lengths(numbers))
    lengths = np.min([usual, *(distances(side.positions) for side in reaction.sides)], axis=0)
    closest = lengths - np.log1p(np.sqrt((energy + 0.5) / DEPTH)) / RATE
    most = max(len(side.names) for side in reaction.sides)

    def is_sensible(stretch: Array) -> bool:
        if bonds.pieces(stretch < HELD).max() >= max(most, 2):
            return False
        graph = stretch < bonds.BONDED
        if not bonds.is_clear(stretch) or not bonds.is_molecule(numbers, graph):
            return True
        twins = (bonds.isomorphism(numbers, graph, numbers, side.graph) for side in reaction.sides)
        return any(twin is not None for twin in twins)

    apart = frames[(distances(frames) > closest).all(axis=1)]
    return apart[np.array(list(map(is_sensible, bonds.stretches(numbers, apart))), bool)]


class Landscape:
    """What a surface shows of a reaction. A young one may show little, and the guess stands in.

    Attributes
    ----------
    route : None if the surface does not yet hold the reactants and the products
    valley : (points, atoms, 3), from the reactants to the products
    heights : (points,), their energies above the reactants
    """

    def __init__(self, surface: Potential, reaction: Reaction, max_energy: float | None) -> None:
        self.route = None
        self.valley = guessed_path(reaction)
        with if_possible():
            self.route = Route(surface, reaction)
            reaction = self.route.reaction
            if len(sensible(reaction, self.route.valley)) == len(self.valley):
                self.valley = self.route.valley
        self.reaction = reaction
        self.surface = surface.on(reaction.atoms(self.valley[len(self.valley) // 2]))
        self.term = self.surface.term
        (self.zero,) = self.term.energies(reaction.numbers, reaction.reactants.positions[None])
        self.heights = self.heights_of(self.valley)
        self.max_energy = max_energy or max(USUAL_ENERGY, self.heights.max() + OVER_BARRIER)

    def heights_of(self, frames: Array) -> Array:
        """Return the energies above the reactants."""
        return self.term.energies(self.reaction.numbers, frames) - self.zero

    def widths(self, centres: Array) -> list[Array]:
        """Return the zero-point motion about each geometry, as each mode's rms displacement."""
        hessians = self.term.hessians(self.reaction.numbers, centres)
        masses = self.reaction.reactants.masses
        solved = [internal_modes(h, x, masses) for h, x in zip(hessians, centres, strict=True)]
        return [widths_of(HBAR * np.sqrt(abs(squares)), modes, 1e-3) for squares, modes in solved]

    def tube(self, count: int, rng: np.random.Generator) -> Array:
        """Return geometries that vibrate about the valley, most of them near its top."""
        weights = 0.15 + np.exp((self.heights - self.heights.max()) / 0.12)
        places = rng.choice(len(weights), count, p=weights / weights.sum()) + rng.uniform(
            -0.5, 0.5, count
        )
        spline = make_interp_spline(np.arange(len(weights)), self.valley, k=1)
        return self._shaken(spline(places.clip(0, len(weights) - 1)), rng)

    def ends(self, count: int, rng: np.random.Generator) -> Array:
        """Return geometries of the reactants and of the products, far apart and vibrating."""
        sides = self.reaction.sides
        return self._shaken(np.array([sides[n % 2].positions for n in range(count)]), rng)

    @cached_property
    def flights(self) -> Array:
        """Geometries of trajectories, in a random order. About half are of ones that react."""
        rng = np.random.default_rng(0)
        kinds = [self.valley[:0]]
        for kind in self._passages, self._collisions:
            with if_possible():
                frames = rng.permutation(kind(rng))
                is_close = ~fragments_of(frames, 3.0).any(axis=1)
                # Molecules that have parted teach only their vibrations.
                kept = frames[is_close | (rng.random(len(frames)) < 0.3)]
                kinds.append(sensible(self.reaction, kept[:2000], self.max_energy))
        return rng.permutation(np.concatenate(kinds))

    @cached_property
    def strays(self) -> Array:
        """Those geometries at which the lowest fit may have a hole, the least certain first."""
        lowest = self.term
        while lowest.uncorrected is not None:
            lowest = lowest.uncorrected
        variances = lowest.variances(self.reaction.numbers, self.flights)
        if variances is None:
            return self.flights[:0]
        return self.flights[np.argsort(-variances)[: np.count_nonzero(variances > UNSURE**2)]]

    def _shaken(self, centres: Array, rng: np.random.Generator) -> Array:
        """Displace each geometry by up to twice its zero-point motion, in few modes or in all."""
        frames = []
        for centre, widths in zip(centres, self.widths(centres), strict=True):
            is_moved = rng.permutation(len(widths)) < rng.choice([2, len(widths)])
            amplitudes = rng.uniform(0, 1.6) * rng.normal(size=len(widths)) * is_moved
            frames.append(centre + np.tensordot(amplitudes.clip(-3, 3), widths, 1))
        return np.array(frames)

    def _passages(self, rng: np.random.Generator) -> Array:
        """Return the geometries of trajectories that start at the top, with any energy to spare."""
        top = np.argmax(self.heights)
        starts = self._shaken(self.valley[[top] * TRAJECTORIES], rng)
        masses = self.reaction.reactants.masses[:, None]
        # Atoms bring their zero-point energy too, of about 0.13 eV for each that holds a hydrogen.
        spare = self.max_energy + 0.13 * len(masses) - self.heights_of(starts)
        pushes = rng.normal(size=starts.shape)
        energies = np.maximum(spare, 0.05) * np.sqrt(rng.random(len(starts)))
        speeds = np.sqrt(2 * energies / np.square(pushes).sum(axis=(1, 2)))
        velocities = pushes * speeds[:, None, None] / np.sqrt(masses)
        atoms = list(map(self.reaction.atoms, starts))
        run = dynamics(self.surface, atoms, steps=300, velocities=velocities, interval=15)
        return np.concatenate(run.positions)

    def _collisions(self, rng: np.random.Generator) -> Array:
        side = self.reaction.reactants
        if len(side.names) < 2 or self.route is None:
            return self.valley[:0]
        source = Source(self.term, side, self.max_energy, 0.0)
        flight = flown(source, (source.size + 1) * rng.random(TRAJECTORIES), 0.1, rng)
        flight.trail = []
        stepper.run(flight, 4000)
        return np.concatenate(flight.trail)
