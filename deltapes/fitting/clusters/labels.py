"""A cluster's labels as n-body energies, which are what its smaller subsets leave of the total."""

from contextlib import suppress

import numpy as np

from deltapes.arrays import Array
from deltapes.core.batch import Batch, Geometries
from deltapes.core.evaluator import Evaluator
from deltapes.core.potential import Surface
from deltapes.core.term import Term
from deltapes.data.dataset import Dataset
from deltapes.errors import DataError
from deltapes.fitting.task import less
from deltapes.molecule.clusters import Cluster
from deltapes.molecule.matching import reorder
from deltapes.molecule.monomers import Monomer
from deltapes.molecule.state import State
from deltapes.terms.clusters.expansion import expansion_in, of_order

#: No n-body energy is typically as large as this, eV.
LARGE = 15.0

Labels = tuple[Array, Array]


def in_turn(data: Dataset, kinds: tuple[Monomer, ...]) -> tuple[Cluster, Dataset]:
    """Return a dataset's cluster, and its frames with the atoms one monomer after another."""
    cluster, orders = Cluster.of(kinds, data.numbers, data.positions)
    if data.charge not in (None, cluster.charge):
        raise DataError(
            f"its charge is {data.charge}, and that of {cluster!r} is {cluster.charge}: give the "
            "fit a dataset of each ion, with its charge="
        )
    forces = None if data.forces is None else reorder(data.forces, orders)
    positions = reorder(data.positions, orders)
    return cluster, data.replace(symbols=cluster.numbers, positions=positions, forces=forces)


def decomposed(term: Term, cluster: Cluster, positions: Array) -> tuple[Labels, Labels]:
    """Return a surface's total energies and forces, and its n-body ones."""
    energies, forces, results = np.zeros(len(positions)), np.zeros(positions.shape), []
    for sign, atoms, charge in cluster.parts():
        numbers, x = cluster.numbers[atoms], positions.compress(atoms, axis=1)
        results.append(
            own := term.prepared(Batch(numbers, x, None, False, State(charge))).run(numbers, x)
        )
        energies += sign * own.energies
        forces[:, atoms] += sign * own.forces
    return (results[0].energies, results[0].forces), (energies, forces)


def by_order(surface: Surface, x: Geometries) -> Array:
    """Return the one-, two-, three- and four-body energies: (4,), or (frames, 4)."""
    batch, term = (evaluator := Evaluator(surface, x)).batch, evaluator.term
    parts = [
        of_order(term, order).energies(batch.numbers, batch.positions) for order in range(1, 5)
    ]
    return np.transpose(parts)[0 if batch.single else ...]


def are_totals(data: Dataset, lower: Array) -> bool:
    """Return whether energies are totals, from their size or how they follow the lower orders'."""
    own, rest = abs(np.median(data.energies)), abs(np.median(data.energies - lower))
    if min(own, rest) > LARGE:
        raise DataError(
            f"its energies are about {own:,.0f} eV from zero, and {rest:,.0f} eV from the sum of "
            "its monomers. Give n-body energies, or totals and monomers of the same level and zero"
        )
    if max(own, rest) > LARGE:
        return bool(own > rest)
    return bool(np.ptp(lower) > 1e-6 and np.polyfit(lower, data.energies, 1)[0] > 0.5)


def as_totals(data: Dataset, term: Term) -> Dataset:
    """Return n-body labels with a many-body surface's lower orders added; others as they are."""
    if (expansion := expansion_in(term)) is None:
        return data
    with suppress(DataError):
        cluster, own = in_turn(data, expansion.kinds)
        if 1 < len(cluster.members) <= max(map(len, expansion.members)):
            whole, last = decomposed(term, cluster, own.positions)
            if not are_totals(own, whole[0] - last[0]):
                return less(own, last[0] - whole[0], last[1] - whole[1])
    return data
