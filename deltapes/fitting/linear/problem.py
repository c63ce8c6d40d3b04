"""The rows of a linear fit, in blocks, so that a large design matrix is never held whole."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from deltapes.arrays import Array, Indices, Mask

#: A block this large keeps BLAS at full speed.
BLOCK_BYTES = 256 * 2**20


class Block(NamedTuple):
    """Frames that have as many rows each: their energy first, and then any slopes.

    Attributes
    ----------
    frames, rows : (frames,) and (frames, width), their places in the problem
    design, labels : (terms, frames × width) and (frames × width,)
    """

    frames: Indices
    rows: Indices
    design: Array
    labels: Array


@dataclass(frozen=True, eq=False)
class Problem:
    """A linear fit to frames. Energies are in eV, and slopes in eV/bohr.

    Attributes
    ----------
    rows : gives the design (terms, frames, width) and labels (frames, width) of some frames
    widths : (frames,), how many rows each frame has
    datasets : (frames,), the dataset of each. ``rows`` is asked for one dataset and width at a time
    by_atom : the same problem with its slopes along the atoms' axes, if it has one
    """

    rows: Callable[[Indices], tuple[Array, Array]]
    widths: Indices
    terms: int
    datasets: Indices
    by_atom: "Problem | None" = None

    def __getitem__(self, frames: Indices) -> "Problem":
        """Return the problem of some frames alone."""
        return replace(
            self,
            rows=lambda part: self.rows(frames[part]),
            widths=self.widths[frames],
            datasets=self.datasets[frames],
            by_atom=None if self.by_atom is None else self.by_atom[frames],
        )

    @property
    def size(self) -> int:
        """The number of rows."""
        return int(self.widths.sum())

    @cached_property
    def starts(self) -> Indices:
        """The row of each frame's energy."""
        return np.cumsum(self.widths) - self.widths

    @property
    def is_slope(self) -> Mask:
        return np.arange(self.size) > np.repeat(self.starts, self.widths)

    @cached_property
    def whole(self) -> tuple[Array, Array]:
        """The design (terms, rows) and the labels, for a problem that has few rows."""
        design = np.empty((self.terms, self.size))
        labels = np.empty(self.size)
        for block in self.blocks_of(np.arange(len(self.widths)), BLOCK_BYTES // 10):
            rows = block.rows.ravel()
            # A slice is copied several times as fast as a list of columns.
            place = slice(rows[0], rows[-1] + 1) if np.ptp(rows) < len(rows) else rows
            design[:, place] = block.design
            labels[rows] = block.labels
        return design, labels

    @cached_property
    def terms_on_atoms(self) -> list[Indices] | None:
        """The terms that each atom moves, if summing their rows by atom saves half of the work."""
        if self.by_atom is None or self.datasets.any() or not self.is_slope.any():
            return None
        widest = np.argsort(-self.widths, kind="stable")[:8]
        widest = widest[self.widths[widest] == self.widths.max()]
        design, _ = self.by_atom.rows(widest)
        moves = design[:, :, 1:].any(axis=1).reshape(self.terms, -1, 3).any(axis=2)
        work = 1 + 3 * np.sum(moves.mean(axis=0) ** 2)
        if work >= self.widths.max() / 2:
            return None
        return [np.flatnonzero(atom) for atom in np.transpose(moves)]

    def blocks(self) -> Iterable[Block]:
        """Return all rows. Those of a small problem are computed once, and must not be changed."""
        small = 8 * self.terms * self.size <= 2 * BLOCK_BYTES
        return self._kept if small else self.blocks_of(np.arange(len(self.widths)))

    def blocks_of(self, frames: Indices, most: int = BLOCK_BYTES) -> Iterator[Block]:
        """Yield the rows of some frames, in blocks of at most so many bytes."""
        kinds = self.widths[frames] * (self.datasets.max(initial=0) + 1) + self.datasets[frames]
        for kind in np.unique(kinds):
            alike = frames[kinds == kind]
            width = self.widths[alike[0]]
            size = np.clip(most // (8 * self.terms * width), 1, 2048)
            for part in np.split(alike, range(size, len(alike), size)):
                design, labels = self.rows(part)
                rows = self.starts[part, None] + np.arange(width)
                yield Block(part, rows, design.reshape(self.terms, -1), labels.ravel())

    def sample(self, rows: float) -> Indices:
        """Return random frames with about so many rows, the same every time."""
        return sampled_frames(self.widths, rows)

    @cached_property
    def _kept(self) -> list[Block]:
        return list(self.blocks_of(np.arange(len(self.widths))))


def sampled_frames(widths: Indices, rows: float) -> Indices:
    """Return random ones of frames that have these widths, with about so many rows in all."""
    order = np.random.default_rng(0).permutation(len(widths))
    return np.sort(order[: max(np.searchsorted(widths[order].cumsum(), rows, "right"), 2)])
