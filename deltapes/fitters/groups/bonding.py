"""Which bond graph each frame has, for a potential that applies to any molecule.

- A frame that is a small step from the last call's keeps its graph, whatever its distances.
- Otherwise an intact molecule has its own graph, also if a bond is stretched.
- A frame that is broken or squeezed has the closest graph of its batch, or else of late calls.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from ase.data import covalent_radii
from scipy.cluster.hierarchy import DisjointSet

from deltapes.arrays import Array, Indices, Mask
from deltapes.errors import DataError
from deltapes.fitters.groups.neighbours import close_pairs, squared_distance
from deltapes.jit import kernel
from deltapes.molecule.bonds import BONDED, COLLIDING, FIRM
from deltapes.molecule.following import JUMP
from deltapes.molecule.survey import BRIDGING

#: How many graphs are remembered.
REMEMBERED = 32

Graph = frozenset[tuple[int, int]]
Built = TypeVar("Built")


class Sight(NamedTuple):
    """The bonds that one frame shows, whether they hold it together, and whether atoms collide."""

    graph: Graph
    connected: bool
    squeezed: bool


def perceive(numbers: Indices, x: Array) -> Sight:
    """Bond the closest pairs first, while both have room. A stretched bond must join two pieces."""
    radii = covalent_radii[numbers]
    pairs = np.sort(close_pairs(x, 2 * BRIDGING * radii.max()))
    stretches = np.linalg.norm(np.subtract(*x[pairs.T]), axis=1) / radii[pairs].sum(axis=1)
    order = np.argsort(stretches)[: np.count_nonzero(stretches < BRIDGING)]
    room = np.select([numbers <= 2, numbers <= 10], [1, 4], 8).tolist()
    pieces, bonds, squeezed = DisjointSet(range(len(x))), [], (stretches < COLLIDING).any()
    for (i, j), stretch in zip(pairs[order].tolist(), stretches[order].tolist(), strict=True):
        if not (room[i] and room[j]):
            squeezed |= stretch < FIRM
        elif pieces.merge(i, j) or stretch < BONDED:
            bonds.append((i, j))
            room[i], room[j] = room[i] - 1, room[j] - 1
    return Sight(frozenset(bonds), pieces.n_subsets == 1, bool(squeezed))


class Tracker(Generic[Built]):
    """Sorts frames by their graphs, and keeps what ``build(numbers, bonds)`` makes of each."""

    def __init__(self, build: Callable[[Indices, Indices], Built]) -> None:
        self._build = build
        # Both are replaced and never changed, so that threads may share them.
        self._known: dict[tuple[bytes, Graph], tuple[Indices, Built]] = {}
        self._last: tuple[bytes, Array, list[tuple[Built, Any]]] = b"", np.empty(0), []

    def sort(self, numbers: Indices, positions: Array) -> list[tuple[Built, Any]]:
        """Return what was built for each graph among the frames, with an index of its frames."""
        numbers = np.asarray(numbers, np.int64)
        elements, before, parts = self._last
        same = elements == numbers.tobytes() and before.shape == positions.shape
        if not (same and np.abs(positions - before).max(initial=0) <= JUMP):
            frames = self._graphs(numbers, positions)
            parts = [
                (self.built(numbers, graph), slice(None) if len(frames) == 1 else own)
                for graph, own in frames.items()
            ]
        self._last = numbers.tobytes(), positions.copy(), parts
        return parts

    def built(self, numbers: Indices, graph: Graph) -> Built:
        """Return what was built for a graph."""
        return self._recall(np.asarray(numbers, np.int64), graph)[1]

    def _graphs(self, numbers: Indices, positions: Array) -> dict[Graph, list[int]]:
        recent = [graph for elements, graph in self._known if elements == numbers.tobytes()][::-1]
        frames: dict[Graph, list[int]] = {}
        left, damaged = np.ones(len(positions), dtype=bool), {}

        def claim(graph: Graph) -> None:
            bonds, radii = self._recall(numbers, graph)[0], BONDED * covalent_radii[numbers]
            if (own := _showing(positions, left, bonds, radii)).any():
                frames.setdefault(graph, []).extend(np.flatnonzero(own).tolist())
                left[own] = False

        for graph in recent[:1]:
            claim(graph)
        for frame in (frame for frame in np.flatnonzero(left).tolist() if left[frame]):
            sight, left[frame] = perceive(numbers, positions[frame]), False
            if not self._is_intact(numbers, sight, list(frames), recent):
                damaged[frame] = sight.graph
                continue
            if sight.graph not in frames:
                claim(sight.graph)
            frames.setdefault(sight.graph, []).append(frame)
        choices = list(frames) or recent or [max(damaged.values(), key=len, default=Graph())]
        for frame, seen in damaged.items():
            frames.setdefault(_closest(seen, choices), []).append(frame)
        return frames

    def _is_intact(
        self, numbers: Indices, sight: Sight, batch: list[Graph], recent: list[Graph]
    ) -> bool:
        graph = sight.graph
        if sight.squeezed or any(graph < other for other in batch):
            return False
        if not sight.connected:
            return all(len(graph) >= len(other) for other in batch or recent)
        if any(graph < other for other in recent):
            # An opened ring is another isomer only if there is a surface for it.
            with suppress(DataError):
                return bool(self._recall(numbers, graph))
            return False
        return True

    def _recall(self, numbers: Indices, graph: Graph) -> tuple[Indices, Built]:
        key, known = (numbers.tobytes(), graph), dict(self._known)
        if (entry := known.pop(key, None)) is None:
            bonds = np.array(sorted(graph), dtype=np.int64).reshape(-1, 2)
            entry = bonds, self._build(numbers.copy(), bonds)
        self._known = dict([*known.items(), (key, entry)][-REMEMBERED:])
        return entry


def _closest(seen: Graph, choices: list[Graph]) -> Graph:
    return max(choices, key=lambda graph: len(graph & seen))


@kernel
def _showing(positions: Array, among: Mask, bonds: Indices, radii: Array) -> Mask:
    """Return the frames in which these bonds, and no others, are shorter than their two radii."""
    showing = among.copy()
    for frame in np.flatnonzero(among):
        x = positions[frame]
        if _count_bonded(x, bonds, radii) < len(bonds):
            showing[frame] = False
        else:
            showing[frame] = _count_bonded(x, close_pairs(x, 2 * radii.max()), radii) == len(bonds)
    return showing


@kernel
def _count_bonded(x: Array, pairs: Indices, radii: Array) -> int:
    count = 0
    for p in range(len(pairs)):
        i, j = pairs[p, 0], pairs[p, 1]
        count += squared_distance(x, i, j) < (radii[i] + radii[j]) ** 2
    return count
