"""The default ladder of levels, and how far it typically lies from experiment.

Its top is a focal point (East and Allen, J. Chem. Phys. 99, 4638, 1993): MP2 gives the basis-set
limit and the core's correlation, and CCSD(T) the correlation that MP2 lacks. Nothing in it is
scaled or shifted. The rung below has CCSD(T) in a double-ζ basis, which is cheap and leaves the top
little to learn.
"""

from itertools import product

import numpy as np
from ase import Atoms

from deltapes.errors import DataError
from deltapes.molecule.state import multiplicity_of
from deltapes.units import WAVENUMBER

FOUNDATION = "GFN2-xTB"
#: The mean absolute error (cm⁻¹) of the top level's fundamentals, by ``benchmarks/experiment.py``.
TYPICAL_ERROR = 4.4


def default_ladder(atoms: Atoms, *, reacts: bool = False) -> list[str]:
    """Return the levels for a molecule, from the cheapest up.

    A reaction takes unrestricted orbitals. Restricted ones hop from bond to bond at a saddle, which
    leaves a dent of 40 cm⁻¹ in that of H + H₂.
    """
    if atoms.numbers.max() > 18:
        raise DataError("the default levels cover H to Ar: give levels= for heavier elements")
    is_open = multiplicity_of(atoms) > 1 and not reacts
    has_metal = bool(np.isin(atoms.numbers, (3, 4, 11, 12)).any())
    return _ladder(atoms.numbers.max(), has_metal, is_open)


def typical_error(level: str) -> float | None:
    """Return by how much (eV) a level typically misses a fundamental, if that was measured."""
    tops = [_ladder(*kind)[-1] for kind in product(range(1, 19), (False, True), (False, True))]
    return TYPICAL_ERROR * WAVENUMBER if level in tops else None


def _ladder(heaviest: int, has_metal: bool, is_open: bool) -> list[str]:
    """Return the levels for a molecule whose heaviest atom has this atomic number.

    Al to Ar need one more d function (Dunning, Peterson and Wilson, 2001). Up to Be, no core is
    frozen. The metals Li, Be, Na and Mg have no weighted core-valence set, and take the plain one.

    An open shell takes restricted orbitals. With unrestricted ones, spin contamination can set in
    abruptly as a bond stretches, and leaves a step in the surface: 200 cm⁻¹ in HCO at CCSD(T).
    """

    def basis(size: str) -> str:
        return f"cc-pV({size}+d)Z" if heaviest >= 13 else f"cc-pV{size}Z"

    mp2, ccsdt = ("ROMP2", "ROCCSD(T)") if is_open else ("MP2", "CCSD(T)")
    limit = f"DF-{mp2}/heavy-aug-{basis('[TQ]')}"
    if heaviest > 4:
        core_basis = "cc-pCVDZ" if has_metal else "cc-pwCVDZ"
        limit += f" + [DF-{mp2}(full) - DF-{mp2}]/{core_basis}"
    focal_points = [f"{limit} + [{ccsdt} - {mp2}]/{basis(size)}" for size in "DT"]
    return [FOUNDATION, f"DF-B3LYP/heavy-aug-{basis('D')}", *focal_points]
