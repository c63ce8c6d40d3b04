"""``tunnelling``: the splitting of the ground state among a surface's equivalent wells.

The instanton always runs, and gives the path and the pattern of levels. Where it runs too high,
over the low barrier of a small molecule, VCI in the normal coordinates of the saddle gives the
splitting, its marks and its error bar instead. A mark is a key of ``CAUSES``, under which a method
gives the shift that it causes.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from ase import Atoms

from deltapes.analysis.anharmonic.coordinates import Coordinates
from deltapes.analysis.anharmonic.cuts import all_cuts
from deltapes.analysis.anharmonic.motions import torsions
from deltapes.analysis.anharmonic.oscillators import Basis
from deltapes.analysis.anharmonic.vci import require_room_for_vci, vci
from deltapes.analysis.common import FIT_ERROR, PotentialLike, Prediction, for_search, marked
from deltapes.analysis.stationary import saddle_along, well_of
from deltapes.analysis.tunnel.wells import Wells
from deltapes.arrays import Array
from deltapes.core.potential import Potential
from deltapes.errors import DataError, warn
from deltapes.molecule.bonds import BONDED, pieces, stretches
from deltapes.molecule.masses import Masses, isotopic_formula
from deltapes.molecule.reaction import parted
from deltapes.plots import Figure, finish, new_figure
from deltapes.report import Cell, Parts, Table, number
from deltapes.units import WAVENUMBER

#: The budgets of the two variational bases, whose difference estimates the error of the larger.
BUDGETS = 21, 27
#: Molecules that are bound by less than this (eV) hardly hold a level together.
WEAKEST_BINDING = 0.03
#: What each mark means.
CAUSES = {
    "guard": "the motion reaches where the data end and the guard acts. Label frames there",
    "hole": "the motion reaches a hole of the bare fit. Label frames there",
    "basis": "the variational basis has not converged",
    "beads": "the instanton has not converged in its number of beads",
    "low barrier": "the action is below 10, where the instanton runs high",
}


@dataclass(frozen=True, repr=False, eq=False)
class Tunnelling(Prediction):
    """How the ground state is split among equivalent wells. Energies are in eV.

    Attributes
    ----------
    splitting, error : the gap above the lowest level, and one standard deviation of the fit or None
    method : "instanton" or "variational"
    marks : each cause that makes the splitting doubtful, with how far it moves it
    instanton, action : the instanton's splitting by either method, and its action in units of ħ
    levels : (wells,), the ground state's levels above the lowest of them
    barrier, barrier_error, saddle : the saddle's energy above the wells, and its geometry
    wells : the minima that equivalent paths join, the given one first
    path, heights : about a hundred geometries of the instanton, which cuts the saddle's corner, and
        their energies above the wells
    """

    splitting: float
    error: float | None
    method: str
    marks: dict[str, float]
    instanton: float
    action: float
    levels: Array
    barrier: float
    barrier_error: float | None
    saddle: Atoms
    wells: list[Atoms]
    path: list[Atoms]
    heights: Array

    def plot(self, path: str | Path | None = None) -> Figure:
        """Draw the energy along the instanton, and save the figure if given a path."""
        steps = np.diff([atoms.positions for atoms in self.path], axis=0)
        lengths = np.append(0, np.sqrt(np.square(steps).sum(axis=2) @ self.saddle.get_masses()))
        figure, axes = new_figure()
        axes.plot(lengths.cumsum(), self.heights / WAVENUMBER, label="instanton")
        axes.axhline(self.barrier / WAVENUMBER, color="0.5", linestyle="--", label="saddle")
        axes.set(xlabel="length along the path (Å √u)", ylabel="energy (cm⁻¹)")
        axes.legend(frameon=False)
        return finish(figure, path, self.missed_target)

    def _parts(self) -> Parts:
        rows = [
            ("barrier", _in_wavenumbers(self.barrier, self.barrier_error), "cm⁻¹"),
            ("splitting", _in_wavenumbers(self.splitting, self.error), "cm⁻¹"),
            ("action", self.action, "ħ"),
        ]
        formula = isotopic_formula(self.saddle)
        title = f"{formula} has {len(self.wells)} equivalent wells; the method is {self.method}"
        lines: Parts = [
            Table(["quantity", "value", "unit"], rows, title, left=["unit"], prints_header=False),
            f"The instanton runs high, by roughly 1 / action: here about {1 / self.action:.0%}."
            if self.method == "instanton"
            else f"The instanton, which runs high, gives {_in_wavenumbers(self.instanton)} cm⁻¹.",
        ]
        if self.error is not None:
            lines.append(FIT_ERROR)
        for cause, size in self.marks.items():
            lines.append(f"{cause} ({_in_wavenumbers(size)} cm⁻¹): {CAUSES[cause]}.")
        return lines


@marked
def tunnelling(
    model: PotentialLike, atoms: Atoms | None = None, masses: Masses = None, method: str = "auto"
) -> Tunnelling:
    """Return the barrier, the path and the ground state's splitting between equivalent wells.

    The wells are the images of a minimum under the model's own permutations and under inversion.

    >>> inversion = dp.analysis.tunnelling(dft, masses={"H": "D"}, method="instanton")
    >>> len(inversion.wells)
    2

    Parameters
    ----------
    model : a potential or an ASE calculator
    atoms : the first well is the minimum downhill of these, or of the model's own geometry
    masses : isotopes, as in ``{"H": "D"}``. The default is each element's most abundant one
    method : "instanton" or "variational". "auto" takes the second for up to four atoms that invert
        over a low barrier, if its basis leaves a smaller error than the instanton has
    """
    if method not in ("auto", "instanton", "variational"):
        raise DataError(f"method must be 'auto', 'instanton' or 'variational', not {method!r}")
    potential, minimum = well_of(model, atoms, masses, "tunnelling")
    _require_bound(potential, minimum, WEAKEST_BINDING)
    wells = Wells(potential, minimum)
    term = wells.first.term
    rough = wells.easiest()
    _require_bound(potential, minimum, rough.heights.max())
    chain, coupling, doubt = rough.limit()
    images, paths = wells.network(chain)
    saddle = saddle_along(potential, minimum, chain.beads, chain.heights)
    barrier = potential.energy(saddle) - wells.first.energy
    # As in Hückel theory, the levels are the eigenvalues of −θ times the numbers of paths.
    pattern = np.linalg.eigvalsh(-paths) + paths[0].sum()
    gap = pattern[pattern > 1e-6][0]
    splitting = instanton = float(coupling * gap)
    shifts = {"guard": instanton * chain.guard_action(), "beads": instanton * doubt}
    if chain.action < 10:
        shifts["low barrier"] = instanton / chain.action

    # VCI takes seconds for up to four atoms. Past an action of 8, its error exceeds the splitting.
    is_suited = len(saddle) <= 4 and chain.action <= 8 and not term.noisy
    if method == "variational" or (method == "auto" and is_suited):
        coordinates = Coordinates(potential, saddle)
        if paths.sum() == 2 and not torsions(coordinates).any():
            exact, exact_shifts, draws = _variational(coordinates, barrier)
            if method == "variational" or exact_shifts["basis"] < exact / chain.action:
                method = "variational"
                splitting = exact
                shifts = exact_shifts
        elif method == "variational":
            raise DataError(
                "a variational splitting needs two wells, joined by one path that is no torsion: "
                "take method='instanton'"
            )
    marks = {cause: float(size) for cause, size in shifts.items() if size > 0.02 * splitting}
    if doubts := [cause for cause in marks if cause != "low barrier"]:
        warn(f"the splitting is doubtful ({', '.join(doubts)}). The result says why.")

    def as_atoms(geometries: Array) -> list[Atoms]:
        masses = minimum.get_masses()
        return [Atoms(minimum.numbers, x, masses=masses, info=minimum.info) for x in geometries]

    in_well, at_saddle = term.draws(minimum.numbers, np.array([images[0], saddle.positions]))
    if in_well.size and method != "variational":
        draws = splitting * chain.action_shift()(partial(term.draws, minimum.numbers))
    shown = np.unique(np.searchsorted(chain.lengths, np.linspace(0, chain.lengths[-1], 100)))
    return Tunnelling(
        splitting=splitting,
        error=float(np.linalg.norm(draws)) if in_well.size else None,
        method="instanton" if method == "auto" else method,
        marks=marks,
        instanton=instanton,
        action=chain.action,
        levels=splitting * (pattern / gap).round(9),
        barrier=barrier,
        barrier_error=float(np.linalg.norm(at_saddle - in_well)) if in_well.size else None,
        saddle=saddle,
        wells=as_atoms(images),
        path=as_atoms(chain.beads[shown]),
        heights=chain.heights[shown],
    )


def _require_bound(potential: Potential, minimum: Atoms, energy: float) -> None:
    """Raise if the minimum is several molecules, which part with less than some energy (eV)."""
    parts = pieces(stretches(minimum.numbers, minimum.positions) < BONDED)
    if not parts.any() or len(potential.domain.monomers(minimum)) > 1:
        return
    geometries = np.array([parted(minimum.positions, parts), minimum.positions])
    apart, together = for_search(potential, minimum).term.energies(minimum.numbers, geometries)
    # A surface that never saw its molecules part may fall anywhere out there.
    if -WEAKEST_BINDING < apart - together < energy:
        names = " + ".join(isotopic_formula(minimum[parts == part]) for part in np.unique(parts))
        raise DataError(
            f"{names} part more easily than they cross a barrier, so that crossing is a reaction, "
            "and splits no level: for its rate, use rates()"
        )


def _variational(saddle: Coordinates, barrier: float) -> tuple[float, dict[str, float], Array]:
    """Return the gap of VCI's two lowest levels, and how far each cause and each draw moves it, eV.

    A quantum costs 1 in the mode that leads over the barrier, 2 in the modes that it drags along,
    and 3 in the others.
    """
    axes = np.eye(len(saddle.modes))
    ahead, behind = (saddle.energies(2 * axes[0] + sign * axes)[0] for sign in (1, -1))
    costs = np.where(abs(ahead - behind) > 10, 2, 3)
    costs[0] = 1
    coupling = min(4, len(costs))
    require_room_for_vci(costs, BUDGETS[-1], coupling, 2, "take method='instanton'")
    bases = [Basis(costs, budget) for budget in BUDGETS]
    solve = partial(vci, saddle, coupling=coupling, count=2, floor=-barrier / WAVENUMBER)
    smaller = solve(bases[0], doubts=False)
    larger = solve(bases[1], guess=smaller.vectors)
    moved = larger.shifts | {"basis": larger.energies - smaller.energies}
    shifts = {k: float(np.ptp(moved[k]) * WAVENUMBER) for k in ("guard", "hole", "basis")}
    # A random error δV moves each level by ⟨δV⟩. Cuts through three modes give the change of
    # hydronium's gap within 30%. Two miss even its sign, and four take over ten times as long.
    shares = []
    for cut in all_cuts(bases[0], min(3, coupling)):
        draws = saddle.term.draws(saddle.numbers, saddle.geometries(cut.points()))
        shares.append(cut.expectations(draws, smaller.vectors))
    lower, upper = np.sum(shares, axis=0)
    return float(larger.wavenumbers[1] * WAVENUMBER), shifts, upper - lower


def _in_wavenumbers(energy: float, error: float | None = None) -> Cell:
    text = number(energy / WAVENUMBER)
    if error is None:
        return Cell(energy / WAVENUMBER, text)
    return Cell(energy / WAVENUMBER, f"{text} ± {error / WAVENUMBER:.2g}", error / WAVENUMBER)
