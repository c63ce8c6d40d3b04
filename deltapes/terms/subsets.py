"""Sums over subsets of the atoms, such as bonded groups or pairs of monomers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.backends.jit import kernel
from deltapes.backends.simd import LANES, aligned_zeros
from deltapes.backends.source.tracing import Code
from deltapes.basis.kernels import energy_block, force_block
from deltapes.basis.program import Form, Program
from deltapes.core.sums import export_on
from deltapes.core.term import NO_FORCES, Result, Term
from deltapes.terms.polynomial import Polynomial

#: So many subsets pass through a term at once, and stay in the cache.
BATCH = 1024


@dataclass(frozen=True, eq=False, repr=False)
class Subsets(Term):
    """``V = Σ p(x[subset])``, with eight subsets of a kind in the SIMD lanes.

    Attributes
    ----------
    polynomials : the p of each kind of subset
    members : for each kind, the atoms (subsets, size) in the order that its p takes them
    """

    polynomials: tuple[Polynomial, ...]
    members: tuple[Indices, ...]

    def fill(self, numbers: Indices, positions: Array, result: Result) -> None:
        result.energies += self.shares(positions, result.forces).sum(axis=1)

    def shares(self, positions: Array, forces: Array | None, weights: Any = None) -> Array:
        """Return each atom's equal share (frames, atoms) of its subsets' energies.

        Any ``forces`` gain those of ``Σ weights·shares``. The weights are 1 unless they are given.
        """
        shares, weights = (
            np.zeros(positions.shape[:2]),
            np.empty((0, 0)) if weights is None else weights,
        )
        _add(*self._tables, positions, shares, weights, NO_FORCES if forces is None else forces)
        return shares

    @cached_property
    def _tables(self) -> tuple[Any, Indices, Indices]:
        """The polynomials' joined tables with their starts and sizes, the runs, and the members."""
        programs, forms = zip(*(each.tables for each in self.polynomials), strict=True)
        rows = [(*program[:-1], *form[:-1]) for program, form in zip(programs, forms, strict=True)]
        starts = np.cumsum([[0] * len(rows[0]), *(list(map(len, row)) for row in rows)], axis=0)
        sizes, offsets = np.array([p.size for p in programs]), np.array([f.offset for f in forms])
        ends = np.cumsum([each.size for each in self.members])
        runs = [
            (each.shape[1], end - each.size, end)
            for each, end in zip(self.members, ends, strict=True)
        ]
        packed = starts, sizes, offsets, *map(np.concatenate, zip(*rows, strict=True))
        return packed, np.array(runs), np.concatenate(self.members, axis=None).astype(np.uint32)


@kernel
def _unpack(packed: Any, kind: int) -> tuple[Program, Form]:
    starts, sizes, offsets, pairs, morse, steps, runs = packed[:7]
    panels, lefts, tiles, rows, rights, entries = packed[7:]
    a, b = starts[kind], starts[kind + 1]
    variables = pairs[a[0] : b[0]], morse[a[1] : b[1]]
    program = Program(*variables, steps[a[2] : b[2]], runs[a[3] : b[3]], sizes[kind])
    dense = panels[a[4] : b[4]], lefts[a[5] : b[5]], tiles[a[6] : b[6]]
    lone = rows[a[7] : b[7]], rights[a[8] : b[8]], entries[a[9] : b[9]]
    return program, Form(*dense, *lone, offsets[kind])


@kernel
def _add(
    packed: Any,
    runs: Indices,
    members: Indices,
    x: Array,
    shares: Array,
    weights: Array,
    forces: Array,
) -> None:
    """``runs`` has the rows (size, start, stop): where each kind lies in the flat ``members``."""
    most, width = packed[1].max(), 3 * runs[:, 0].max()
    nodes, adjoints, slopes = aligned_zeros(most), aligned_zeros(most), aligned_zeros(most)
    block, pulls, sums = aligned_zeros(width), aligned_zeros(width), aligned_zeros(1)
    for run in range(len(runs)):
        size, first, stop = runs[run, 0], runs[run, 1], runs[run, 2]
        program, form = _unpack(packed, run)
        own_adjoints, part = adjoints[: program.size], 1 / size
        for frame in range(len(x)):
            for start in range(first, stop, LANES * size):
                for lane in range(LANES):
                    group = min(start + lane * size, stop - size)
                    for place in range(size):
                        atom = members[group + place]
                        for c in range(3):
                            block[3 * place + c, lane] = x[frame, atom, c]
                if len(forces):
                    force_block(program, form, block, nodes, slopes, sums, own_adjoints, pulls)
                else:
                    energy_block(program, form, block, nodes, slopes, sums)
                for lane in range(min(LANES, (stop - start) // size)):
                    group, weight = start + lane * size, 0.0 if len(weights) else 1.0
                    for place in range(size if len(weights) else 0):
                        weight += part * weights[frame, members[group + place]]
                    for place in range(size):
                        atom = members[group + place]
                        shares[frame, atom] += part * (sums[0, lane] + form.offset)
                        for c in range(3 if len(forces) else 0):
                            forces[frame, atom, c] += weight * pulls[3 * place + c, lane]


@dataclass(frozen=True, eq=False, repr=False)
class Summed(Term):
    """``V = Σ term(x[subset])``, for any term and ``members`` (subsets, size).

    The subsets of all frames pass through the term as one batch, so even a few fill the lanes.
    """

    term: Term
    members: Indices

    def fill(self, numbers: Indices, positions: Array, result: Result) -> None:
        forces = NO_FORCES if result.forces is None else result.forces
        for first in range(0, len(self.members), BATCH):
            members = self.members[first : first + BATCH]
            for start in range(0, len(positions), step := BATCH // len(members)):
                part = slice(start, start + step)
                x = _gathered(positions[part], members)
                pulls = None if result.forces is None else np.zeros(x.shape)
                own = Result(np.zeros(len(x)), pulls, np.zeros(len(x), np.int8))
                self.term.fill(numbers[members[0]], x, own)
                totals = result.energies[part], forces[part], result.activity[part]
                _scatter(
                    members,
                    own.energies,
                    NO_FORCES if pulls is None else pulls,
                    own.activity,
                    *totals,
                )

    def variances(self, numbers: Indices, positions: Array) -> Array | None:
        """The subsets share their coefficients, so their errors add before they are squared."""
        own = self.term.variances(numbers[self.members[0]], _gathered(positions, self.members))
        if own is None:
            return None
        draws = self._draws(numbers, positions)
        scatter = np.maximum(own.reshape(draws.shape[:2]) - np.square(draws).sum(axis=2), 0)
        return scatter.sum(axis=1) + np.square(draws.sum(axis=1)).sum(axis=1)

    def draws(self, numbers: Indices, positions: Array) -> Array:
        return self._draws(numbers, positions).sum(axis=1)

    def _draws(self, numbers: Indices, positions: Array) -> Array:
        own = self.term.draws(numbers[self.members[0]], _gathered(positions, self.members))
        return own.reshape(len(positions), len(self.members), own.shape[1])

    def export(self, code: Code, numbers: Indices, positions: Any, result: Result) -> None:
        for atoms in self.members:
            export_on(self.term, atoms, code, numbers, positions, result)


@kernel
def _gathered(x: Array, members: Indices) -> Array:
    out = np.empty((len(x) * len(members), members.shape[1], 3))
    for frame in range(len(x)):
        for subset in range(len(members)):
            for place in range(members.shape[1]):
                for c in range(3):
                    out[frame * len(members) + subset, place, c] = x[
                        frame, members[subset, place], c
                    ]
    return out


@kernel
def _scatter(
    members: Indices,
    energies: Array,
    forces: Array,
    activity: Indices,
    total_energies: Array,
    total_forces: Array,
    total_activity: Indices,
) -> None:
    for frame in range(len(total_energies)):
        for subset in range(len(members)):
            row = frame * len(members) + subset
            total_energies[frame] += energies[row]
            total_activity[frame] = max(total_activity[frame], activity[row])
            for place in range(members.shape[1] if len(forces) else 0):
                for c in range(3):
                    total_forces[frame, members[subset, place], c] += forces[row, place, c]
