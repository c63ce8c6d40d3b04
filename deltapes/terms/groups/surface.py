"""A fitted group surface, which applies to any molecule that is made of its kinds of group.

It finds a molecule's bonds, and lays out on them a force field, ``Sites`` and ``Contacts``. Its
guard is local: each site's energy is clamped, and each pair of atoms is walled in.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from ase.data import atomic_numbers

from deltapes.arrays import Array, Indices
from deltapes.backends.routines import Routine
from deltapes.core.batch import Batch
from deltapes.core.limits import Limits
from deltapes.core.sums import Sum
from deltapes.core.term import Covered, Term
from deltapes.errors import DataError
from deltapes.molecule.elements import atom_name, formula
from deltapes.molecule.geometry import atom_pairs
from deltapes.molecule.perception import Graph, bonds_of, graphs_of
from deltapes.terms.bonded_types import Parameters
from deltapes.terms.formulas import window
from deltapes.terms.groups.contacts import Contacts
from deltapes.terms.groups.sites import Sites
from deltapes.terms.groups.topology import NEAR, Topology
from deltapes.terms.polynomial import Polynomial
from deltapes.terms.subsets import ALL, Assembled, Frames, remembered

#: The room below and above the sites' energies, as a share of their range on that side of the
#: median. Room above can hold no hole.
BELOW, ABOVE = 0.3, 1.0
#: Farther than any two atoms of a molecule, Å.
FAR = 1e3


@dataclass(frozen=True, eq=False, repr=False)
class GroupSurface(Assembled):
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
    windows : (types, 2), the lowest and highest energy of a site, by the type of its centre.
        These three are None until the surface is given its guard
    bonds : those of the one molecule that the surface is tied to, if it is
    wall : what a pair gains (eV) far past those distances, as the sites near it may all sink
    connected : whether the groups are connected pieces, whose polynomials are in valence variables
    """

    types: tuple[str, ...]
    field: Parameters
    span: int
    polynomials: dict[str, Polynomial]
    contacts: Array
    offsets: tuple[tuple[Indices, Indices, float], ...]
    increments: Array
    shortest: Array | None = None
    longest: Array | None = None
    windows: Array | None = None
    guarded: bool = False
    bonds: Indices | None = None
    wall: float = 0.0
    connected: bool = False

    def _routine(self, numbers: Indices, singly: bool) -> Routine | None:
        if self.bonds is None:
            return None
        _, _, term = self._laid_out(tuple(numbers.tolist()), self._graph)
        return term.routine(numbers, singly)

    def prepared(self, batch: Batch) -> Term:
        """Tie the surface to the bonds of a batch, if its frames all have the same."""
        first, *others = self._graphs(batch.numbers, batch.positions)
        return self._tied(first) if self.bonds is None and not others else self

    @property
    def bounded(self) -> bool:
        return self.guarded

    def with_own_guard(self, covered: Covered) -> Self:
        """Start from ranges that hold nothing, and extend them over each molecule's frames."""
        size = len(self.types)
        surface = replace(
            self,
            shortest=np.full((NEAR + 1, size, size), FAR),
            longest=np.zeros((size, size)),
            windows=np.tile([np.inf, -np.inf], (size, 1)),
        )
        for molecule, positions in covered:
            surface = replace(surface, bonds=molecule.bonds).extended(molecule.numbers, positions)
        # Several sites may sink at once, so the wall is three times as high as the range of any.
        wall = 3 * float(np.diff(surface._ranges[2]).max())
        return replace(surface, guarded=True, bonds=self.bonds, wall=wall)

    def unguarded(self) -> Term:
        return replace(self, guarded=False) if self.guarded else self

    def extended(self, numbers: Indices, positions: Array) -> Self:
        shortest, longest, windows = map(np.copy, self._ranges)
        pairs = atom_pairs(len(numbers))
        for graph, frames in self._graphs(numbers, positions).items():
            topology, sites, _ = self._laid_out(tuple(numbers.tolist()), graph)
            types = topology.indices(self.types)

            limits = Limits.from_frames(np.arange(len(pairs)), positions[frames])
            apart = np.full((len(numbers), len(numbers)), NEAR + 1)
            apart[topology.near[:, 0], topology.near[:, 1]] = topology.near[:, 2]
            for first, second in (pairs.T, pairs.T[::-1]):
                hops = apart[first, second]
                np.minimum.at(shortest, (hops - 1, types[first], types[second]), limits.shortest)
                np.maximum.at(longest, (types[first], types[second]), limits.longest * (hops == 1))

            energies = sites.site_energies(positions[frames])
            for centre in np.unique(types[topology.is_centre]):
                values = energies[:, topology.is_centre & (types == centre)].ravel()
                windows[centre, 0] = min(windows[centre, 0], window(values, BELOW)[0])
                windows[centre, 1] = max(windows[centre, 1], window(values, ABOVE)[1])
        return replace(self, shortest=shortest, longest=longest, windows=windows)

    @property
    def _ranges(self) -> tuple[Array, Array, Array]:
        """``shortest``, ``longest`` and ``windows``, which without a guard hold everything."""
        if self.shortest is None or self.longest is None or self.windows is None:
            size = len(self.types)
            windows = np.tile([-np.inf, np.inf], (size, 1))
            return np.zeros((NEAR + 1, size, size)), np.full((size, size), FAR), windows
        return self.shortest, self.longest, self.windows

    def _layouts(self, numbers: Indices, positions: Array) -> Iterator[tuple[Term, Frames]]:
        for graph, frames in self._graphs(numbers, positions).items():
            _, _, term = self._laid_out(tuple(numbers.tolist()), graph)
            yield term, frames

    def _graphs(self, numbers: Indices, positions: Array) -> Mapping[Graph, Frames]:
        """Return the frames that have each set of bonds."""
        if self.bonds is not None:
            return {self._graph: ALL}
        # The fewest and the most neighbours that each element has in the training molecules.
        valences = np.tile([9, 0], (len(atomic_numbers), 1))
        for symbol, count in (label.rsplit("X", 1) for label in self.types):
            fewest, most = valences[atomic_numbers[symbol]]
            valences[atomic_numbers[symbol]] = min(fewest, int(count)), max(most, int(count))
        graphs = graphs_of(numbers, positions, valences[numbers])
        return dict.fromkeys(graphs, ALL) if len(graphs) == 1 else graphs

    @cached_property
    def _graph(self) -> Graph:
        return frozenset(map(tuple, np.asarray(self.bonds).tolist()))

    @remembered
    def _tied(self, graph: Graph) -> Self:
        return replace(self, bonds=bonds_of(graph))

    @remembered
    def _laid_out(self, elements: tuple[int, ...], graph: Graph) -> tuple[Topology, Sites, Sum]:
        """Return a molecule's topology, its groups' polynomials, and the sum of all its terms."""
        topology = Topology(np.array(elements), bonds_of(graph))
        groups = {
            str(kind): atoms
            for kind, atoms in topology.groups(self.span, self.connected).items()
            # A coupling that the data lack keeps the mean of its prior, which is zero.
            if kind.is_essential or str(kind) in self.polynomials
        }
        self._require_seen(topology, groups)
        types = topology.indices(self.types)
        shortest, longest, windows = self._ranges

        clamped = self.guarded & topology.is_centre
        windows = np.where(clamped[:, None], windows[types], [-np.inf, np.inf])
        polynomials = tuple(self.polynomials[kind] for kind in groups)
        sites = Sites(polynomials, tuple(groups.values()), topology.sites, windows)

        trained = (offset for *molecule, offset in self.offsets if topology.matches(*molecule))
        bonded = topology.layout.terms(self.field, next(trained, self.increments[types].sum()))
        contacts = Contacts(
            types, topology.near, self.contacts, shortest, longest, self.guarded, self.wall
        )
        return topology, sites, Sum((sites, bonded, contacts))

    def _require_seen(self, topology: Topology, groups: dict[str, Indices]) -> None:
        """Name the first of a molecule's atoms, groups or contacts that the data lack."""
        for atom, label in enumerate(topology.labels):
            if label not in self.types:
                raise _unseen(topology.numbers, f"atom {label}", [atom])
        for kind, atoms in groups.items():
            if kind not in self.polynomials:
                raise _unseen(topology.numbers, f"group {kind}", atoms[0].tolist())
        lacking = topology.has_contacts(self.types) & np.isnan(self.contacts[..., 0])
        for a, b in np.argwhere(lacking):
            pair = f"{self.types[a]} and {self.types[b]}"
            raise _unseen(topology.numbers, f"contact of {pair} (more than {NEAR} bonds apart)", [])

    def __repr__(self) -> str:
        return f"<GroupPIP's force field and polynomials on {len(self.polynomials)} kinds of group>"


def _unseen(numbers: Indices, what: str, atoms: list[int]) -> DataError:
    where = " at " + " ".join(atom_name(numbers[atom], atom) for atom in atoms) if atoms else ""
    return DataError(
        f"{formula(numbers)} has the {what}{where}, which the model never saw: add a molecule "
        "that has it to the fit or, if a bond is broken here, start from an intact geometry"
    )
