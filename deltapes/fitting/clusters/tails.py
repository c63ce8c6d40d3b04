"""Fitting a pair's long range, on the frames whose monomers hardly touch."""

import numpy as np
from scipy.optimize import least_squares

from deltapes.arrays import Array
from deltapes.molecule.clusters import Cluster
from deltapes.molecule.geometry import distances
from deltapes.molecule.symmetry import orbits
from deltapes.terms.clusters.tail import shapes
from deltapes.terms.coulomb import COULOMB

#: Frames count from this contact on, or else the farthest share of them.
APART, FARTHEST = 1.3, 0.15
#: The usual miss at 6 Å, eV, and how many of those make a frame count less.
MISS, GROSS = 1e-3, 10.0
STARTS = 4


def tail_strengths(cluster: Cluster, positions: Array, energies: Array) -> Array:
    """Return the strengths of a ``Tail``, from charges and dispersion that like atoms share."""
    contacts = cluster.contacts(positions)
    far = contacts >= min(APART, float(np.quantile(contacts, 1 - FARTHEST)))
    halves = (positions[far][:, cluster.owners == side] for side in (0, 1))
    first, second = (np.hstack([x, x.mean(axis=1, keepdims=True)]) for x in halves)
    squares = np.square(first[:, :, None] - second[:, None]).sum(axis=-1)
    # Each frame counts by the inverse of the leading term, so that the farthest set its size.
    power = 3 - sum(each.charge != 0 for each in cluster.monomers)
    weights = (np.sqrt(squares[:, -1, -1]) / 6) ** power / MISS
    # Fixed charges describe a monomer at rest best, so frames of distorted ones count less. What
    # the distortions still do is fitted too, and then dropped: it would weaken the charges.
    at_rest = np.concatenate([distances(each.molecule.positions) for each in cluster.monomers])
    within = distances(positions[far])[:, ~cluster.between]
    strains = np.square(within - np.median(within, axis=0)).sum(axis=1) + 1e-6
    weights *= np.median(strains) / (0.1 * np.median(strains) + strains)
    design = np.array(shapes.py_func(squares)) * np.reshape([1, -1, -1], (3, 1, 1, 1))
    design = (design * weights[:, None, None]).swapaxes(0, 1).reshape(len(weights), -1)

    classes = {kind: orbits(cluster.kinds[kind].molecule.symmetry) for kind in cluster.members}
    sizes = [2 * own.max() + 3 for own in classes.values()]

    def strengths(values: Array) -> Array:
        """Each kind has a charge and a root of dispersion for each class, and a polarisability."""
        sites = {}
        for (kind, own), part in zip(
            classes.items(), np.split(values, np.cumsum(sizes)), strict=False
        ):
            charges, roots = part[:-1].reshape(2, -1)[:, own]
            total, centre = cluster.kinds[kind].charge, np.eye(len(own) + 1)[-1]
            induced = centre * part[-1] ** 2
            sites[kind] = (
                np.append(charges, total - charges.sum()),
                np.append(4 * roots**2, 0),
                centre * total**2,
                induced,
            )
        (q, c, ion, alpha), (p, d, other, beta) = (sites[kind] for kind in cluster.members)
        induction = COULOMB / 2 * (np.outer(ion, beta) + np.outer(alpha, other))
        return np.array([COULOMB * np.outer(q, p), induction, np.outer(c, d)])

    def misses(values: Array) -> Array:
        fitted = (
            design @ strengths(values).ravel() * (1 + (within - at_rest) @ values[sum(sizes) :])
        )
        return np.append(fitted - weights * energies[far], values)

    starts = np.random.default_rng(0).normal(0, 0.5, (STARTS, sum(sizes) + len(at_rest)))
    fits = (
        least_squares(misses, start, loss="cauchy", f_scale=GROSS, max_nfev=200) for start in starts
    )
    return strengths(min(fits, key=lambda fit: fit.cost).x)
