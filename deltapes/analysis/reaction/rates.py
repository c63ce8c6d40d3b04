"""Thermal rate constants of a reaction with a barrier."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from ase import Atoms, units
from scipy.special import logsumexp, softmax

from deltapes.analysis.common import FIT_ERROR, PotentialLike, Prediction, marked
from deltapes.analysis.reaction.channels import isotopic_channels, reaction_of
from deltapes.analysis.reaction.route import Route
from deltapes.analysis.reaction.statistics import electronic_factor, statistical_factor
from deltapes.analysis.reaction.theory import DEEP, Channel
from deltapes.arrays import Array, Mask
from deltapes.errors import DataError
from deltapes.plots import Figure, finish, new_figure
from deltapes.progress import progress
from deltapes.report import Cell, Parts, Row, Table
from deltapes.settings import require
from deltapes.terms.calculator import as_potential
from deltapes.units import KCAL_PER_MOL

TEMPERATURES = 200, 250, 300, 400, 600, 1000
MOST_TEMPERATURES = 1000
#: The theories that a result holds, by the names of their columns.
THEORIES = {
    "TST": "conventional",
    "CVT": "variational",
    "CVT/SCT": "tunnelling",
    "instanton": "instanton",
}


@dataclass(frozen=True, repr=False, eq=False)
class Rates(Prediction):
    """Rate constants, in cm³/s for two reactants and in 1/s for one. Energies are in eV.

    Attributes
    ----------
    temperatures : K
    constants, errors : the best rate at each, and one standard deviation of the fit or None
    theories : the rates of "TST", "CVT", "CVT/SCT" and "instanton". The last is NaN without one
    rough : by temperature, whether the instanton is needed and there is none
    barrier, reaction_energy : the saddle and the products above the reactants, classically
    barrier_error, reaction_energy_error : one standard deviation of the fit, or None
    adiabatic_barrier, reaction_enthalpy : the same two with harmonic zero-point energies, at 0 K
    frequencies, crossover : the saddle's, in cm⁻¹ with the imaginary one negative, and in K
    statistical_factor, electronic_factors : the number of equivalent saddles, and by temperature
        the ratio of the electronic partition functions. All rates include both
    path, lengths, heights : the geometries of the steepest descent, their distances from the saddle
        in Å √u, and their energies above the reactants
    """

    equation: str
    unit: str
    temperatures: Array
    constants: Array
    errors: Array | None
    theories: dict[str, Array]
    rough: Mask
    barrier: float
    barrier_error: float | None
    reaction_energy: float
    reaction_energy_error: float | None
    adiabatic_barrier: float
    reaction_enthalpy: float
    saddle: Atoms
    frequencies: Array
    crossover: float
    statistical_factor: float
    electronic_factors: Array
    path: list[Atoms]
    lengths: Array
    heights: Array

    def plot(self, path: str | Path | None = None) -> Figure:
        """Draw the Arrhenius plot and the energy along the path. A ``path`` saves them."""
        figure, (arrhenius, profile) = new_figure(2)
        order = np.argsort(self.temperatures)
        inverse = 1000 / self.temperatures[order]
        for name, constants in self.theories.items():
            arrhenius.plot(inverse, constants[order], linewidth=1, label=name)
        errors = None if self.errors is None else self.errors[order]
        arrhenius.errorbar(inverse, self.constants[order], errors, fmt="ko", label="best")
        arrhenius.set(xlabel="1000 K / T", ylabel=f"rate constant ({self.unit})", yscale="log")
        arrhenius.set_title(self.equation, parse_math=False)
        arrhenius.legend(frameon=False)
        profile.plot(self.lengths, self.heights / KCAL_PER_MOL)
        profile.set(xlabel="length along the path (Å √u)", ylabel="energy (kcal/mol)")
        return finish(figure, path, self.missed_target)

    def _own_rows(self) -> list[Row]:
        return self._table().records()

    def _table(self) -> Table:
        rows = []
        for place, constant in enumerate(self.constants):
            best = Cell.of(constant, ".2e")
            if self.errors is not None:
                error = self.errors[place]
                best = Cell(constant, f"{best} ± {error / constant:4.1%}", error)
            others = [constants[place] for constants in self.theories.values()]
            cells = [Cell.of(None if np.isnan(k) else k, ".2e") for k in others]
            rows.append([Cell.of(self.temperatures[place], "g"), best, *cells])
        return Table(["T (K)", f"k ({self.unit})", *self.theories], rows)

    def _parts(self) -> Parts:
        rows = [
            ("barrier", _in_kcal(self.barrier, self.barrier_error), "kcal/mol"),
            ("  with zero-point energies", _in_kcal(self.adiabatic_barrier), "kcal/mol"),
            (
                "reaction energy",
                _in_kcal(self.reaction_energy, self.reaction_energy_error),
                "kcal/mol",
            ),
            ("  with zero-point energies", _in_kcal(self.reaction_enthalpy), "kcal/mol"),
            ("imaginary frequency", Cell.of(-self.frequencies[0], ",.0f"), "cm⁻¹"),
            ("crossover temperature", Cell.of(self.crossover, ",.0f"), "K"),
            ("statistical factor", Cell.of(self.statistical_factor, "g"), ""),
        ]
        header = ["quantity", "value", "unit"]
        lines: Parts = [
            Table(header, rows, self.equation, left=["unit"], prints_header=False),
            self._table(),
            f"k is the instanton's below {DEEP * self.crossover:,.0f} K and CVT/SCT's above "
            f"{self.crossover:,.0f} K, and passes from one to the other between.",
        ]
        if self.rough.any():
            lines.append(
                f"From {self.temperatures[self.rough].max():g} K down no instanton was found above "
                "the reactants. There k is CVT/SCT's, which is rough for such deep tunnelling."
            )
        if self.errors is not None:
            lines.append(f"{FIT_ERROR} The theories themselves err by some 30%.")
        return lines


@marked
def rates(
    model: PotentialLike,
    reaction: str | None = None,
    temperatures: float | Sequence[float] | Array = TEMPERATURES,
    *,
    degeneracy: float | None = None,
) -> Rates:
    """Return a reaction's barrier, its path and its thermal rate constants.

    The rates are those of variational transition-state theory with small-curvature tunnelling, and
    of the instanton below its crossover temperature. A reaction without a barrier is refused.

    >>> exchange = dp.analysis.rates(dp.pretrained("h3-focal"), "D + H2", [300, 1000])
    >>> exchange.unit
    'cm³/s'

    Parameters
    ----------
    model : a potential or an ASE calculator
    reaction : an equation, "OH + HD -> HOD + H", or its reactants alone, whose isotopic products
        are then summed. The default is the reaction that the model was learned for
    temperatures : K
    degeneracy : the saddle's electronic partition function over the reactants'. The default follows
        from their multiplicities and fine structure
    """
    kelvin = checked_temperatures(temperatures)
    if degeneracy is not None:
        require("degeneracy", degeneracy, 0, above=True)
    kT = units.kB * kelvin
    potential = as_potential(model)
    meant, names_products = reaction_of(potential, reaction)
    route = Route(potential, meant)
    meant = route.reaction
    placings, shares = isotopic_channels(meant, names_products)
    channels = [Channel(route, masses, kT) for masses in progress(placings, "channels")]
    electronic = electronic_factor(meant.reactants, meant.state, kT)
    if degeneracy is not None:
        electronic[:] = degeneracy
    statistical = statistical_factor(meant.reactants, route.saddle)

    def summed(theory: str) -> Array:
        logs = [getattr(channel, theory) for channel in channels]
        return statistical * electronic * np.exp(logsumexp(logs, axis=0, b=shares[:, None]))

    constants = summed("best")
    weights = softmax([channel.best for channel in channels] + np.log(shares)[:, None], axis=0)
    main = channels[np.argmax(weights.sum(axis=1))]
    path = main.path
    stationary = np.array([meant.reactants.positions, route.saddle, meant.products.positions])
    # The model itself warns if what decides the rates lies beyond its data.
    potential.energy([meant.atoms(x) for x in (*stationary, *main.decisive)])

    draws = partial(route.surface.term.draws, meant.numbers)
    at_start, at_saddle, at_end = draws(stationary)
    errors = None
    if at_start.size:
        moves = [[channel.shift(i)(draws)[0] for i in range(len(kT))] for channel in channels]
        errors = constants * np.linalg.norm(np.einsum("ct,ctd->td", weights, moves), axis=1) / kT
    barrier = float(path.saddle.energy - route.ends[0])

    def as_atoms(x: Array) -> Atoms:
        return Atoms(meant.numbers, x, masses=path.saddle.masses, info=meant.state.info)

    is_sum = len(channels) > 1 and not names_products
    return Rates(
        equation=f"{meant.reactants}, all channels" if is_sum else str(meant),
        unit="1/s" if len(meant.reactants.names) == 1 else "cm³/s",
        temperatures=kelvin,
        constants=constants,
        errors=errors,
        theories={name: summed(theory) for name, theory in THEORIES.items()},
        rough=np.any([channel.rough for channel in channels], axis=0),
        barrier=barrier,
        barrier_error=float(np.linalg.norm(at_saddle - at_start)) if at_start.size else None,
        reaction_energy=float(route.ends[1] - route.ends[0]),
        reaction_energy_error=float(np.linalg.norm(at_end - at_start)) if at_start.size else None,
        adiabatic_barrier=float(barrier + path.saddle.quanta[1:].sum() / 2 - main.levels[0]),
        reaction_enthalpy=float(main.levels[1] - main.levels[0]),
        saddle=as_atoms(path.saddle.positions),
        frequencies=path.saddle.frequencies,
        crossover=float(main.crossover / units.kB),
        statistical_factor=float(statistical * shares.sum()),
        electronic_factors=electronic,
        path=list(map(as_atoms, path.positions)),
        lengths=path.lengths,
        heights=path.energies - route.ends[0],
    )


def checked_temperatures(temperatures: float | Sequence[float] | Array) -> Array:
    """Return one or several temperatures as an array, K."""
    values = np.ravel(np.asarray(temperatures, dtype=object))
    if not 1 <= len(values) <= MOST_TEMPERATURES:
        raise DataError(f"give 1 to {MOST_TEMPERATURES:,} temperatures, not {len(values):,}")
    for value in values:
        require("a temperature", value, 20, 20_000)
    return values.astype(float)


def _in_kcal(energy: float, error: float | None = None) -> Cell:
    # Adding 0 drops the sign of what is 0 by symmetry.
    return Cell.fixed(
        round(energy / KCAL_PER_MOL, 4) + 0.0, 2, None if error is None else error / KCAL_PER_MOL
    )
