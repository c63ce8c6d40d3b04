"""The default ladder of levels, and how far it typically lies from experiment.

Its top is a focal point (East and Allen, J. Chem. Phys. 99, 4638, 1993): MP2 gives the basis-set
limit, and CCSD(T) the correlation that MP2 lacks. Nothing in it is scaled or shifted.
"""

from ase import Atoms

from deltapes.errors import DataError
from deltapes.molecule.state import state_of
from deltapes.units import WAVENUMBER

FOUNDATION = "GFN2-xTB"
#: The mean absolute error (cm⁻¹) of the top level's fundamentals, by ``benchmarks/experiment.py``.
TYPICAL_ERROR = 4.0


def default_ladder(atoms: Atoms) -> list[str]:
    """Return the levels for a molecule, from the cheapest up."""
    if atoms.numbers.max() > 18:
        raise DataError("the default levels cover H to Ar: give levels= for heavier elements")
    foundation, functional, limit, top = _ladder(has_tight_d=atoms.numbers.max() >= 13)
    state = state_of([atoms])
    if (state.multiplicity or 1) > 1 or (atoms.numbers.sum() - (state.charge or 0)) % 2:
        # Spin contamination can set in abruptly as a bond stretches. It makes MP2 jump by thousands
        # of cm⁻¹, and cancels only within the focal point.
        return [foundation, functional, top]
    return [foundation, functional, limit, top]


def typical_error(level: str) -> float | None:
    """Return by how much (eV) a level typically misses a fundamental, if that was measured."""
    tops = _ladder(has_tight_d=False)[-1], _ladder(has_tight_d=True)[-1]
    return TYPICAL_ERROR * WAVENUMBER if level in tops else None


def _ladder(*, has_tight_d: bool) -> list[str]:
    """Al to Ar need one more d function (Dunning, Peterson and Wilson, 2001)."""

    def basis(size: str) -> str:
        return f"cc-pV({size}+d)Z" if has_tight_d else f"cc-pV{size}Z"

    limit = f"DF-MP2/heavy-aug-{basis('[TQ]')}"
    top = f"{limit} + [CCSD(T) - MP2]/{basis('T')}"
    return [FOUNDATION, f"DF-B3LYP/heavy-aug-{basis('D')}", limit, top]
