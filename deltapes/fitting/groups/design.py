"""The linear fit of all groups, contacts and offsets to what the force field leaves."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.data.dataset import Dataset
from deltapes.fitting.groups.polynomials import GroupTerms
from deltapes.fitting.linear.noise import Noise, Variances
from deltapes.fitting.linear.problem import Problem
from deltapes.fitting.linear.solving import penalties
from deltapes.fitting.pip.rows import directions_and_labels, widths
from deltapes.terms.groups.contacts import POWERS, Contacts
from deltapes.terms.groups.topology import NEAR, Kind, Topology
from deltapes.terms.polynomial import Polynomial

#: So many frames' groups stay in the cache while their columns are summed.
CHUNK = 16


@dataclass(frozen=True)
class Part:
    """One dataset's labels less the force field, with its weights and its molecule's number."""

    topology: Topology
    target: Dataset
    weights: Array
    molecule: int


class Design:
    """The columns of the fit: each kind's terms, then the contacts, then each molecule's offset.

    ``degrees`` are those of ordinary groups and, if there are to be any, of far ones.
    """

    def __init__(self, parts: Sequence[Part], degrees: Sequence[int], morse_range: float) -> None:
        self.parts, self.span = parts, NEAR + len(degrees) - 1
        self.types = tuple(sorted({label for part in parts for label in part.topology.labels}))
        self._groups = [part.topology.groups(self.span) for part in parts]
        samples = defaultdict(list)
        for part, groups in zip(parts, self._groups, strict=True):
            x = part.target.positions[part.weights > 1e-3 * np.median(part.weights)]
            for kind, members in groups.items():
                samples[kind].append(np.concatenate(x[:: len(x) // 50 + 1, members]))
        self._terms: dict[Kind, GroupTerms] = {
            kind: GroupTerms(kind, degrees[max(kind.hops) > NEAR], np.vstack(own), morse_range)
            for kind, own in sorted(samples.items())
        }
        seen = np.any([part.topology.has_contacts(self.types) for part in parts], axis=0)
        self._unseen, self._pairs = ~seen, np.argwhere(np.triu(seen))
        sizes = [len(terms.basis) for terms in self._terms.values()]
        self._cuts = np.cumsum([*sizes, POWERS * len(self._pairs)])
        self.size = int(self._cuts[-1]) + 1 + max(part.molecule for part in parts)

    @cached_property
    def problem(self) -> Problem:
        """The fit to all parts' frames."""
        counts = np.concatenate([widths(part.target) for part in self.parts])
        return Problem(self._stack, counts, self.size)

    @property
    def penalties(self) -> Array:
        """Each column's share of a ridge. The offsets have none."""
        own = [penalties(terms.basis.degrees) for terms in self._terms.values()]
        contacts, offsets = np.diff([*self._cuts[-2:], self.size])
        return np.concatenate([*own, np.ones(contacts), np.zeros(offsets)])

    def prior(self, noise: Noise) -> Variances:
        """Return the columns' variances: each kind has its own, which changes with the degree."""
        described = [terms.traits() for terms in self._terms.values()]
        powers = np.tile(np.arange(POWERS), len(self._pairs))
        kinds = np.repeat(np.arange(len(described) + 1), np.diff([0, *self._cuts]))
        degrees = np.concatenate([*(terms.basis.degrees for terms in self._terms.values()), powers])
        which = np.eye(len(described) + 1)[kinds]
        general = np.pad(np.vstack(described), [(0, len(powers)), (0, 0)])
        traits = np.column_stack(
            [general, which, which * (degrees[:, None] - 2) / 2, 2 * which[:, -1]]
        )
        traits = np.pad(traits, [(0, self.size - len(traits)), (1, 0)])
        traits[:, 0] = 3

        sample = self.problem.blocks_of(self.problem.sample(2000))
        squares = np.sum([np.square(block.design).mean(axis=1) for block in sample], axis=0)
        base = np.full(self.size, 3.0)
        shares = 0.2**degrees / np.bincount(kinds)[kinds]
        base[: len(kinds)] = np.log(shares / np.maximum(squares[: len(kinds)], 1e-6))
        return Variances(base + 2 * np.log(noise.spread), traits)

    def unpack(self, coefficients: Array) -> tuple[dict[str, Polynomial], Array, Array]:
        """Return the polynomials by name, the table of contacts, and the offsets."""
        *groups, contacts, offsets = np.split(coefficients, self._cuts)
        polynomials = {
            str(kind): Polynomial(terms.basis, terms.variables, own.copy(), 0.0)
            for (kind, terms), own in zip(self._terms.items(), groups, strict=True)
        }
        table = self._contact_table(contacts)
        table[self._unseen] = np.nan
        return polynomials, table, offsets

    def _stack(self, frames: Indices) -> tuple[Array, Array]:
        designs, labels = zip(*(self._rows(*chunk) for chunk in self._chunks(frames)), strict=True)
        return np.concatenate(designs, axis=1), np.concatenate(labels)

    def _chunks(self, frames: Indices) -> Iterator[tuple[int, Indices]]:
        start = 0
        for number, part in enumerate(self.parts):
            own = frames[(start <= frames) & (frames < start + len(part.target))] - start
            yield from ((number, own[at : at + CHUNK]) for at in range(0, len(own), CHUNK))
            start += len(part.target)

    def _rows(self, number: int, frames: Indices) -> tuple[Array, Array]:
        data = self.parts[number].target[frames]
        directions, labels = directions_and_labels(data)
        if data.forces is None:
            return self._design(number, data.positions, 1), labels
        design = self._design(number, data.positions, 1 + data.positions[0].size)
        slopes = design[..., 1:].swapaxes(0, 1) @ directions.reshape(*directions.shape[:2], -1).mT
        return np.concatenate([design[..., :1], slopes.swapaxes(0, 1)], axis=2), labels

    def _design(self, number: int, positions: Array, width: int) -> Array:
        """Return each column's values and, unless ``width`` is 1, gradients."""
        design, topology = np.zeros((self.size, len(positions), width)), self.parts[number].topology
        *groups, contacts, offsets = np.split(design, self._cuts)
        for (kind, terms), own in zip(self._terms.items(), groups, strict=True):
            if kind in self._groups[number]:
                terms.add_design(positions, self._groups[number][kind], own)
        atoms, size = (topology.indices(self.types), topology.near), len(self.types)
        unlimited = np.zeros((NEAR + 1, size, size)), np.zeros((size, size))
        for unit, own in zip(np.eye(len(contacts)), contacts, strict=True):
            term = Contacts(*atoms, self._contact_table(unit), *unlimited, guarded=False)
            result = term.run(topology.numbers, positions)
            own[:] = _columns(result.energies, result.forces)[:, :width]
        offsets[self.parts[number].molecule, :, 0] = 1
        return design

    def _contact_table(self, coefficients: Array) -> Array:
        table, (a, b) = np.zeros((*self._unseen.shape, POWERS)), self._pairs.T
        table[a, b] = table[b, a] = coefficients.reshape(-1, POWERS)
        return table


def _columns(energies: Array, forces: Array) -> Array:
    """Return each frame's energy and gradient in one row."""
    return np.column_stack([energies, -forces.reshape(len(forces), -1)])
