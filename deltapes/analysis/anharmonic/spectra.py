"""``spectrum``: the choice of a method, the marks of doubtful levels, and the report.

VPT2 always runs. Where VCI is the method, VPT2 says how many levels it must find, and checks it.

A mark of doubt has its text in ``CAUSES``, and a row in docs/spectra.md. If a method can estimate
how far the cause moves each level, it returns that among its ``Eigenstates.shifts``. Otherwise
``_marks`` says which levels it affects. A column of the table is an entry of ``Spectrum._row``.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from ase import Atoms

from deltapes.analysis.anharmonic.bands import Assignment, Band, Marks, bands_of, merged
from deltapes.analysis.anharmonic.coordinates import Coordinates
from deltapes.analysis.anharmonic.motions import Motions, descriptions
from deltapes.analysis.anharmonic.oscillators import Basis, Eigenstates, basis_size
from deltapes.analysis.anharmonic.vci import require_room_for_vci, vci
from deltapes.analysis.anharmonic.vpt2 import vpt2
from deltapes.analysis.common import PotentialLike, Prediction, marked
from deltapes.analysis.stationary import well_of
from deltapes.arrays import Array, Mask
from deltapes.core.dipole import NO_DIPOLES
from deltapes.errors import DataError, warn
from deltapes.molecule.masses import Masses, isotopic_formula
from deltapes.plots import Figure, finish, new_figure
from deltapes.report import number, table
from deltapes.settings import require
from deltapes.units import WAVENUMBER

#: What each mark means, and what to do about it.
CAUSES = {
    "guard": "the level reaches where the data end and the guard acts. Label hotter frames",
    "hole": "the level reaches a hole of the bare fit, or a deeper well. See find_holes()",
    "basis": "the basis has not converged. Raise quanta=",
    "torsion": "normal modes describe a torsion badly, and ignore its other wells",
    "second well": "the mode leads over a low barrier, so its levels are split. See tunnelling()",
    "resonance": "the level is in resonance with states of more quanta, which VPT2 leaves out",
    "anharmonicity": "the mode is too anharmonic for perturbation theory",
    "methods": "VPT2 and VCI disagree, so one of them has failed",
}
#: Up to the modes of four atoms, VCI takes seconds. It is then the default, to two quanta.
FEW_MODES = 7
#: The advice where VCI does not fit in the memory.
SMALLER = "lower quanta=, coupling= or up_to=, or take method='vpt2'"


@dataclass(frozen=True, repr=False, eq=False)
class Spectrum(Prediction):
    """The vibrational spectrum of a molecule in its ground state, without rotation.

    The first six arrays have an entry for each mode, degenerate partners included, in the order of
    the ascending fundamentals.

    Attributes
    ----------
    fundamentals, errors : cm⁻¹. An error is one standard deviation of the fit; None without one
    intensities : km/mol; None if the model has no dipoles
    harmonic : the harmonic frequencies, cm⁻¹
    labels, marks : such as "ν3", and the causes that make each doubtful, as in ``Band``
    bands : the fundamentals, overtones and combinations, ascending, with degenerate ones as one
    zero_point_energy, zero_point_error, zero_point_marks : eV above the minimum
    rotational_constants, equilibrium_constants : A, B and C of the ground state and of the minimum,
        cm⁻¹. A linear molecule's A is 0
    motions : for each fundamental's label, a few words such as "O–H stretch"
    method, atoms : how the levels were found; and the minimum, with the masses that were used
    level_error : by how much the model's level of theory typically misses a measured fundamental,
        cm⁻¹; None unless that is known
    """

    fundamentals: Array
    errors: Array | None
    intensities: Array | None
    harmonic: Array
    labels: list[str]
    marks: list[Marks]
    bands: list[Band]
    zero_point_energy: float
    zero_point_error: float | None
    zero_point_marks: Marks
    rotational_constants: Array
    equilibrium_constants: Array
    motions: dict[str, str]
    method: str
    atoms: Atoms
    level_error: float | None = None

    def plot(self, path: str | Path | None = None, width: float = 15.0) -> Figure:
        """Draw sticks, red if they are marked, under Lorentzians of this full width (cm⁻¹)."""
        require("width", width, 0, above=True)
        figure, axes = new_figure()
        figure.set_size_inches(7.5, 3.8)
        places = np.array([band.wavenumber for band in self.bands])
        if self.intensities is None:
            heights = np.array([1 if band.label in self.labels else 0.5 for band in self.bands])
            axes.set_ylabel("no dipoles, so no intensities")
        else:
            heights = np.array([band.intensity for band in self.bands])
            axes.set_ylabel("intensity (km/mol)")
            grid = np.union1d(np.linspace(0, 1.05 * places.max(), 3000), places)
            lorentzians = 1 / (1 + (2 * (grid - places[:, None]) / width) ** 2)
            axes.plot(grid, heights @ lorentzians, color="0.4", linewidth=0.7)
        axes.vlines(places, 0, heights, ["C3" if band.marks else "C0" for band in self.bands])
        style = {"textcoords": "offset points", "ha": "center", "fontsize": 7}
        for band, height in zip(self.bands, heights, strict=True):
            if band.label in self.labels or (band.intensity or 0) > 0.1 * heights.max():
                axes.annotate(band.label, (band.wavenumber, height), (0, 3), **style)
        axes.set(xlabel="wavenumber (cm⁻¹)", xlim=(1.05 * places.max(), 0), ylim=(0, None))
        return finish(figure, path, self.missed_target)

    def _text(self) -> str:
        # The table shows every fundamental, and the twelve strongest or lowest of the other bands.
        others = [band for band in self.bands if band.label not in self.labels]
        others.sort(key=lambda band: -(band.intensity or 0))
        hidden = {band.label for band in others[12:]}
        shown = [band for band in self.bands if band.label not in hidden]
        rows = [self._row(band) for band in shown]
        lines = [
            f"{isotopic_formula(self.atoms)} by {self.method}",
            table(list(rows[0]), [list(row.values()) for row in rows], left=("character", "marks")),
        ]
        if hidden:
            lines.append(f"{len(hidden):,} more bands are not shown: see Spectrum.bands")
        error = self.zero_point_error and self.zero_point_error / WAVENUMBER
        energy = _with_error(self.zero_point_energy / WAVENUMBER, error)
        lines.append(f"zero-point energy {energy} cm⁻¹ {_listed(self.zero_point_marks)}".rstrip())
        constants = ", ".join(f"{value:.5g}" for value in self.rotational_constants if value)
        lines.append(f"rotational constants of the ground state {constants} cm⁻¹")
        if self.errors is not None:
            lines.append("± is one standard deviation of the fit alone.")
        if self.level_error is not None:
            lines.append("The level's ± is its mean error for the fundamentals of small molecules.")
        if self.intensities is None:
            lines.append(f"There are no intensities: {NO_DIPOLES}.")
        marked = set(self.zero_point_marks).union(*(band.marks for band in shown))
        lines += [f"{cause}: {text}." for cause, text in CAUSES.items() if cause in marked]
        return "\n".join(lines)

    def _row(self, band: Band) -> dict[str, str]:
        """Return a band's cells by their headings."""
        harmonic = dict(zip(self.labels, self.harmonic, strict=True))
        character = [self.motions.get(band.label)]
        if len(band.shares) > 1:
            character.append(", ".join(f"{s:.0%} {label}" for label, s in band.shares.items()))
        level = {}
        if self.level_error is not None:
            level["level"] = f"± {self.level_error:.0f}" * (band.label in harmonic)
        return {
            "band": f"{band.label} (×{band.degeneracy})" if band.degeneracy > 1 else band.label,
            "cm⁻¹": _with_error(band.wavenumber, band.error),
            **level,
            "km/mol": _with_error(band.intensity, band.intensity_error, 2),
            "harmonic": f"{harmonic[band.label]:.1f}" if band.label in harmonic else "",
            "character": "; ".join(filter(None, character)),
            "marks": _listed(band.marks),
        }


def _with_error(value: float | None, error: float | None, digits: int = 1) -> str:
    text = "–" if value is None else f"{value:.{digits}f}"
    return text if error is None else f"{text} ± {max(error, 10**-digits):.{digits}f}"


def _listed(marks: Marks) -> str:
    return ", ".join(k if size is None else f"{k} ({number(size)})" for k, size in marks.items())


@marked
def spectrum(
    model: PotentialLike,
    atoms: Atoms | None = None,
    masses: Masses = None,
    method: str = "auto",
    *,
    up_to: float | None = None,
    quanta: int | None = None,
    coupling: int = 4,
    resonances: bool = True,
) -> Spectrum:
    """Return the fundamentals, overtones and combinations, with their intensities.

    >>> ir = dp.analysis.spectrum(dft, masses={"H": "D"}, method="vpt2")
    >>> len(ir.fundamentals)
    6

    Parameters
    ----------
    model : a potential or an ASE calculator
    atoms : the spectrum is that of the minimum downhill of these, or of the model's own geometry
    masses : isotopes, as in ``{"H": "D"}``. The default is each element's most abundant one
    method : "vpt2" or "vci". "auto" takes VCI for a fitted surface of up to four atoms that has
        no torsion and no second well
    up_to : the highest band, cm⁻¹. By default all of two quanta, but for VCI on five atoms or more
        only those up to the highest fundamental
    quanta : the most quanta of a VCI state: by default 12 for three atoms, 8 for up to five, or 6
    coupling : the most modes that VCI's potential couples at once
    resonances : False for VPT2 without any treatment of resonances
    """
    method = str(method).lower()
    if method not in ("auto", "vpt2", "vci"):
        raise DataError(f"method must be 'auto', 'vpt2' or 'vci', not {method!r}")
    require("up_to", 1 if up_to is None else up_to, 0, above=True)
    require("quanta", 2 if quanta is None else quanta, 2, 60, whole=True)
    require("coupling", coupling, 1, whole=True)
    potential, atoms = well_of(model, atoms, masses, "a spectrum")
    coordinates = Coordinates(potential, atoms)
    omega = coordinates.frequencies
    if omega[0] < 5:
        raise DataError(
            f"the lowest mode has {omega[0]:.1f} cm⁻¹, so a part of the molecule moves freely: "
            "it has no spectrum in normal modes"
        )
    motions = Motions(coordinates)
    is_vci = _takes_vci(method, coordinates, motions)
    costs = np.ones(len(omega), np.int64)
    quanta = quanta or {2: 12, 3: 12, 4: 8, 5: 8}.get(len(atoms), 6)
    coupling = min(coupling, len(omega))
    if is_vci:  # What is far too large is refused before VPT2 takes its time.
        require_room_for_vci(costs, quanta, coupling, len(omega), SMALLER)

    has_dipoles = bool(coordinates.dipoles)
    levels = vpt2(coordinates, motions.is_torsion, has_dipoles and not is_vci, resonances)
    assignment = Assignment(levels, coordinates.species)
    shown = assignment.quanta.sum(axis=1) <= 2
    perturbed = None
    if is_vci:
        perturbed = [levels.wavenumbers[holders] for holders in assignment.holders]
        highest, count = _reach(omega, perturbed, up_to)
        count = min(count, basis_size(costs.tolist(), quanta))
        require_room_for_vci(costs, quanta, coupling, count, SMALLER)
        levels = vci(coordinates, Basis(costs, quanta), coupling, count, has_dipoles)
        assignment = Assignment(levels, coordinates.species)
        shown = levels.wavenumbers <= 1.01 * highest
    shown &= levels.wavenumbers <= (up_to or np.inf)
    shown[assignment.fundamentals] = True
    shown[0] = False

    marks = _marks(coordinates, motions, levels, assignment, perturbed)
    bands = bands_of(coordinates, levels, assignment, marks)
    order = np.argsort(levels.energies[assignment.fundamentals], kind="stable")
    fundamentals = [bands[level] for level in assignment.fundamentals[order]]
    _warn_of(fundamentals)
    labels = [band.label for band in fundamentals]
    errors = [band.error for band in fundamentals]
    intensities = [band.intensity for band in fundamentals]
    constants, alphas = coordinates.vibration_rotation()
    words = descriptions(coordinates, motions.is_torsion)
    level_error = potential.validation_ and potential.validation_.level_error
    return Spectrum(
        fundamentals=np.array([band.wavenumber for band in fundamentals]),
        errors=None if None in errors else np.array(errors),
        intensities=None if None in intensities else np.array(intensities),
        harmonic=omega[order],
        labels=labels,
        marks=[band.marks for band in fundamentals],
        bands=merged([bands[level] for level in np.flatnonzero(shown)], labels),
        zero_point_energy=float(levels.energies[0] * WAVENUMBER),
        zero_point_error=bands[0].error and bands[0].error * WAVENUMBER,
        zero_point_marks=bands[0].marks,
        rotational_constants=constants - alphas.sum(axis=0) / 2,
        equilibrium_constants=constants,
        motions={label: words[mode] for label, mode in zip(labels, order, strict=True)},
        method=f"VCI with up to {quanta} quanta and {coupling}-mode coupling" if is_vci else "VPT2",
        atoms=atoms,
        level_error=level_error / WAVENUMBER if level_error else None,
    )


def suits_vci(coordinates: Coordinates, motions: Motions) -> bool:
    """Return whether VCI is the default method."""
    is_rigid = not (motions.is_torsion | motions.crosses).any()
    return is_rigid and len(coordinates.modes) <= FEW_MODES and not coordinates.term.noisy


def _takes_vci(method: str, coordinates: Coordinates, motions: Motions) -> bool:
    """Return whether VCI is the method. Raise if it was asked for, and would be wrong."""
    if method == "auto":
        return suits_vci(coordinates, motions)
    if method == "vci" and motions.is_torsion.any():
        raise DataError(
            f"the mode at {coordinates.frequencies[motions.is_torsion][0]:.0f} cm⁻¹ is a torsion, "
            "which straight normal modes cannot follow, so VCI would be wrong: take method='vpt2'"
        )
    return method == "vci"


def _reach(harmonic: Array, perturbed: list[Array], up_to: float | None) -> tuple[float, int]:
    """Return the highest wavenumber that VCI is to find, and how many levels that takes."""
    estimates = np.clip([levels.max() for levels in perturbed], 0.8 * harmonic, 1.2 * harmonic)
    default = 2 * estimates.max() if len(harmonic) <= FEW_MODES else 0
    highest = max(up_to or default, estimates.max())
    # The sums of fundamentals are counted on a fine grid, up to a little above that.
    costs = np.maximum(estimates // (1.04 * highest / 2000), 1).astype(int)
    return highest, basis_size(costs.tolist(), 2000)


def _marks(
    coordinates: Coordinates,
    motions: Motions,
    levels: Eigenstates,
    assignment: Assignment,
    perturbed: list[Array] | None,
) -> list[Marks]:
    """Return each level's marks. The bounds in cm⁻¹ are those that docs/spectra.md states.

    For VCI's levels, ``perturbed`` has the wavenumbers among which VPT2 shares each fundamental.
    """
    marks: list[Marks] = [{} for _ in levels.energies]
    for cause, shifts in levels.shifts.items():
        # The ground state's shift is that of the zero-point energy, and the others' that of a band.
        sizes = abs(np.append(shifts[0], shifts[1:] - shifts[0]))
        for level in np.flatnonzero(sizes > 2):  # The best theory errs by so many cm⁻¹.
            marks[level][cause] = float(sizes[level])

    def excited_in(modes: Mask) -> Mask:
        return assignment.quanta[:, coordinates.species.partners[modes]].sum(axis=1) > 0

    # These causes move their levels by an unknown amount.
    unknown = {
        "torsion": excited_in(motions.is_torsion),
        "second well": excited_in(motions.crosses & ~motions.is_torsion),
        "hole": excited_in(motions.sinks),
    }
    if perturbed is None:
        # VPT2 sees only the minimum, so the guard is sought within the classical turning points.
        is_guarded = np.sqrt(2 * assignment.quanta + 1) > motions.guarded_from
        unknown = {"guard": is_guarded[:, ~motions.is_torsion].sum(axis=1) > 0} | unknown
        fundamentals = levels.wavenumbers[assignment.fundamentals]
        # VPT2 is strained where it moves a fundamental three times as far as it moves a stretch.
        is_strained = abs(fundamentals / coordinates.frequencies - 1) > 0.15
        unknown["anharmonicity"] = excited_in(is_strained & ~(motions.is_torsion | motions.crosses))
    else:
        for level, by_vpt2 in zip(assignment.fundamentals, perturbed, strict=True):
            gap = float(abs(by_vpt2 - levels.wavenumbers[level]).min())
            if gap > 25:
                marks[level]["methods"] = gap
    for cause, is_marked in unknown.items():
        for level in np.flatnonzero(is_marked):
            marks[level][cause] = None
    return marks


def _warn_of(fundamentals: list[Band]) -> None:
    """Warn of the fundamentals that may be over 5 cm⁻¹ off, with degenerate partners as one."""
    doubtful = dict.fromkeys(
        f"{band.label} ({', '.join(band.marks)})"
        for band in fundamentals
        if any(size is None or size > 5 for size in band.marks.values())
    )
    if doubtful:
        warn(f"these fundamentals are doubtful: {', '.join(doubtful)}. The spectrum says why.")
