"""Checks that labels have the right sign and units.

Each regresses the energies on an independent estimate of them. It raises only when the two are
closely related and the slope is plainly not 1, so that clean data never alarm.
"""

from itertools import takewhile

import numpy as np

from deltapes import units
from deltapes.arrays import Array
from deltapes.data.dataset import Dataset
from deltapes.errors import DataError
from deltapes.fitters.least_squares import NormalEquations
from deltapes.fitters.pip.basis import full_basis, pair_basis
from deltapes.fitters.pip.polynomial import Polynomial, linear_problem
from deltapes.fitters.pip.variables import Variables
from deltapes.molecule.bonds import BONDED, stretches
from deltapes.molecule.geometry import atom_pairs, distances
from deltapes.molecule.molecule import Molecule

SKIP = "If the labels are right, pass check_labels=False."


def check_forces(data: Dataset, molecule: Molecule) -> None:
    """Regress the energies on those that the forces alone imply."""
    data = data[data.has_forces]
    data = data[:: len(data) // 200 + 1]
    if len(data) < 10 or data.forces is None:
        return
    if not data.forces.any() and np.ptp(data.energies) > 1e-6:
        raise DataError(f"all forces in {data.source} are zero: use data.without_forces(). {SKIP}")
    if len(data.numbers) == 2:
        slope = _slope_along_curve(data, data.forces)
    else:
        slope = _slope_of_fit(data, data.forces, molecule)
    if slope is None:
        return
    if slope < 0:
        also = "" if 0.7 < -slope < 1.4 else f" Their units are off too: {_likely_force(-slope)}."
        raise DataError(
            f"the forces in {data.source} point uphill (slope {slope:.2f} against its energies). "
            f"They look like gradients: read the file with gradients=True (or with False, if "
            f"they were read as gradients).{also} {SKIP}"
        )
    raise DataError(
        f"the energies in {data.source} change {slope:.3g} times as much as its forces imply: "
        f"{_likely_force(slope)}. {SKIP}"
    )


def check_lengths(data: Dataset) -> None:
    """Raise if nothing is bonded, and the shortest bond to hydrogen is 1.9 times too long."""
    ends = data.numbers[atom_pairs(len(data.numbers))]
    to_hydrogen = (ends.min(axis=1) == 1) & np.isin(ends.max(axis=1), (5, 6, 7, 8, 9, 14, 15, 16))
    if len(data.numbers) < 3 or not to_hydrogen.any():
        return
    stretch = stretches(data.numbers, data.positions[:: len(data) // 200 + 1])
    if stretch.min() > BONDED and 1.65 < np.median(stretch[:, to_hydrogen].min(axis=1)) < 2.1:
        raise DataError(
            f"no atoms in {data.source} are bonded, but they would be if its positions were in "
            f"bohr: read it with length_unit='bohr'. {SKIP}"
        )


def check_levels(high: Dataset, low: Dataset) -> None:
    """Regress one level of theory on the other."""
    if len(high) < 4:
        return
    if (slope := _wrong_slope(low.energies, high.energies, tolerance=2.5)) is not None:
        unit = _nearest(abs(slope), {name: 1 / size for name, size in units.ENERGIES.items()})
        other = _nearest(abs(slope), units.ENERGIES)
        hint = f"If it is in {unit}, read it with energy_unit={unit!r}. " if unit else ""
        hint += f"Is {low.source} in {other}? " if other else ""
        raise DataError(
            f"the energies in {high.source} change {slope:.3g} times as much as those of "
            f"{low.source}. {hint}{SKIP}"
        )
    if high.forces is not None and low.forces is not None:
        ours, theirs = high.forces[high.has_forces].ravel(), low.forces[high.has_forces].ravel()
        if (slope := _wrong_slope(theirs, ours, tolerance=1.6)) is not None:
            cause = "one has the sign of gradients" if slope < 0 else _likely_force(1 / slope)
            raise DataError(
                f"the forces in {high.source} are {slope:.3g} times those of {low.source}: "
                f"{cause}. {SKIP}"
            )


def check_same_frames(high: Dataset, low: object) -> None:
    """Raise unless ``low`` labels the geometries of ``high``, in any orientation."""
    if not isinstance(low, Dataset):
        raise DataError(f"low= must be a Dataset, not {type(low)}")
    if low.shape != high.shape:
        raise DataError(
            f"low= must label the same geometries: {high.source} has {len(high)} frames of "
            f"{len(high.numbers)} atoms, and {low.source} has {len(low)} of {len(low.numbers)}"
        )
    gaps = np.abs(np.sort(distances(high.positions)) - np.sort(distances(low.positions)))
    for frame in np.flatnonzero(gaps.max(axis=1) > 2e-4)[:1]:
        raise DataError(
            f"low= must label the same geometries, in the same order: frame {frame} of "
            f"{low.source} differs from that of {high.source} by {gaps[frame].max():.2g} Å"
        )


def _slope_of_fit(data: Dataset, forces: Array, molecule: Molecule) -> float | None:
    """Fit a small polynomial to the forces: at the least, pair potentials."""
    ones = np.ones(len(data))
    variables = Variables.from_frames(molecule, data.positions, ones, 2 * units.BOHR)
    basis, most = pair_basis(molecule.pair_classes, 3), min(forces.size // 4, 300)
    if len(molecule.numbers) < 10:
        larger = (full_basis(molecule.pair_symmetry, degree) for degree in (2, 3, 4))
        basis = max([basis, *takewhile(lambda each: len(each) <= most, larger)], key=len)
    equations = NormalEquations(linear_problem(basis, variables, data, 0.0, 0 * ones, ones))
    equations.add(np.arange(len(data)))
    pairs = Polynomial(basis, variables, equations.solve(ridge=1e-9)[0], 0.0)
    energies, fitted = pairs.compute(data.numbers, data.positions)
    if np.sum((fitted - forces) ** 2) > 0.3 * np.sum(forces**2):
        return None
    return _wrong_slope(energies, data.energies, tolerance=1.35)


def _slope_along_curve(data: Dataset, forces: Array) -> float | None:
    """Integrate a diatomic's force between neighbours that are close enough for the trapezoid."""
    order = np.argsort(distances(data.positions)[:, 0])
    bond = (data.positions[:, 0] - data.positions[:, 1])[order]
    r = np.linalg.norm(bond, axis=1)
    slopes = -np.sum(forces[order, 0] * bond, axis=1) / r
    means = (slopes[1:] + slopes[:-1]) / 2
    close = (np.abs(np.diff(slopes)) < 0.7 * np.abs(means)) & (np.diff(r) > 1e-4)
    if close.sum() < 4:
        return None
    ratios = np.diff(data.energies[order])[close] / (means * np.diff(r))[close]
    low, middle, high = np.percentile(ratios, [25, 50, 75])
    agree = high - low < 0.2 * abs(middle)
    return float(middle) if agree and not 1 / 1.35 < middle < 1.35 else None


def _wrong_slope(x: Array, y: Array, tolerance: float) -> float | None:
    """Return the slope of y on x, if even its most forgiving estimate is off by ``tolerance``."""
    x, y = x - x.mean(), y - y.mean()
    if min(x.std(), y.std()) < 1e-9:
        return None
    correlation = np.mean(x * y) / (x.std() * y.std())
    error = np.sqrt(max(1 - correlation**2, 0) / (len(x) - 2))
    sure = abs(correlation) - 3 * error
    if sure < 0.4:
        return None
    # Noise in x flattens a regression, and noise in y steepens the reverse one.
    ratio = y.std() / x.std()
    if correlation > 0 and ratio * sure < tolerance and ratio / sure > 1 / tolerance:
        return None
    return float(np.sign(correlation) * ratio)


def _likely_force(slope: float) -> str:
    """Name the units whose mix-up would make the energies change ``slope`` times too much."""
    causes = {
        f"the forces look like {energy}/{length} against the energies' eV (force_unit=)": e / r
        for energy, e in units.ENERGIES.items()
        for length, r in units.LENGTHS.items()
        if energy in ("eV", "hartree", "kcal/mol", "kJ/mol") and length != "nm"
    }
    causes |= {
        f"the energies look like {energy} against the forces' eV (energy_unit=)": 1 / size
        for energy, size in units.ENERGIES.items()
    }
    causes["the forces or the positions are taken to be in bohr, but are in Å"] = units.BOHR
    likely = [cause for cause, factor in causes.items() if abs(np.log(slope / factor)) < 0.15]
    return ", or ".join(likely) or "check energy_unit=, force_unit= and length_unit="


def _nearest(slope: float, factors: dict[str, float]) -> str | None:
    name = min(factors, key=lambda name: abs(np.log(slope / factors[name])))
    return name if abs(np.log(slope / factors[name])) < 0.3 else None
