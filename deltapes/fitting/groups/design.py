"""The columns of a family's fit: each kind of group's terms, the contacts, and the offsets."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.backends.jit import kernel
from deltapes.basis.design import design_matrix
from deltapes.basis.monomials import Basis
from deltapes.basis.variables import Variables
from deltapes.fitting.linear.fit import Labels, Observed
from deltapes.terms.groups.contacts import POWERS, Contacts
from deltapes.terms.groups.topology import NEAR, Kind, Topology
from deltapes.terms.polynomial import Polynomial

#: So many frames' groups stay in the cache while their columns are summed.
CHUNK = 16


@dataclass(frozen=True, eq=False)
class Family:
    """The labels of several molecules, and their groups.

    Attributes
    ----------
    topologies, molecules : for each dataset of the labels, its bonds and its molecule's number
    span, connected : which groups there are, as in ``Topology.groups``
    """

    labels: Labels
    topologies: Sequence[Topology]
    molecules: Indices
    span: int
    connected: bool

    @cached_property
    def types(self) -> tuple[str, ...]:
        return tuple(sorted({name for topology in self.topologies for name in topology.labels}))

    @cached_property
    def members(self) -> list[dict[Kind, Indices]]:
        """For each dataset, the atoms of each kind of group."""
        return [topology.groups(self.span, self.connected) for topology in self.topologies]

    @cached_property
    def samples(self) -> dict[Kind, Array]:
        """Geometries (groups, size, 3) of each kind, from some frames of each dataset."""
        labels = self.labels
        samples = defaultdict(list)
        by_dataset = np.split(labels.weights, np.cumsum([len(data) for data in labels.datasets]))
        for data, weights, groups in zip(labels.datasets, by_dataset, self.members, strict=False):
            x = data.positions[weights > 1e-3 * np.median(weights)]
            for kind, members in groups.items():
                samples[kind].append(np.concatenate(x[:: len(x) // 50 + 1, members]))
        return {kind: np.vstack(x) for kind, x in sorted(samples.items())}


class GroupTerms(NamedTuple):
    """The terms that one kind of group has."""

    kind: Kind
    basis: Basis
    variables: Variables

    def add_design(self, positions: Array, members: Indices, design: Array) -> None:
        """Add the sums over groups (groups, size) to (terms, frames, 1 or 1 + 3N).

        Each frame has the terms' values and, if there is room, their Cartesian gradients.
        """
        x = np.take(positions, members, axis=1).reshape(-1, members.shape[1], 3)
        slopes = x[0].size if design.shape[2] > 1 else 0
        axes = np.eye(slopes, x[0].size).reshape(1, slopes, *x[0].shape).repeat(len(x), axis=0)
        of_groups = design_matrix(self.basis, self.variables, x, axes)
        coordinates = (1 + 3 * members[..., None] + np.arange(3)).reshape(len(members), -1)
        columns = np.pad(coordinates[:, :slopes], [(0, 0), (1, 0)]).astype(np.uint32)
        _add_columns(of_groups.reshape(*design.shape[:2], -1), columns.ravel(), design)


class FamilyTerms:
    """The columns: each kind's terms, then the contacts, then each molecule's offset.

    Attributes
    ----------
    cuts, size : where the columns of each kind end, and those of the contacts; and all of them
    """

    def __init__(self, family: Family, groups: Sequence[GroupTerms]) -> None:
        self.family = family
        self.groups = groups
        self._seen = np.any([each.has_contacts(family.types) for each in family.topologies], axis=0)
        self._pairs = np.argwhere(np.triu(self._seen))
        self.cuts = np.cumsum([*(len(group.basis) for group in groups), POWERS * len(self._pairs)])
        self.size = int(self.cuts[-1]) + 1 + family.molecules.max()

    def unpack(self, coefficients: Array) -> tuple[dict[str, Polynomial], Array, Array]:
        """Return the polynomials by name, the table of contacts, and the offsets."""
        *groups, contacts, offsets = np.split(coefficients, self.cuts)
        polynomials = {
            str(terms.kind): Polynomial(terms.basis, terms.variables, values.copy(), 0.0)
            for terms, values in zip(self.groups, groups, strict=True)
        }
        contact_table = self._contact_table(contacts)
        contact_table[~self._seen] = np.nan
        return polynomials, contact_table, offsets

    def design(self, frames: Observed) -> Array:
        count, slopes = frames.directions.shape[:2]
        directions = frames.directions.reshape(count, slopes, frames.positions[0].size)
        design = np.empty((self.size, count, 1 + slopes))
        for start in range(0, count, CHUNK):
            chunk = slice(start, start + CHUNK)
            cartesian = self._cartesian(frames.dataset, frames.positions[chunk], slopes > 0)
            design[:, chunk, 0] = cartesian[..., 0]
            if slopes:
                gradients = cartesian[..., 1:].swapaxes(0, 1)
                design[:, chunk, 1:] = (gradients @ directions[chunk].mT).swapaxes(0, 1)
        return design

    def _cartesian(self, dataset: int, positions: Array, gradients: bool) -> Array:
        """Return each column's values and any Cartesian gradients, (terms, frames, 1 or 1 + 3N)."""
        width = 1 + positions[0].size if gradients else 1
        design = np.zeros((self.size, len(positions), width))
        *groups, contacts, offsets = np.split(design, self.cuts)
        for terms, columns in zip(self.groups, groups, strict=True):
            if terms.kind in self.family.members[dataset]:
                terms.add_design(positions, self.family.members[dataset][terms.kind], columns)
        topology = self.family.topologies[dataset]
        types = topology.indices(self.family.types)
        unlimited = np.zeros((NEAR + 1, *self._seen.shape)), np.zeros(self._seen.shape)
        for unit, column in zip(np.eye(len(contacts)), contacts, strict=True):
            term = Contacts(types, topology.near, self._contact_table(unit), *unlimited, False)
            result = term.run(topology.numbers, positions)
            gradient = -result.forces.reshape(len(positions), -1)
            column[:] = np.column_stack([result.energies, gradient])[:, :width]
        offsets[self.family.molecules[dataset], :, 0] = 1
        return design

    def _contact_table(self, coefficients: Array) -> Array:
        contacts = np.zeros((*self._seen.shape, POWERS))
        first, second = self._pairs.T
        contacts[first, second] = contacts[second, first] = coefficients.reshape(-1, POWERS)
        return contacts


@kernel
def _add_columns(groups: Array, columns: Indices, design: Array) -> None:
    """Add (terms, frames, columns of all groups) to those ``columns`` of (terms, frames, all)."""
    for term in range(len(groups)):
        for frame in range(groups.shape[1]):
            for k in range(len(columns)):
                design[term, frame, columns[k]] += groups[term, frame, k]
