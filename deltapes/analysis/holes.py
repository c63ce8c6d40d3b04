"""Where a bare surface plunges below its minimum, and what its guard makes of those places."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from ase import Atoms

from deltapes.analysis.common import resolve
from deltapes.arrays import Array
from deltapes.core.evaluator import Evaluator
from deltapes.errors import DataError
from deltapes.guard.minima import relax, trusted
from deltapes.memory import require_memory
from deltapes.molecule.elements import atom_name
from deltapes.molecule.geometry import atom_pairs, distances
from deltapes.progress import progress
from deltapes.report import Report, table
from deltapes.settings import MOST_RUNS, MOST_SAMPLES, random_numbers, require
from deltapes.units import WAVENUMBER

#: A geometry this far below the minimum is in a hole.
DEPTH = 50 * WAVENUMBER
#: Each pair of atoms is scanned at so many distances.
SCAN_POINTS = 60


@dataclass(frozen=True, eq=False, repr=False)
class Holes(Report):
    """The result of a hole search. It prints in cm⁻¹; its energies are eV above the minimum.

    Attributes
    ----------
    searches : for each kind of search, the bare and the model's own energies of its geometries
    geometries : the holes that lie closest to the minimum, up to 100. Label and fit them to
        mend the bare surface. Each has its ``depth`` and its most ``distorted`` pair in ``info``
    """

    searches: dict[str, tuple[Array, Array]]
    geometries: list[Atoms]

    @property
    def lowest(self) -> float:
        """The lowest energy that the model gave, guard and all, above the start's own minimum."""
        return min(float(own.min()) for _, own in self.searches.values()) - self._start

    @property
    def _start(self) -> float:
        return float(self.searches["minimised"][1][0])

    def __str__(self) -> str:
        header = ["cm⁻¹ above the minimum", "tried", "bare: in holes", "lowest", "model: lowest"]
        rows = [
            (
                name,
                f"{len(own):,}",
                f"{np.mean(bare < -DEPTH):.2%}",
                f"{bare.min() / WAVENUMBER:.3g}",
                round(own.min() / WAVENUMBER),
            )
            for name, (bare, own) in self.searches.items()
        ]
        lines = [
            f"  {atoms.info['distorted']}: {atoms.info['depth'] / WAVENUMBER:.3g} cm⁻¹ deep"
            for atoms in self.geometries[:5]
        ]
        heading = "The nearest holes of the bare surface:" if lines else "No hole was found."
        if self._start > DEPTH:
            heading = (
                f"The minimum lies {self._start / WAVENUMBER:,.0f} cm⁻¹ below that of the start: "
                f"check that it is a real conformer.\n{heading}"
            )
        return "\n".join([table(header, rows), heading, *lines])


def find_holes(
    model: Any,
    atoms: Atoms | None = None,
    *,
    samples: int = 20_000,
    minimisations: int = 30,
    spreads: tuple[float, ...] = (0.4, 0.8, 2.0),
    seed: int = 0,
) -> Holes:
    """Search for holes around a geometry, by default the model's own.

    Atoms are moved at random by each of the ``spreads`` (Å rms), ``samples`` times. Each atom is
    moved along the line to each other, from 0.2 to 10 Å. Some of the random geometries, the lowest
    among them, are then minimised. The minimum is the lowest end of a minimisation that lies within
    the training range and that no guard has changed.

    >>> holes = dp.analysis.find_holes(dft, samples=1000, minimisations=5)
    """
    require("samples", samples, 1, MOST_SAMPLES, whole=True)
    require("minimisations", minimisations, 0, MOST_RUNS, whole=True)
    if np.ndim(spreads) != 1 or len(spreads) == 0:
        raise DataError(f"spreads must be one or more distances in Å, not {spreads!r}")
    for spread in spreads:
        require("each of the spreads", spread, 0, above=True)
    rng = random_numbers(seed)
    potential, atoms = resolve(model, atoms)
    # Each geometry is held three times over.
    count = samples * len(spreads) + SCAN_POINTS * len(atoms) ** 2
    require_memory(
        3 * 24.0 * len(atoms) * count,
        f"a search of {count:,} geometries",
        "use fewer samples",
    )
    evaluator = Evaluator(potential._surface, atoms)
    surface, frames = evaluator.term, evaluator.batch
    bare, numbers = surface.unguarded(), frames.numbers
    home = relax(surface, numbers, frames.positions[0])
    found: dict[str, Array] = {
        f"moved by {spread:g} Å": home + rng.normal(0, spread / 3**0.5, (samples, *home.shape))
        for spread in spreads
    }
    moved = np.concatenate(list(found.values()))
    lowest = np.argsort(surface.energies(numbers, moved))[: minimisations // 5]
    starts = moved[[*lowest, *rng.integers(len(moved), size=minimisations - len(lowest))]]
    found["pair scans"] = _pair_scans(home)
    ends = [relax(surface, numbers, start) for start in progress(starts, "minimising")]
    found["minimised"] = np.array([home, *ends])

    real: Any = (
        trusted(surface, numbers, found["minimised"], evaluator.limits) if evaluator.limits else []
    )
    zero = surface.energies(numbers, np.array([home, *real])).min()
    searches = {
        name: (bare.energies(numbers, x) - zero, surface.energies(numbers, x) - zero)
        for name, x in found.items()
    }
    heights = np.concatenate([bare_heights for bare_heights, _ in searches.values()])
    holes = np.concatenate(list(found.values()))[heights < -DEPTH]
    blocks = np.array_split(holes, len(holes) // 1000 + 1)
    remoteness = np.concatenate([np.linalg.norm(_strains(each, home), axis=1) for each in blocks])
    order = frames.order()
    geometries = []
    for hole in np.argsort(remoteness)[:100]:
        pair = _strains(holes[hole], home).argmax()
        names = "–".join(atom_name(numbers[i], order[i]) for i in atom_pairs(len(order))[pair])
        info = {
            "depth": -heights[heights < -DEPTH][hole],
            "distorted": f"{names} at {distances(holes[hole])[pair]:.2f} Å",
        }
        geometries.append(Atoms(atoms.numbers, holes[hole, np.argsort(order)], info=info))
    return Holes(searches, geometries)


def _strains(positions: Array, home: Array) -> Array:
    return np.abs(np.log(distances(positions) / distances(home)))


def _pair_scans(positions: Array) -> Array:
    lengths = np.geomspace(0.2, 10, SCAN_POINTS)[:, None]
    scans = []
    for fixed, moved in np.argwhere(~np.eye(len(positions), dtype=bool)):
        line = positions[moved] - positions[fixed]
        scan = np.repeat(positions[None], len(lengths), axis=0)
        scan[:, moved] = positions[fixed] + lengths * line / np.linalg.norm(line)
        scans.append(scan)
    return np.concatenate(scans)
