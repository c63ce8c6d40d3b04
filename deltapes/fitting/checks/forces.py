"""The check that the forces are minus the gradient of the energies."""

import numpy as np

from deltapes import units
from deltapes.arrays import Array
from deltapes.basis.monomials import highest_degree, pair_basis
from deltapes.basis.products import full_basis
from deltapes.basis.variables import Morse, Variables
from deltapes.data.dataset import Dataset
from deltapes.errors import DataError
from deltapes.fitting.checks.common import SKIP, likely_force, wrong_slope
from deltapes.fitting.linear.solving import penalties, ridge_fit
from deltapes.fitting.pip.rows import polynomial_problem
from deltapes.molecule.geometry import distances
from deltapes.molecule.molecule import Molecule
from deltapes.settings import MOST_WEIGHT
from deltapes.terms.polynomial import Polynomial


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
        also = "" if 0.7 < -slope < 1.4 else f" Their units are off too: {likely_force(-slope)}."
        raise DataError(
            f"the forces in {data.source} point uphill (slope {slope:.2f} against its energies). "
            f"They look like gradients: read the file with gradients=True (or with False, if "
            f"they were read as gradients).{also} {SKIP}"
        )
    raise DataError(
        f"the energies in {data.source} change {slope:.3g} times as much as its forces imply: "
        f"{likely_force(slope)}. {SKIP}"
    )


def _slope_of_fit(data: Dataset, forces: Array, molecule: Molecule) -> float | None:
    """Fit a small polynomial to the forces: at the least, pair potentials."""
    ones = np.ones(len(data))
    variables = Variables.from_frames(
        molecule.pair_classes, data.positions, ones, Morse(2 * units.BOHR)
    )
    basis, most = pair_basis(molecule.pair_classes, 3), min(forces.size // 4, 300)
    if len(molecule.numbers) < 10:
        full = full_basis(molecule.pair_symmetry, highest_degree(molecule, 4, most))
        basis = full if len(basis) < len(full) <= most else basis
    problem = polynomial_problem(basis, variables, data.replace(energies=0 * ones))
    fit = ridge_fit(problem, 1e-9 * penalties(basis.degrees), ones, force_weight=MOST_WEIGHT)
    pairs = Polynomial(basis, variables, fit.mean, 0.0)
    fitted = pairs.run(data.numbers, data.positions)
    if np.sum((fitted.forces - forces) ** 2) > 0.3 * np.sum(forces**2):
        return None
    return wrong_slope(fitted.energies, data.energies, tolerance=1.35)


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
