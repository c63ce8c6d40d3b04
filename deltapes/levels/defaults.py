"""The default ladder of levels, and how far it typically lies from experiment.

Its top is a focal point (East and Allen, J. Chem. Phys. 99, 4638, 1993): MP2 gives the basis-set
limit, and CCSD(T) the correlation that MP2 lacks. Nothing in it is scaled or shifted.
"""

from deltapes.arrays import Indices
from deltapes.errors import DataError
from deltapes.units import WAVENUMBER

FOUNDATION = "GFN2-xTB"
#: The mean absolute error (cm⁻¹) of the top level's fundamentals, by ``benchmarks/experiment.py``.
TYPICAL_ERROR = 4.0


def default_ladder(numbers: Indices) -> list[str]:
    """Return the levels for a molecule of these elements, from the cheapest up."""
    if numbers.max() > 18:
        raise DataError("the default levels cover H to Ar: give levels= for heavier elements")
    return _ladder(has_tight_d=numbers.max() >= 13)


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
