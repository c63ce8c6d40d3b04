"""What the frames whose monomers hardly touch can show: the zero of energy, and a pair's tail."""

import numpy as np
import scipy

from deltapes.arrays import Array
from deltapes.core.many_body import SAME_ZERO
from deltapes.data.dataset import Dataset
from deltapes.errors import DataError
from deltapes.fitting.checks import SKIP
from deltapes.molecule.clusters import Cluster
from deltapes.molecule.geometry import atom_pairs, distances
from deltapes.molecule.symmetry import orbits
from deltapes.terms.bodies import shapes
from deltapes.terms.coulomb import COULOMB

#: Frames count from this contact on, or else the farthest share of them.
APART, FARTHEST = 1.3, 0.15
#: The usual miss at 6 Å, eV, and how many of those make a frame count less.
MISS, GROSS = 1e-3, 10.0


def check_zero(cluster: Cluster, data: Dataset) -> None:
    """Raise if n-body energies level off at a constant as a monomer leaves, and not at 0.

    They are regressed on that constant and their leading power of the distance. The constant must
    also make up most of the farthest frames' energies, as an error of that regression does not.
    """
    first, second = atom_pairs(len(cluster.numbers)).T
    ratios = distances(data.positions) / (cluster.radii[first] + cluster.radii[second])
    cuts = [atoms[first] != atoms[second] for _, atoms, _ in cluster.parts() if not atoms.all()]
    gaps = np.max([ratios[:, cut].min(axis=1) for cut in cuts], axis=0)
    frames = np.argsort(-gaps)[: np.count_nonzero(gaps > APART)]
    if len(frames) < 6:
        # Fewer leave too little to estimate the regression's error from.
        return
    decays = gaps[frames] ** -_leading_power(cluster)
    # The scatter over orientations decays too, down to the error of the monomers' fit.
    weights = 1 / np.maximum(decays, np.median(decays))
    design = np.column_stack([weights, weights * decays])
    energies = weights * data.energies[frames]
    inverse = np.linalg.pinv(design)
    zero, _ = fitted = inverse @ energies
    error = np.std(energies - design @ fitted, ddof=2) * np.linalg.norm(inverse[0])
    farthest = np.median(data.energies[frames[:3]])
    # Four standard errors keep chance from raising the alarm.
    if abs(zero) > 4 * error + MISS and abs(farthest - zero) < abs(zero) / 2:
        raise DataError(
            f"{data.source} has another zero of energy than its monomers: its "
            f"{len(cluster.members)}-body energies tend to {zero:.3g} eV as they part, and not to "
            f"0. {SAME_ZERO}. {SKIP}"
        )


def tail_strengths(cluster: Cluster, data: Dataset) -> Array:
    """Return the strengths of a ``Tail``, from charges and dispersion that like atoms share."""
    contacts = cluster.contacts(data.positions)
    far = data[contacts >= min(APART, float(np.quantile(contacts, 1 - FARTHEST)))]
    halves = (far.positions[:, cluster.owners == side] for side in (0, 1))
    first, second = (np.hstack([x, x.mean(axis=1, keepdims=True)]) for x in halves)
    squares = np.square(first[:, :, None] - second[:, None]).sum(axis=-1)
    # Each frame counts by the inverse of the leading term, so that the farthest set its size.
    weights = (np.sqrt(squares[:, -1, -1]) / 6) ** _leading_power(cluster) / MISS
    # Fixed charges describe a monomer at rest best, so frames of distorted ones count less. What
    # the distortions still do is fitted too, and then dropped: it would weaken the charges.
    at_rest = np.concatenate([distances(kind.molecule.positions) for kind in cluster.monomers])
    within = distances(far.positions)[:, ~cluster.between]
    strains = np.square(within - np.median(within, axis=0)).sum(axis=1) + 1e-6
    weights *= np.median(strains) / (0.1 * np.median(strains) + strains)
    design = np.array(shapes.py_func(squares)) * np.reshape([1, -1, -1], (3, 1, 1, 1))
    design = (design * weights[:, None, None]).swapaxes(0, 1).reshape(len(weights), -1)
    classes = {kind: orbits(cluster.kinds[kind].molecule.symmetry) for kind in cluster.members}
    ends = np.cumsum([2 * of_atoms.max() + 3 for of_atoms in classes.values()])

    def strengths(values: Array) -> Array:
        """Each kind has a charge and a root of dispersion for each class, and a polarisability."""
        sites = {}
        for (kind, of_atoms), part in zip(classes.items(), np.split(values, ends), strict=False):
            charges, roots = part[:-1].reshape(2, -1)[:, of_atoms]
            total = cluster.kinds[kind].charge
            centre = np.eye(len(of_atoms) + 1)[-1]
            sites[kind] = (
                np.append(charges, total - charges.sum()),
                np.append(4 * roots**2, 0),
                centre * total**2,
                centre * part[-1] ** 2,
            )
        (q, c, ion, alpha), (p, d, other, beta) = (sites[kind] for kind in cluster.members)
        induction = COULOMB / 2 * (np.outer(ion, beta) + np.outer(alpha, other))
        return np.array([COULOMB * np.outer(q, p), induction, np.outer(c, d)])

    def misses(values: Array) -> Array:
        distortion = 1 + (within - at_rest) @ values[ends[-1] :]
        fitted = design @ strengths(values).ravel() * distortion
        return np.append(fitted - weights * far.energies, values)

    # The fit is not linear, so the best of four is taken.
    starts = np.random.default_rng(0).normal(0, 0.5, (4, ends[-1] + len(at_rest)))
    fits = (
        scipy.optimize.least_squares(misses, start, loss="cauchy", f_scale=GROSS, max_nfev=200)
        for start in starts
    )
    return strengths(min(fits, key=lambda fit: fit.cost).x)


def _leading_power(cluster: Cluster) -> float:
    """Return the n of the energy's 1 / rⁿ: 3 for two dipoles, and one less for each ion."""
    return max(3.0 - sum(monomer.charge != 0 for monomer in cluster.monomers), 1.0)
