"""Where a bare surface plunges below its minimum, and what its guard makes of those places.

Three searches give geometries: random moves, scans of each pair of atoms, and descents. All are
evaluated with and without the guard, and the holes nearest to the minimum are kept for labelling.
"""

from dataclasses import dataclass
from itertools import permutations

import numpy as np
from ase import Atoms

from deltapes.analysis.common import PotentialLike, resolve
from deltapes.arrays import Array, Indices
from deltapes.core.evaluator import Evaluator
from deltapes.core.minima import relax, trusted
from deltapes.errors import DataError
from deltapes.memory import require_memory
from deltapes.molecule.elements import atom_name
from deltapes.molecule.geometry import atom_pairs, distances
from deltapes.progress import progress
from deltapes.report import Cell, Parts, Report, Table
from deltapes.settings import MOST_RUNS, MOST_SAMPLES, random_numbers, require
from deltapes.units import WAVENUMBER

#: A geometry this far below the minimum is in a hole. Less may be the fit's ordinary error.
DEPTH = 50 * WAVENUMBER
#: Each pair of atoms is scanned at these distances (Å), from a collision to well past any bond.
SCAN = np.geomspace(0.2, 10, 60)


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
        return min(float(guarded.min()) for _, guarded in self.searches.values()) - self._start

    @property
    def _start(self) -> float:
        """The energy of the start's own minimum, which is the first of the minimised geometries."""
        return float(self.searches["minimised"][1][0])

    def _parts(self) -> Parts:
        header = ["cm⁻¹ above the minimum", "tried", "bare: in holes", "lowest", "model: lowest"]
        rows = [
            (
                name,
                Cell.of(len(bare), ","),
                Cell.of(float(np.mean(bare < -DEPTH)), ".2%"),
                Cell.of(bare.min() / WAVENUMBER, ".3g"),
                round(guarded.min() / WAVENUMBER),
            )
            for name, (bare, guarded) in self.searches.items()
        ]
        lines: Parts = [Table(header, rows)]
        if self._start > DEPTH:
            lines.append(
                f"The minimum lies {self._start / WAVENUMBER:,.0f} cm⁻¹ below that of the start: "
                "check that it is a real conformer."
            )
        lines.append(
            "The nearest holes of the bare surface:" if self.geometries else "No hole was found."
        )
        lines += [
            f"  {hole.info['distorted']}: {hole.info['depth'] / WAVENUMBER:.3g} cm⁻¹ deep"
            for hole in self.geometries[:5]
        ]
        return lines


def find_holes(
    model: PotentialLike,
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
    count = samples * len(spreads) + len(SCAN) * len(atoms) ** 2
    require_memory(
        3 * 24.0 * len(atoms) * count, f"a search of {count:,} geometries", "use fewer samples"
    )
    evaluator = Evaluator(potential._surface, atoms)
    term = evaluator.term
    numbers = evaluator.batch.numbers
    home = relax(term, numbers, evaluator.batch.positions[0])
    tried: dict[str, Array] = {
        f"moved by {spread:g} Å": home + rng.normal(0, spread / 3**0.5, (samples, *home.shape))
        for spread in spreads
    }
    moved = np.concatenate(list(tried.values()))
    # A fifth of the descents start from the lowest of those, and the others from any.
    energies = {name: term.energies(numbers, x) for name, x in progress(tried.items(), "trying")}
    lowest = np.argsort(np.concatenate(list(energies.values())))[: minimisations // 5]
    starts = moved[[*lowest, *rng.integers(len(moved), size=minimisations - len(lowest))]]
    tried["pair scans"] = _pair_scans(home)
    ends = [relax(term, numbers, start) for start in progress(starts, "minimising")]
    tried["minimised"] = np.array([home, *ends])

    # Without a training range, no other end can be told from a hole.
    minima = [home]
    if evaluator.limits:
        minima.extend(trusted(term, numbers, tried["minimised"], evaluator.limits))
    zero = term.energies(numbers, np.array(minima)).min()
    bare = term.unguarded()
    energies |= {name: term.energies(numbers, tried[name]) for name in tried.keys() - energies}
    searches = {
        name: (bare.energies(numbers, x) - zero, energies[name] - zero) for name, x in tried.items()
    }
    depths = -np.concatenate([heights for heights, _ in searches.values()])
    holes = np.concatenate(list(tried.values()))[depths > DEPTH]
    order = evaluator.batch.order()
    return Holes(searches, _nearest(holes, depths[depths > DEPTH], home, numbers, order))


def _pair_scans(positions: Array) -> Array:
    """Return the geometries in which one atom is moved along its line to another."""
    pairs = list(permutations(range(len(positions)), 2))
    scans = np.tile(positions, (len(pairs), len(SCAN), 1, 1))
    for scan, (fixed, moved) in zip(scans, pairs, strict=True):
        line = positions[moved] - positions[fixed]
        scan[:, moved] = positions[fixed] + SCAN[:, None] * line / np.linalg.norm(line)
    return np.concatenate(scans)


def _nearest(
    holes: Array, depths: Array, home: Array, numbers: Indices, order: Indices
) -> list[Atoms]:
    """Return the hundred holes whose distances differ least from home's, in the caller's order."""

    def strains(positions: Array) -> Array:
        return np.abs(np.log(distances(positions) / distances(home)))

    # The distances of all holes at once could take more memory than the search did.
    blocks = np.array_split(holes, len(holes) // 1000 + 1)
    remoteness = np.concatenate([np.linalg.norm(strains(block), axis=1) for block in blocks])
    geometries = []
    for hole in np.argsort(remoteness)[:100]:
        pair = strains(holes[hole]).argmax()
        names = "–".join(atom_name(numbers[i], order[i]) for i in atom_pairs(len(order))[pair])
        distorted = f"{names} at {distances(holes[hole])[pair]:.2f} Å"
        atoms = Atoms(numbers, holes[hole], info={"depth": depths[hole], "distorted": distorted})
        geometries.append(atoms[np.argsort(order)])
    return geometries
