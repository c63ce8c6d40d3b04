"""The check that the energies change about as much as the geometries call for.

It finds a wrong energy unit without a second set of labels. No molecule is much stiffer than a
typical one. Interaction energies and differences between levels are much softer, so soft
energies are refused only where they also have the size or the shape of a whole surface.
"""

import numpy as np

from deltapes import units
from deltapes.arrays import Array, Indices
from deltapes.data.dataset import Dataset
from deltapes.errors import DataError
from deltapes.fitting.checks.common import SKIP
from deltapes.fitting.checks.strain import Strain
from deltapes.fitting.checks.wells import fit_wells

#: By what factor energies are too large, for their true unit and the one they were read in.
MIX_UPS = {
    (true, read): units.ENERGIES[read] / units.ENERGIES[true]
    for read in ("eV", "hartree")
    for true in ("hartree", "eV", "kcal/mol", "kJ/mol", "meV", "cm-1")
    if true != read
}
TOO_SOFT = ("hartree", "eV")


def check_stiffness(data: Dataset) -> None:
    """Raise if the energies are in another unit than they were read in."""
    data = data[:: len(data) // 400 + 1]
    if len(data) < 2:
        return
    strain = Strain(data)
    spread, excess = _spread(data.energies, strain), _excess(data.energies, strain)
    total = _mix_up_of_total(data)
    if total == TOO_SOFT and spread < 0.25:
        raise _refusal(data, "are the size of a total energy in hartree, and too soft", [total])
    if total is not None and total != TOO_SOFT and (spread > 1.5 or excess > 1):
        raise _refusal(data, "are too large for these atoms, and too stiff", [total])

    wells = fit_wells(data, strain)
    if wells is not None and wells.stiffness - wells.error / 2 > 8 and excess > 0.4:
        problem = f"make the bonds about {wells.stiffness:,.0f} times as stiff as typical ones"
        raise _refusal(data, problem, _mix_ups_between(wells.stiffness / 3, wells.stiffness * 3))
    if excess > 1:
        rise = np.sort(data.energies)[len(data) // 2] - data.energies.min()
        problem = (
            f"differ by {rise:,.1f} eV between similar geometries: either they are too stiff for "
            f"a molecule, or they do not share one zero"
        )
        raise _refusal(data, problem, _mix_ups_between(excess, 40 * excess))
    if wells is not None and wells.plain and 0.5 < wells.stiffness / MIX_UPS[TOO_SOFT] < 2.5:
        raise _refusal(data, "have a well at each bond's length, but are far too soft", [TOO_SOFT])


def _spread(energies: Array, strain: Strain) -> float:
    """Return the spread of the energies over that of typical bonds; infinite if none moves."""
    ours, typical = (
        np.subtract(*np.percentile(each, [80, 20]))
        for each in (energies, strain.bond_energies(strain.resting))
    )
    return float(ours / typical) if typical > 1e-3 else np.inf


def _excess(energies: Array, strain: Strain) -> float:
    """Return how many times the median frame lies higher than any molecule's could."""
    # The very lowest energy may belong to a failed calculation.
    origin = np.argsort(energies)[len(energies) // 20]
    ratios = np.abs(energies - energies[origin]) / (strain.allowances(origin) + 0.01)
    median = np.percentile(np.delete(ratios, origin), 50, method="lower")
    # The median of a few frames is less sure, and gets a wider margin.
    return float(median / (3 + 10 / len(energies)))


def _mix_up_of_total(data: Dataset) -> tuple[str, str] | None:
    """Return the mix-up that makes the energies all-electron totals to within 5%, if any."""
    # The correlation energy of H₂ in eV is about its total energy in hartree.
    if data.numbers.max() < 3:
        return None
    ratio = np.median(data.energies) / _total_energy(data.numbers)
    return next((each for each, size in MIX_UPS.items() if abs(ratio / size - 1) < 0.05), None)


def _total_energy(numbers: Indices) -> float:
    """Return the energy (eV) of the free atoms, by the Thomas–Fermi–Scott–Schwinger series."""
    atoms = -0.7687 * numbers ** (7 / 3) + 0.5 * numbers**2 - 0.2699 * numbers ** (5 / 3)
    return float(atoms.sum() * units.HARTREE)


def _mix_ups_between(least: float, most: float) -> list[tuple[str, str]]:
    return sorted(
        (each for each in MIX_UPS if least < MIX_UPS[each] < most), key=MIX_UPS.__getitem__
    )


def _refusal(data: Dataset, problem: str, likely: list[tuple[str, str]]) -> DataError:
    causes = "; or ".join(_describe(*each) for each in likely)
    advice = f"They look like {causes}" if likely else "State their unit with energy_unit="
    return DataError(f"the energies in {data.source} {problem}. {advice}. {SKIP}")


def _describe(true: str, read: str) -> str:
    size = MIX_UPS[true, read]
    error = f"{max(size, 1 / size):,.1f} times too {'large' if size > 1 else 'small'}"
    return f"{true} read as {read} ({error}: read them with energy_unit={true!r})"
