"""A reaction's rate for one placing of its isotopes, by each theory, and how they are joined."""

from contextlib import suppress

import numpy as np
from ase import units
from scipy.interpolate import CubicSpline

from deltapes.analysis.common import ConvergenceError
from deltapes.analysis.reaction import shifts
from deltapes.analysis.reaction.route import Route
from deltapes.analysis.reaction.statistics import bodies_of
from deltapes.analysis.reaction.variational import flux_along
from deltapes.analysis.tunnel.ring import FIRST_BEADS, Ring, crossover
from deltapes.arrays import Array
from deltapes.core.functional import Functional

#: Below this share of the crossover temperature the instanton alone counts. Nearer to the crossover
#: it runs high, as its expansion about the orbit fails, and so it gives way to CVT/SCT.
DEEP = 0.75
#: The instanton is followed to lower temperatures by steps of this factor.
COOLING = 0.93
#: So many geometries stand for the tunnelling in an error bar.
CENTRES = 8


class Channel:
    """The rates through one saddle, without its statistical and electronic factors.

    Attributes
    ----------
    conventional, variational, tunnelling, instanton : ln k by temperature, for k in cm³/s or 1/s.
        The instanton's is NaN where there is none
    shares : how much the instanton counts at each temperature, from 0 to 1
    rough : whether it should count for most, and there is none
    """

    def __init__(self, route: Route, masses: Array, kT: Array) -> None:
        self.route = route
        self.kT = kT
        self.path = route.path(masses)
        sides = route.reaction.sides
        self.bodies = [bodies_of(route.surface.term, side, masses) for side in sides]
        zero_points = [sum(body.quanta.sum() / 2 for body in side) for side in self.bodies]
        self.levels = route.ends - route.ends[0] + zero_points
        self.crossover = crossover(self.path.saddle.quanta[0])

        self._flux = flux_along(self.path, route.ends[0], self.levels.max(), kT)
        reactants = self.bodies[0]
        unit = np.log(units.s * 1e-24 ** (len(reactants) - 1))
        divisor = sum(body.log_partition_function(kT) for body in reactants) - unit
        self.conventional = self._flux.conventional - divisor
        self.variational = self._flux.variational - divisor
        self.tunnelling = self._flux.tunnelling - divisor

        self.rings: dict[int, Ring] = {}
        self.instanton = np.full(len(kT), np.nan)
        self._find_rings()
        depths = np.clip((1 - kT / self.crossover) / (1 - DEEP), 0, 1)
        self.shares = np.where(np.isnan(self.instanton), 0, depths)
        self.rough = depths > self.shares + 0.5

    @property
    def best(self) -> Array:
        """ln k, from the theory that suits each temperature."""
        return self.tunnelling + self.shares * np.nan_to_num(self.instanton - self.tunnelling)

    @property
    def decisive(self) -> Array:
        """The geometries at which the reaction tunnels."""
        points = self.path.positions[(self._flux.weights > 0.01).any(axis=0)]
        return np.concatenate([points, *(ring.beads for ring in self.rings.values())])

    def shift(self, place: int) -> Functional:
        """Return by how much a change of the surface lowers ``kT ln k``, at one temperature."""
        kT = self.kT[place]
        share = self.shares[place]
        quantiles = (np.arange(CENTRES) + 0.5) / CENTRES
        parts = [(-1.0, self.mean_of_side(0, kT))]
        if share < 1:
            points = np.searchsorted(self._flux.weights[place].cumsum(), quantiles)
            parts.append((1 - share, shifts.mean_along(self.path, self.path.positions[points], kT)))
        if share > 0:
            beads = self.rings[place].beads
            centres = beads[(quantiles * len(beads)).astype(int)]
            parts.append((share, shifts.mean_along(self.path, centres, kT)))
        if 0 < share < 1:
            # A sharper barrier raises the crossover, and so the instanton's share.
            gain = (
                (self.instanton[place] - self.tunnelling[place]) * kT / self.crossover / (1 - DEEP)
            )
            parts.append((-kT * gain, shifts.sharpening(self.path.saddle)))
        factors, functionals = zip(*parts, strict=True)
        return Functional.of_all(*functionals).combined(np.array([factors]))

    def mean_of_side(self, which: int, kT: float) -> Functional:
        """Return the mean over the vibrations of the reactants, 0, or of the products, 1."""
        side = self.route.reaction.sides[which]
        vibrations = shifts.vibrations_of(side, self.bodies[which])
        return shifts.mean_at(
            self.route.surface.term, side.numbers, side.positions, *vibrations, kT
        )

    def _find_rings(self) -> None:
        """Follow the instanton down from the crossover, as far as it stays above both sides."""
        # Within a hundredth of the crossover, the orbit is too small to tell from the saddle.
        cold = np.flatnonzero(self.kT < 0.99 * self.crossover)
        if not len(cold):
            return
        kT = max(self.kT[cold].max(), 0.95 * self.crossover)
        with suppress(ConvergenceError):
            rough = Ring(self.path.saddle, self._first_beads(kT), 1.0).at(kT)
            for place in cold[np.argsort(-self.kT[cold])]:
                while kT > self.kT[place]:
                    kT = max(COOLING * kT, self.kT[place])
                    rough = rough.at(kT)
                ring, factor = rough.limit_of_factor()
                if len(self.bodies[0]) > 1 and ring.energy < self.route.ends[0]:
                    return
                self.rings[place] = ring
                self.instanton[place] = self.conventional[place] + factor

    def _first_beads(self, kT: float) -> Array:
        """Return beads on the path, down to where an Eckart barrier's orbit would turn."""
        path = self.path
        lowest = max(path.energies[0], path.energies[-1])
        energy = lowest + (path.energies[path.top] - lowest) * (kT / self.crossover) ** 2
        first, last = path.lengths[path.energies >= energy][[0, -1]]
        swing = np.cos(np.pi * (np.arange(FIRST_BEADS) + 0.5) / FIRST_BEADS)
        lengths = (first + last) / 2 + swing * (first - last) / 2
        return CubicSpline(path.lengths, path.positions)(lengths)
