"""The n-body energy of a cluster: what its smaller subsets of monomers leave of the total.

``ΔE = Σ (−1)^(n − |S|) E(S)`` over the subsets S of the n monomers (Hankins, Moskowitz and
Stillinger, J. Chem. Phys. 53, 4544, 1970). A cluster's labels may be totals or n-body energies.
"""

import numpy as np

from deltapes.arrays import Array
from deltapes.core.batch import Batch
from deltapes.core.term import Term
from deltapes.data.dataset import Dataset
from deltapes.errors import DataError
from deltapes.molecule.clusters import Cluster, Monomer
from deltapes.molecule.state import State

#: No bond is as strong as this (eV), so an energy that is typically larger is a total.
LARGE = 15.0
SAME_ZERO = "Give n-body energies, or totals and monomers of the same level and zero"


def by_monomer(data: Dataset, kinds: tuple[Monomer, ...]) -> tuple[Cluster, Dataset]:
    """Return a dataset's cluster, and its frames with the atoms one monomer after another."""
    cluster, orders = Cluster.of(kinds, data.numbers, data.positions)
    if data.charge not in (None, cluster.charge):
        raise DataError(
            f"its charge is {data.charge}, and that of {cluster!r} is {cluster.charge}: give the "
            "fit a dataset of each ion, with its charge="
        )
    return cluster, data.reordered(orders).replace(dipoles=None)


def decomposed(term: Term, cluster: Cluster, frames: Dataset) -> tuple[Dataset, Dataset]:
    """Return the frames with a surface's total energies and forces, and with its n-body ones."""
    energies = np.zeros(len(frames))
    forces = np.zeros(frames.shape)
    for sign, atoms, charge in cluster.parts():
        positions = frames.positions.compress(atoms, axis=1)
        batch = Batch(cluster.numbers[atoms], positions, None, False, State(charge))
        part = term.prepared(batch).run(batch.numbers, positions)
        energies += sign * part.energies
        forces[:, atoms] += sign * part.forces
        if atoms.all():
            totals = Dataset(frames.numbers, frames.positions, part.energies, part.forces)
    return totals, Dataset(frames.numbers, frames.positions, energies, forces)


def are_totals(data: Dataset, lower: Array) -> bool:
    """Return whether energies are totals, given the sums (frames,) of their lower orders.

    Totals follow the lower orders from frame to frame, or are as large as those.
    """
    size = abs(np.median(data.energies))
    gap = abs(np.median(data.energies - lower))
    # Totals hold their monomers' strain, so taking that away narrows them. An n-body energy hardly
    # follows the strain, and would keep all of its spread or gain some.
    holds_strain = _spread(data.energies - lower) < 0.7 * _spread(data.energies)
    if gap > LARGE and (size > LARGE or holds_strain):
        raise DataError(
            f"its energies are totals, but their zero lies {gap:,.1f} eV from that of the sum of "
            f"its monomers. {SAME_ZERO}"
        )
    if max(size, gap) > LARGE:
        return bool(size > gap)
    return bool(np.ptp(lower) > 1e-6 and np.polyfit(lower, data.energies, 1)[0] > 0.5)


def _spread(energies: Array) -> float:
    return float(np.median(np.abs(energies - np.median(energies))))
