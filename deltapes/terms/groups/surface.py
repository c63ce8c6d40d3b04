"""A fitted group surface, which applies to any molecule that is made of its kinds of group."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np
from ase.data import atomic_numbers

from deltapes.arrays import Array, Indices
from deltapes.core.batch import Batch
from deltapes.core.limits import Limits
from deltapes.core.sums import Sum
from deltapes.core.term import Result, Term
from deltapes.errors import DataError
from deltapes.molecule.elements import atom_name, formula
from deltapes.molecule.geometry import atom_pairs
from deltapes.molecule.perception import Graph, bonds_of, graphs_of
from deltapes.terms.force_field.parameters import Parameters
from deltapes.terms.formulas import window
from deltapes.terms.groups.contacts import Contacts
from deltapes.terms.groups.sites import Sites
from deltapes.terms.groups.topology import NEAR, Topology
from deltapes.terms.polynomial import Polynomial
from deltapes.terms.subsets import Subsets

#: The room below and above the sites' energies, as a share of their range on that side of the
#: median. Room above can hold no hole.
BELOW, ABOVE = 0.3, 1.0


@dataclass(frozen=True, eq=False, repr=False)
class GroupSurface(Term):
    """``V = offset + force field + Σ contacts + Σ groups' polynomials``.

    Attributes
    ----------
    types : the types of atom, which index the arrays below
    span, polynomials : how many bonds a group may span, and each kind's polynomial by its name
    contacts : (types, types, powers), the coefficients; NaN for a pair that the data lack
    offsets : the numbers, the bonds and the offset of each training molecule
    increments : (types,), what each atom adds to the offset of any other molecule
    shortest : (NEAR + 1, types, types), the least distances of atoms 1, 2, 3 and more bonds apart
    longest : (types, types), the greatest lengths of bonds
    windows : (types, 2), the lowest and highest energy of a site, by the type of its centre
    wall : what a pair gains (eV) far past those distances, as the sites near it may all sink
    bonds : those of the one molecule that the surface is tied to, if it is
    """

    types: tuple[str, ...]
    field: Parameters
    span: int
    polynomials: dict[str, Polynomial]
    contacts: Array
    offsets: tuple[tuple[Indices, Indices, float], ...]
    increments: Array
    shortest: Array
    longest: Array
    windows: Array
    guarded: bool
    bonds: Indices | None = None
    wall: float = 0.0

    def fill(self, numbers: Indices, positions: Array, result: Result) -> None:
        for _, laid_out, frames in self._parts(numbers, positions):
            own = laid_out.run(numbers, positions[frames], result.forces is not None)
            result.energies[frames] = own.energies
            result.activity[frames] = np.maximum(result.activity[frames], own.activity)
            if result.forces is not None:
                result.forces[frames] = own.forces

    @property
    def bounded(self) -> bool:
        return self.guarded

    def unguarded(self) -> Term:
        return replace(self, guarded=False) if self.guarded else self

    def prepared(self, batch: Batch) -> Term:
        """Tie the surface to the bonds of a batch, if its frames all have the same."""
        graphs = list(self._graphs(batch.numbers, batch.positions))
        return self._tied(graphs[0]) if self.bonds is None and len(graphs) == 1 else self

    def extended(self, numbers: Indices, positions: Array) -> Self:
        shortest, longest, windows = map(np.copy, (self.shortest, self.longest, self.windows))
        atoms, pairs = np.arange(len(numbers)), atom_pairs(len(numbers))
        for topology, laid_out, frames in self._parts(numbers, positions):
            limits = Limits.from_frames(np.arange(len(pairs)), positions[frames])
            types, table = topology.indices(self.types), np.full((len(atoms),) * 2, NEAR + 1)
            table[topology.near[:, 0], topology.near[:, 1]] = topology.near[:, 2]
            for first, second in (pairs.T, pairs.T[::-1]):
                hops, ends = table[first, second], (types[first], types[second])
                np.minimum.at(shortest, (hops - 1, *ends), limits.shortest)
                np.maximum.at(longest, ends, limits.longest * (hops == 1))
            sites, centres = (
                laid_out.terms[0].site_energies(positions[frames]),
                topology.sites == atoms,
            )
            for each in np.unique(types[centres]):
                own = sites[:, centres & (types == each)].ravel()
                low, high = window(own, BELOW)[0], window(own, ABOVE)[1]
                windows[each] = min(windows[each, 0], low), max(windows[each, 1], high)
        return replace(self, shortest=shortest, longest=longest, windows=windows)

    def _parts(self, numbers: Indices, positions: Array) -> Iterator[tuple[Topology, Any, Any]]:
        """Yield each molecule among the frames, its terms, and an index of its frames."""
        for graph, frames in (graphs := self._graphs(numbers, positions)).items():
            laid_out = self._laid_out(np.asarray(numbers, np.int64).tobytes(), graph)
            yield *laid_out, slice(None) if len(graphs) == 1 else frames

    def _graphs(self, numbers: Indices, positions: Array) -> dict[Graph, Any]:
        if self.bonds is not None:
            return {self._graph: slice(None)}
        valences = np.tile([9, 0], (len(atomic_numbers), 1))
        for symbol, count in (label.rsplit("X", 1) for label in self.types):
            own = valences[atomic_numbers[symbol]]
            own[:] = min(own[0], int(count)), max(own[1], int(count))
        return graphs_of(numbers, positions, valences[numbers])

    @cached_property
    def _graph(self) -> Graph:
        return frozenset(map(tuple, np.asarray(self.bonds).tolist()))

    @cached_property
    def _tied(self) -> Callable[[Graph], Self]:
        return lru_cache(32)(lambda graph: replace(self, bonds=bonds_of(graph)))

    @cached_property
    def _laid_out(self) -> Callable[[bytes, Graph], tuple[Topology, Sum]]:
        return lru_cache(32)(self._lay_out)

    def _lay_out(self, elements: bytes, graph: Graph) -> tuple[Topology, Sum]:
        """Return a molecule's terms, or name the first of its groups that the data lack."""
        numbers = np.frombuffer(elements, np.int64).copy()
        topology = Topology(numbers, bonds_of(graph))
        for atom, label in enumerate(topology.labels):
            if label not in self.types:
                raise _unseen(numbers, f"atom {label}", [atom])
        groups = {str(kind): atoms for kind, atoms in topology.groups(self.span).items()}
        for kind, atoms in groups.items():
            if kind not in self.polynomials:
                raise _unseen(numbers, f"group {kind}", atoms[0].tolist())
        for a, b in np.argwhere(
            topology.has_contacts(self.types) & np.isnan(self.contacts[..., 0])
        ):
            pair = f"{self.types[a]} and {self.types[b]}"
            raise _unseen(numbers, f"contact of {pair} (more than {NEAR} bonds apart)", [])

        types = topology.indices(self.types)
        own = (offset for *molecule, offset in self.offsets if topology.matches(*molecule))
        field = topology.layout.terms(self.field, next(own, self.increments[types].sum()))
        tables = self.contacts, self.shortest, self.longest, self.guarded, self.wall
        clamped = self.guarded & (topology.sites == np.arange(len(numbers)))
        windows = np.where(clamped[:, None], self.windows[types], [-np.inf, np.inf])
        subsets = Subsets(tuple(self.polynomials[kind] for kind in groups), tuple(groups.values()))
        sites = Sites(subsets, topology.sites, windows)
        return topology, Sum((sites, field, Contacts(types, topology.near, *tables)))

    def __repr__(self) -> str:
        return f"<GroupPIP's force field and polynomials on {len(self.polynomials)} kinds of group>"


def _unseen(numbers: Indices, what: str, atoms: list[int]) -> DataError:
    where = " at " + " ".join(atom_name(numbers[atom], atom) for atom in atoms) if atoms else ""
    return DataError(
        f"{formula(numbers)} has the {what}{where}, which the model never saw: add a molecule "
        "that has it to the fit or, if a bond is broken here, start from an intact geometry"
    )
