"""The features of a family's fit: each kind of group's terms, the contacts, and the offsets."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np
from scipy.special import gammaln

from deltapes.arrays import Array, Indices
from deltapes.backends.jit import kernel
from deltapes.basis.design import design_matrix
from deltapes.basis.monomials import Basis, Product, table
from deltapes.basis.variables import Morse, Variables
from deltapes.fitting.linear.fit import Features, Labels, Observed, penalties
from deltapes.fitting.linear.noise import Variances
from deltapes.molecule.geometry import atom_pairs, pair_permutation
from deltapes.molecule.symmetry import orbits
from deltapes.terms.groups.contacts import POWERS, Contacts
from deltapes.terms.groups.topology import LARGEST, NEAR, Kind, Topology
from deltapes.terms.polynomial import Polynomial

#: So many frames' groups stay in the cache while their columns are summed.
CHUNK = 16


class GroupTerms:
    """The invariant sums of the monomials that touch every atom of a group.

    A monomial on fewer atoms belongs to a smaller group, so none is counted twice. ``degree`` is
    that of four atoms; three have two more and a pair four, as their terms are so few.
    ``samples`` (groups, size, 3) centre and scale the variables.
    """

    def __init__(self, kind: Kind, degree: int, samples: Array, morse_range: float) -> None:
        self.kind = kind
        orders = [order for order, image in kind.images().items() if image == kind]
        symmetry = np.array([pair_permutation(np.array(order)) for order in orders])
        self.variables = Variables.from_frames(
            orbits(symmetry), samples, np.ones(len(samples)), Morse(morse_range)
        )
        size = len(kind.labels)
        self.basis = _touching_basis(atom_pairs(size), symmetry, degree + 2 * (LARGEST - size))

    def traits(self) -> Array:
        """Return (terms, traits): what tells the size of a coefficient in any kind of group."""
        powers = (self.basis.leaders[..., None] == np.arange(len(self.kind.hops))).sum(axis=1)
        by_hops = np.equal.outer(self.kind.hops, np.arange(1, NEAR + 2)) * 1.0
        return np.column_stack(
            [
                self.basis.degrees - 2,
                np.full(len(powers), len(self.kind.labels) - 2),
                gammaln(powers + 1).sum(axis=1),
                np.log(self.basis.sizes),
                powers @ np.log(self.variables.deviation / self.variables.mean / 0.05),
                powers @ by_hops,
                (powers > 0) @ by_hops,
            ]
        )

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
    """The columns of the fit: each kind's terms, then the contacts, then each molecule's offset.

    Parameters
    ----------
    topologies, molecules : for each dataset of the labels, its bonds and its molecule's number
    degrees : those of ordinary groups and, if there are to be any, of far ones
    """

    def __init__(
        self,
        labels: Labels,
        topologies: Sequence[Topology],
        molecules: Indices,
        degrees: Sequence[int],
        morse_range: float,
    ) -> None:
        self.labels = labels
        self.topologies = topologies
        self.molecules = molecules
        self.span = NEAR + len(degrees) - 1
        self.types = tuple(sorted({name for topology in topologies for name in topology.labels}))
        self._groups = [topology.groups(self.span) for topology in topologies]
        samples = defaultdict(list)
        by_dataset = np.split(labels.weights, np.cumsum([len(data) for data in labels.datasets]))
        for data, weights, groups in zip(labels.datasets, by_dataset, self._groups, strict=False):
            x = data.positions[weights > 1e-3 * np.median(weights)]
            for kind, members in groups.items():
                samples[kind].append(np.concatenate(x[:: len(x) // 50 + 1, members]))
        self._kinds = [
            GroupTerms(kind, degrees[-1 if max(kind.hops) > NEAR else 0], np.vstack(x), morse_range)
            for kind, x in sorted(samples.items())
        ]
        self._seen = np.any([topology.has_contacts(self.types) for topology in topologies], axis=0)
        self._pairs = np.argwhere(np.triu(self._seen))
        sizes = [len(terms.basis) for terms in self._kinds]
        self._cuts = np.cumsum([*sizes, POWERS * len(self._pairs)])
        self._size = int(self._cuts[-1]) + 1 + molecules.max()

    def features(self) -> Features:
        """Return the columns with their prior. The offsets are all but free, and have no ridge."""
        powers = np.tile(np.arange(POWERS), len(self._pairs))
        degrees = np.concatenate([*(terms.basis.degrees for terms in self._kinds), powers])
        # Each kind has its own variance, which changes with the degree. Contacts are the last kind.
        kinds = np.repeat(np.arange(len(self._cuts)), np.diff([0, *self._cuts]))
        of_kind = np.eye(len(self._cuts))[kinds]
        general = np.vstack([terms.traits() for terms in self._kinds])
        general = np.pad(general, [(0, len(powers)), (0, 0)])
        traits = np.column_stack(
            [general, of_kind, of_kind * (degrees[:, None] - 2) / 2, 2 * of_kind[:, -1]]
        )
        traits = np.pad(traits, [(0, self._size - len(traits)), (1, 0)])
        traits[:, 0] = 3

        # A kind's terms share the labels' variance, and each degree has a fifth of the last one's.
        problem = self.labels.problem(self._design, self._size)
        sample = problem.blocks_of(problem.sample(2000))
        squares = np.sum([np.square(block.design).mean(axis=1) for block in sample], axis=0)
        shares = 0.2**degrees / np.bincount(kinds)[kinds]
        base = np.full(self._size, 3.0)
        base[: len(kinds)] = np.log(shares / np.maximum(squares[: len(kinds)], 1e-6))

        ridges = [penalties(terms.basis.degrees) for terms in self._kinds]
        ridges += [np.ones(len(powers)), np.zeros(self._size - len(kinds))]
        return Features(self._design, Variances(base, traits), np.concatenate(ridges))

    def unpack(self, coefficients: Array) -> tuple[dict[str, Polynomial], Array, Array]:
        """Return the polynomials by name, the table of contacts, and the offsets."""
        *groups, contacts, offsets = np.split(coefficients, self._cuts)
        polynomials = {
            str(terms.kind): Polynomial(terms.basis, terms.variables, values.copy(), 0.0)
            for terms, values in zip(self._kinds, groups, strict=True)
        }
        contact_table = self._contact_table(contacts)
        contact_table[~self._seen] = np.nan
        return polynomials, contact_table, offsets

    def _design(self, frames: Observed) -> Array:
        count, slopes = frames.directions.shape[:2]
        directions = frames.directions.reshape(count, slopes, frames.positions[0].size)
        design = np.empty((self._size, count, 1 + slopes))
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
        design = np.zeros((self._size, len(positions), width))
        *groups, contacts, offsets = np.split(design, self._cuts)
        for terms, columns in zip(self._kinds, groups, strict=True):
            if terms.kind in self._groups[dataset]:
                terms.add_design(positions, self._groups[dataset][terms.kind], columns)
        topology = self.topologies[dataset]
        types = topology.indices(self.types)
        unlimited = np.zeros((NEAR + 1, *self._seen.shape)), np.zeros(self._seen.shape)
        for unit, column in zip(np.eye(len(contacts)), contacts, strict=True):
            term = Contacts(types, topology.near, self._contact_table(unit), *unlimited, False)
            result = term.run(topology.numbers, positions)
            gradient = -result.forces.reshape(len(positions), -1)
            column[:] = np.column_stack([result.energies, gradient])[:, :width]
        offsets[self.molecules[dataset], :, 0] = 1
        return design

    def _contact_table(self, coefficients: Array) -> Array:
        contacts = np.zeros((*self._seen.shape, POWERS))
        first, second = self._pairs.T
        contacts[first, second] = contacts[second, first] = coefficients.reshape(-1, POWERS)
        return contacts


def _touching_basis(pairs: Indices, symmetry: Indices, degree: int) -> Basis:
    ends = list(map(set, pairs.tolist()))
    images = symmetry.tolist()
    leaders: dict[Product, int] = {}
    orbit: dict[Product, int] = {}
    for power in range(1, degree + 1):
        for monomial in combinations_with_replacement(range(len(pairs)), power):
            if len(set().union(*(ends[v] for v in monomial))) > pairs.max():
                leader = min(tuple(sorted(image[v] for v in monomial)) for image in images)
                orbit[monomial] = leaders.setdefault(leader, len(leaders))
    terms = np.arange(len(leaders))[:, None]
    return Basis(table(list(orbit), degree), np.array(list(orbit.values())), terms)


@kernel
def _add_columns(groups: Array, columns: Indices, design: Array) -> None:
    """Add (terms, frames, columns of all groups) to those ``columns`` of (terms, frames, all)."""
    for term in range(len(groups)):
        for frame in range(groups.shape[1]):
            for k in range(len(columns)):
                design[term, frame, columns[k]] += groups[term, frame, k]
