"""The linear fit of all groups, contacts and offsets to what the force field leaves."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.data.dataset import Dataset
from deltapes.fitting.groups.polynomials import GroupTerms
from deltapes.fitting.least_squares import Problem
from deltapes.terms.groups.contacts import POWERS, Contacts
from deltapes.terms.groups.topology import NEAR, Kind, Topology
from deltapes.terms.polynomial import Polynomial
from deltapes.units import BOHR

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

    def problem(self, force_weight: float) -> Problem:
        """Return the fit to all parts' frames. A kind's ridge grows tenfold with each degree."""
        slopes = [3 * len(part.target.numbers) * part.target.has_forces for part in self.parts]
        degrees = [terms.basis.degrees for terms in self._terms.values()]
        penalties = np.zeros(self.size)
        penalties[: self._cuts[-2]] = 10.0 ** np.concatenate([own - own.max() for own in degrees])
        penalties[self._cuts[-2] : self._cuts[-1]] = 1.0
        return Problem(
            partial(self._stack, partial(self._rows, force_weight)),
            1 + np.concatenate(slopes) * (force_weight > 0),
            penalties,
            partial(self._stack, self._energies),
        )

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

    def _stack(self, block: Callable, frames: Indices) -> tuple[Array, Array]:
        designs, targets = zip(*(block(*chunk) for chunk in self._chunks(frames)), strict=True)
        return np.hstack(designs), np.concatenate(targets)

    def _chunks(self, frames: Indices) -> Iterator[tuple[int, Indices]]:
        start = 0
        for number, part in enumerate(self.parts):
            own = frames[(start <= frames) & (frames < start + len(part.target))] - start
            yield from ((number, own[at : at + CHUNK]) for at in range(0, len(own), CHUNK))
            start += len(part.target)

    def _energies(self, number: int, frames: Indices) -> tuple[Array, Array]:
        data = self.parts[number].target[frames]
        return self._design(number, data.positions, 1)[..., 0], data.energies

    def _rows(self, force_weight: float, number: int, frames: Indices) -> tuple[Array, Array]:
        part = self.parts[number]
        data = part.target[frames]
        targets = data.energies[:, None]
        if data.forces is not None and force_weight > 0:
            targets = _columns(data.energies, data.forces)
        scales = np.sqrt(part.weights[frames, None]) * np.ones(targets.shape)
        scales[:, 1:] *= BOHR * np.sqrt(force_weight)
        design = self._design(number, data.positions, targets.shape[1])
        design *= scales
        return design.reshape(self.size, -1), (scales * targets).ravel()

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
