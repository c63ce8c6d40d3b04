"""The ``.var`` and ``.int`` files of SPCAT (Pickett, J. Mol. Spectrosc. 148, 371, 1991)."""

from fractions import Fraction
from pathlib import Path
from unicodedata import normalize

import numpy as np
from ase import units

from deltapes.analysis.anharmonic.wells import Well
from deltapes.analysis.rotation.contours import rigid_partition_function
from deltapes.analysis.rotation.distortion import operators_of
from deltapes.arrays import Array
from deltapes.errors import DataError, warn
from deltapes.files import atomic_write
from deltapes.molecule.masses import isotopic_formula
from deltapes.molecule.state import multiplicity_of
from deltapes.units import MEGAHERTZ, WAVENUMBER

#: The catalogues' temperature (K), and the highest J and frequency (GHz) to predict.
TEMPERATURE, HIGHEST_J, HIGHEST_FREQUENCY = 300.0, 99, 2000.0
#: SPCAT takes a parameter with this error as exact.
EXACT = 1e-37
_SPELLED = str.maketrans({"Δ": "Del", "δ": "del", "Φ": "Phi", "φ": "phi"})


def spcat_paths(path: str | Path) -> tuple[Path, Path]:
    """Return the names of the two files. Raise unless the given one is of the first."""
    if Path(path).suffix.lower() != ".var":
        raise DataError(f"{path}: name SPCAT's file as .var")
    return Path(path), Path(path).with_suffix(".int")


def write_spcat(
    path: str | Path,
    well: Well,
    reduction: str,
    constants: dict[str, float],
    errors: dict[str, float] | None,
    dipole: Array,
) -> None:
    """Write a ground state's constants (cm⁻¹) and dipole (debye), or neither file."""
    top = well.group.top
    codes = (
        {"B": (100, 1)} if top == "linear" else {"A": (10000, 1), "B": (20000, 1), "C": (30000, 1)}
    )
    for name, (n, k, j, sign) in operators_of(top, reduction).items():
        codes[name] = 100 * (100 * (n + 3 if n else 0) + 10 * k + j), sign
    parameters = []
    for name, (code, sign) in codes.items():
        source = name if name in constants else "B"  # A symmetric top has B twice.
        value = sign * constants[source] * WAVENUMBER / MEGAHERTZ
        error = errors[source] * WAVENUMBER / MEGAHERTZ if errors else EXACT
        label = "-" * (sign < 0) + name.translate(_SPELLED)
        parameters.append(f"{code:12d} {value:23.15E} {error:15.8E} /{label}")

    axis, even, odd = _spin_weights(well)
    quanta = 1 if top == "asymmetric" else -1
    representation = -1 if top == "oblate" else 1
    highest_k = 0 if top == "linear" else HIGHEST_J
    title = f"{normalize('NFKC', isotopic_formula(well.atoms))}, predicted by deltapes"
    variables = [
        title,
        f"{len(parameters):4d} 1000 1 0 0.0 1.0E+06 1.0 1.0",
        f"{reduction.lower()} {quanta} {representation} 0 {highest_k} 0 {axis} {even} {odd} 0 1 0",
        *parameters,
    ]
    ground = np.array([constants.get(name, constants["B"]) for name in "ABC"])
    ground[0] *= top != "linear"
    kT = units.kB * TEMPERATURE / WAVENUMBER
    states = rigid_partition_function(ground, kT) * (even + odd) / 2
    tag = 1000 * round(well.coordinates.masses.sum()) + 999
    intensities = [
        title,
        f"0 {tag} {states:.4f} 0 {HIGHEST_J} -10.0 -10.0 {HIGHEST_FREQUENCY} {TEMPERATURE}",
        *(f"{code:3d} {abs(size):.5f}" for code, size in enumerate(dipole, 1) if abs(size) > 5e-6),
    ]
    first, second = spcat_paths(path)
    with atomic_write(first) as var, atomic_write(second) as int_:
        var.write_text("\n".join([*variables, ""]), encoding="ascii", errors="replace")
        int_.write_text("\n".join([*intensities, ""]), encoding="ascii", errors="replace")


def _spin_weights(well: Well) -> tuple[int, int, int]:
    """Return the axis of a twofold rotation, from 1, and the weights of its even and odd levels."""
    rotations = well.group.rotations
    if multiplicity_of(well.atoms) > 1:
        warn("SPCAT's files leave out the electron spin and the nuclear spin weights: add them")
    elif len(rotations) > 2:
        warn(f"SPCAT's files leave out the nuclear spin weights of {well.group.name}: add them")
    elif len(rotations) == 2:
        # The first order is the identity.
        exchanged = np.flatnonzero(rotations[1] > rotations[0])
        spins = [
            _nuclear_spin(well.coordinates.numbers[i], well.coordinates.masses[i])
            for i in exchanged
        ]
        states = np.prod([int(2 * spin + 1) for spin in spins])
        sign = (-1) ** sum(int(2 * spin) for spin in spins)
        turns = well.group.turns[np.linalg.det(well.group.turns) > 0]
        twofold = turns[turns.trace(axis1=1, axis2=2).argmin()]
        axis = 1 if well.group.top == "linear" else int(twofold.diagonal().argmax())
        return 1 + axis, states * (states + sign) // 2, states * (states - sign) // 2
    return 1, 1, 1


def _nuclear_spin(number: int, mass: float) -> Fraction:
    import periodictable

    element = periodictable.elements[int(number)]
    isotope = element[round(mass)] if round(mass) in element.isotopes else element
    # The spins are loaded with the neutron data.
    spin = isotope.neutron and getattr(isotope, "nuclear_spin", None)
    if not spin:
        raise DataError(f"the nuclear spin of {element.symbol} of {mass:g} u is not known")
    return Fraction(spin)
