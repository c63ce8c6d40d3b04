"""Which reaction an equation means, if it names only the reactants, and its isotopic channels."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations

import numpy as np
from ase import Atoms
from ase.data import covalent_radii
from scipy.spatial.distance import squareform

from deltapes.arrays import Array, Indices
from deltapes.core.potential import Potential
from deltapes.data.equations import sides_of
from deltapes.errors import DataError
from deltapes.molecule import bonds
from deltapes.molecule import symmetry as groups
from deltapes.molecule.geometry import unit_vectors
from deltapes.molecule.masses import isotopic_formula
from deltapes.molecule.matching import by_element
from deltapes.molecule.reaction import Reaction, Side, nuclides

#: The usual numbers of neighbours of the elements that take up an atom.
VALENCES = {1: 1, 6: 4, 7: 3, 8: 2, 9: 1, 14: 4, 15: 3, 16: 2, 17: 1, 35: 1, 53: 1}


def learned_reaction(potential: Potential) -> Reaction | None:
    """Return the reaction that a model was learned for, if any."""
    return getattr(potential.validation_, "reaction", None)


def sides_on(potential: Potential, equation: str) -> tuple[Side, Side | None]:
    """Return an equation's sides, or raise if a model is of other atoms."""
    reactants, products = sides_of(equation)
    if potential.molecule is not None:
        by_element(potential.molecule.numbers, reactants.numbers)
    return reactants, products


def reaction_of(potential: Potential, equation: str | None) -> tuple[Reaction, bool]:
    """Return the reaction that is meant, and whether the equation names its products."""
    learned = learned_reaction(potential)
    if equation is None:
        if learned is None:
            raise DataError("name the reaction, as in 'OH + H2 -> H2O + H'")
        return learned, True
    reactants, products = sides_on(potential, equation)
    multiplicity = potential._surface.state.multiplicity
    if products is not None:
        return Reaction.between(reactants, products, multiplicity), True
    for known in () if learned is None else (learned, learned.reversed()):
        start = known.reactants
        order = bonds.isomorphism(reactants.numbers, reactants.graph, start.numbers, start.graph)
        if order is not None:
            products = replace(known.products.reordered(order), masses=reactants.masses)
            is_same = np.array_equal(nuclides(reactants), nuclides(start)[order])
            if not is_same:
                products = replace(products, names=tuple(map(isotopic_formula, products.molecules)))
            return replace(known, reactants=reactants, products=products), False
    candidates = list(_transfers(reactants))
    if len(candidates) != 1:
        options = " or ".join(f"'{reactants} -> {side}'" for side in candidates)
        raise DataError(f"name the products too, as in {options or repr('HCN -> HNC')}")
    return Reaction.between(reactants, candidates[0], multiplicity), False


def isotopic_channels(reaction: Reaction, same_products: bool) -> tuple[Array, Array]:
    """Return the ways (channels, atoms) to place the masses on the saddle, and each one's share.

    With ``same_products``, only those count that put the isotopes into the products as they are.
    """
    orders = groups.elements(reaction.reactants.symmetry)
    labels = nuclides(reaction.reactants)
    graph = reaction.products.graph
    _, firsts, counts = np.unique(labels[orders], axis=0, return_index=True, return_counts=True)
    channels: list[Indices] = []
    shares: list[float] = []
    for order, count in zip(orders[firsts], counts, strict=True):
        if not same_products or bonds.isomorphism(labels[order], graph, labels, graph) is not None:
            channels.append(order)
            shares.append(count / len(orders))
    return reaction.reactants.masses[channels], np.array(shares)


def _transfers(reactants: Side) -> Iterator[Side]:
    """Yield the different products of passing one end atom to an atom with a free valence."""
    adjacency = squareform(reactants.graph)
    counts = adjacency.sum(axis=1)
    colours = bonds.colours(reactants.numbers, reactants.graph)
    seen = set()
    for atom, taker in permutations(range(len(counts)), 2):
        is_free = counts[taker] < VALENCES.get(reactants.numbers[taker], 0)
        is_across = reactants.parts[atom] != reactants.parts[taker]
        is_end = counts[atom] == 1 and VALENCES.get(reactants.numbers[atom]) == 1
        if is_free and is_across and is_end and (colours[atom], colours[taker]) not in seen:
            seen.add((colours[atom], colours[taker]))
            yield _transferred(reactants, atom, taker)


def _transferred(reactants: Side, atom: int, taker: int) -> Side:
    """Return rough products, with the atom at the place on the taker that has the most room."""
    x = reactants.positions.copy()
    length = covalent_radii[reactants.numbers[[atom, taker]]].sum()
    places = x[taker] + length * unit_vectors(np.random.default_rng(0).normal(size=(30, 3)))
    others = np.delete(x, taker, axis=0)
    x[atom] = places[np.argmax(np.linalg.norm(places[:, None] - others, axis=2).min(axis=1))]
    parts = reactants.parts.copy()
    parts[atom] = parts[taker]
    molecules = []
    for part, change in (parts[taker], -1), (1 - parts[taker], 1):
        state = reactants.states[part]
        # The taker pairs one of its electrons, and the giver is left with one more unpaired.
        unpaired = abs((state.multiplicity or 1) - 1 + change)
        info = state.info | {"multiplicity": unpaired + 1}
        own = parts == part
        masses = reactants.masses[own]
        molecules.append(Atoms(reactants.numbers[own], x[own], masses=masses, info=info))
    return Side.of(list(map(isotopic_formula, molecules)), molecules)
