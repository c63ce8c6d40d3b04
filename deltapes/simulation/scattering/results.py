"""The result of many collisions, with its cross sections and their statistical errors."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from deltapes.analysis.common import Prediction
from deltapes.arrays import Array, Mask
from deltapes.errors import DataError
from deltapes.plots import Figure, finish, new_figure
from deltapes.report import Cell, Parts, Row, Table
from deltapes.simulation.scattering.outcomes import COMPLEX, NO_REACTION

#: A trajectory whose total energy moves by more than this (eV) is reported.
DRIFT = 0.01


class Distribution(NamedTuple):
    """The middles of some bins, with the cross section of each and its standard error, Å²."""

    values: Array
    cross_sections: Array
    errors: Array


@dataclass(frozen=True, repr=False, eq=False)
class Collisions(Prediction):
    """Trajectories of equal weight. Energies are in eV, and cross sections in Å².

    Of two products, the first is that which holds the first reactant's first atom.

    Attributes
    ----------
    b_max : the largest impact parameter that was drawn, Å
    rate_factor : at a temperature, what turns a cross section into a rate constant in cm³/s. It
        holds the mean speed and the electronic degeneracies
    channels : (trajectories,), such as "H2O + H", "no reaction", or "complex" for one that lasted
    impact_parameters, collision_energies : (trajectories,), of the reactants
    angles, translational_energies : (trajectories,), the first product's direction in degrees from
        the first reactant's, and the energy with which the products part
    internal_energies, v, j : (trajectories, 2), each product's energy above its minimum, and its
        classical quantum numbers. Only a diatomic has a v
    drifts, left_data : (trajectories,), how far the total energy moved at most, and whether the
        trajectory went beyond the surface's data
    """

    reactants: str
    conditions: str
    b_max: float
    rate_factor: float | None
    channels: np.ndarray
    impact_parameters: Array
    collision_energies: Array
    angles: Array
    translational_energies: Array
    internal_energies: Array
    v: Array
    j: Array
    drifts: Array
    left_data: Mask

    def __len__(self) -> int:
        return len(self.channels)

    @property
    def reacted(self) -> Mask:
        """Which trajectories ended in other molecules, or exchanged atoms."""
        return ~np.isin(self.channels, [NO_REACTION, COMPLEX])

    @property
    def cross_section(self) -> float:
        """That of all reactions together."""
        return float(self._areas(self.reacted.sum())[0])

    @property
    def error(self) -> float:
        """The standard error of ``cross_section``."""
        return float(self._areas(self.reacted.sum())[1])

    @property
    def cross_sections(self) -> dict[str, tuple[float, float]]:
        """That of each reactive channel with its standard error, the largest first."""
        names, counts = np.unique(self.channels[self.reacted], return_counts=True)
        areas, errors = self._areas(counts)
        return {str(names[n]): (float(areas[n]), float(errors[n])) for n in np.argsort(-counts)}

    @property
    def rate_constant(self) -> float | None:
        """That of all reactions together, cm³/s; None without a temperature."""
        return self.rate_factor and self.rate_factor * self.cross_section

    @property
    def rate_error(self) -> float | None:
        """The standard error of ``rate_constant``."""
        return self.rate_factor and self.rate_factor * self.error

    def distribution(
        self, values: ArrayLike, bins: int | ArrayLike | None = None, channel: str | None = None
    ) -> Distribution:
        """Return the cross section by a value of each trajectory, such as ``run.v[:, 0]``.

        It is that of one channel, or of all reactive ones. By default the bins are whole numbers.
        """
        if np.shape(values) != (len(self),):
            raise DataError(f"expected one value for each of {len(self):,} trajectories")
        if channel is not None and channel not in self.channels:
            raise DataError(
                f"no trajectory ends in {channel!r}, only in {set(self.channels.tolist())}"
            )
        own = np.asarray(values, float)[
            self.reacted if channel is None else self.channels == channel
        ]
        own = own[np.isfinite(own)]
        if bins is None:
            bins = np.arange(np.rint(own.min(initial=0)) - 0.5, np.rint(own.max(initial=0)) + 1)
        counts, edges = np.histogram(own, bins)
        return Distribution((edges[1:] + edges[:-1]) / 2, *self._areas(counts))

    def plot(self, path: str | Path | None = None) -> Figure:
        """Draw the reactions by impact parameter, angle and energy. A ``path`` saves them."""
        figure, panels = new_figure(3)
        shown: dict[str, tuple[Array, ArrayLike]] = {
            "impact parameter (Å)": (self.impact_parameters, np.linspace(0, self.b_max, 13)),
            "scattering angle (°)": (self.angles, np.linspace(0, 180, 13)),
            "products' translational energy (eV)": (self.translational_energies, 12),
        }
        for axes, (name, (values, bins)) in zip(panels, shown.items(), strict=True):
            for channel in self.cross_sections:
                axes.errorbar(*self.distribution(values, bins, channel), fmt="o-", label=channel)
            axes.set(xlabel=name, ylabel="cross section of each bin (Å²)")
        if self.cross_sections:
            panels[0].legend(frameon=False)
        return finish(figure, path, self.missed_target)

    @property
    def doubts(self) -> list[str]:
        """A sentence on each kind of trajectory that makes the cross sections doubtful."""
        is_at_edge = self.reacted & (self.impact_parameters > 0.97 * self.b_max)
        kinds = {
            "left the surface's data, where its guard acts": self.left_data,
            f"drifted in energy by over {1e3 * DRIFT:g} meV": self.drifts > DRIFT,
            "were still a complex when they were stopped": self.channels == COMPLEX,
            "reacted at the largest impact parameter: raise b_max": is_at_edge,
        }
        return [
            f"{mask.sum():,} of {len(self):,} trajectories {what}."
            for what, mask in kinds.items()
            if mask.any()
        ]

    def _areas(self, counts: ArrayLike) -> Array:
        """Return cross sections and their errors. A count of none is as uncertain as one of one."""
        shares = np.divide(counts, len(self))
        variances = np.maximum(shares * (1 - shares), 1 / len(self)) / len(self)
        return np.pi * self.b_max**2 * np.array([shares, np.sqrt(variances)])

    def _own_rows(self) -> list[Row]:
        return self._table().records()

    def _table(self) -> Table:
        areas = self.cross_sections
        if len(areas) != 1:
            areas["all reactions"] = self.cross_section, self.error
        rows = []
        for name, (area, error) in areas.items():
            count = round(area / (np.pi * self.b_max**2) * len(self))
            rows.append([name, Cell.of(count, ","), Cell.of(area, "#.3g", error)])
            if self.rate_factor:
                rows[-1].append(Cell.of(self.rate_factor * area, ".2e", self.rate_factor * error))
        header = ["channel", "trajectories", "cross section (Å²)", "k (cm³/s)"][: len(rows[0])]
        drawn = f"{len(self):,} trajectories, b ≤ {self.b_max:.2f} Å"
        return Table(header, rows, f"{self.reactants} at {self.conditions}: {drawn}")

    def _parts(self) -> Parts:
        return [self._table(), "± is the statistical error alone.", *self.doubts]
