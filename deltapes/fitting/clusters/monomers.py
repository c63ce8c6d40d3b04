"""Sorting what a many-body fit is given into monomers and clusters, and finding their kinds."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from deltapes.core.domain import Clusters
from deltapes.core.potential import Potential, Surface
from deltapes.data.dataset import Dataset
from deltapes.errors import DataError
from deltapes.molecule.clusters import Cluster, Monomer, fragments, kinds_in, typical
from deltapes.molecule.elements import formula
from deltapes.terms.expansion import Expansion


def find_kinds(
    sources: Sequence[object], inherited: tuple[Monomer, ...]
) -> tuple[tuple[Monomer, ...], dict[int, int]]:
    """Return the kinds of monomer, and the place among the sources of each kind that has one.

    The other sources are datasets of clusters. The ``inherited`` kinds of a baseline come first.
    """
    kinds = inherited
    places: dict[int, int] = {}
    clusters = []
    for place, source in enumerate(sources):
        if isinstance(source, Potential) and source.molecule is not None:
            monomer = Monomer(source.molecule, source._surface.state.charge or 0)
        elif isinstance(source, Dataset):
            x = typical(source.numbers, source.positions)
            if len(fragments(source.numbers, x)) > 1:
                clusters.append((source.numbers, x))
                continue
            lowest_first = source.positions[np.argsort(source.energies)]
            monomer = Monomer.from_frames(source.numbers, lowest_first, source.charge or 0)
        else:
            raise DataError(f"fit needs datasets, or the fitted model of a monomer, not {source!r}")
        kind = _kind_of(monomer, kinds)
        if kind in places:
            raise DataError(f"the monomer {monomer!r} is given twice: join its datasets")
        if kind == len(kinds):
            kinds += (monomer,)
        places[kind] = place
    for numbers, x in clusters:
        try:
            Cluster.of(kinds, numbers, x[None])
        except DataError:
            kinds = kinds_in(numbers, x, kinds)
    return kinds, places


def for_clusters(surface: Surface) -> Surface:
    """Return a baseline for any cluster. That of one molecule serves each of its copies."""
    molecule = surface.molecule
    if molecule is None:
        return Surface(surface.term, surface.domain)
    if len(fragments(molecule.numbers, molecule.positions)) > 1:
        raise DataError(
            f"the baseline is of {formula(molecule.numbers)} alone, and ManyBody needs it for the "
            "monomers too: take a calculator, another ManyBody, or a monomer's own surface"
        )
    kinds = (Monomer(molecule, surface.state.charge or 0),)
    return Surface(Expansion(kinds, ((0,),), (surface.term,)), Clusters(kinds))


def _kind_of(monomer: Monomer, kinds: tuple[Monomer, ...]) -> int:
    """Return a monomer's place among some kinds; the next free one if it is none of them."""
    with suppress(DataError):
        cluster, _ = Cluster.of(kinds, monomer.molecule.numbers, monomer.molecule.positions[None])
        if len(cluster.members) == 1:
            return cluster.members[0]
    return len(kinds)
