"""Geometries of clusters to label: at random, and from rigid walks on a surface."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from ase import Atoms, units
from scipy.spatial.transform import Rotation

from deltapes.analysis.stationary import minimize
from deltapes.analysis.vibrations import NormalModes
from deltapes.arrays import Array
from deltapes.core.evaluator import Evaluator
from deltapes.errors import DataError, ExtrapolationWarning
from deltapes.molecule.clusters import Cluster
from deltapes.molecule.monomers import Monomer
from deltapes.settings import MOST_SAMPLES, random_numbers, require
from deltapes.terms.calculator import as_potential
from deltapes.units import HBAR, WAVENUMBER
from deltapes.workflows.ground_state import quietly, sample_walkers
from deltapes.workflows.sampling import SOFTEST, displaced

#: Random monomers are slid together to a contact in one of these ranges, with these shares.
PAIR_CONTACTS = (0.45, 1.1, 0.7), (1.1, 2.5, 0.18), (2.5, 12.0, 0.12)
LARGER_CONTACTS = (0.52, 0.9, 0.85), (0.9, 1.5, 0.15)
#: A monomer is displaced by up to so many times the width of its ground state's wavefunction.
WIDEST = 1.2
#: The temperatures (K) of the walks, their length, and the contact that a monomer may not pass.
COLDEST, HOTTEST, STEPS, LOOSEST = 100.0, 600.0, 400, 1.3
#: No frame is kept whose interaction lies above this on the surface, eV.
HIGHEST = 8000 * WAVENUMBER
#: So many walks seek the minimum, and so strongly do the walkers lean to the uncertain ones.
STARTS, BIAS = 50, 1.5


def sample_clusters(
    monomers: Sequence[NormalModes | Atoms],
    count: int,
    model: Any = None,
    *,
    walkers: float = 0.25,
    seed: int = 0,
) -> list[Atoms]:
    """Return clusters of some monomers, whose atoms stand one monomer after another.

    The monomers are turned at random and slid together, and each is displaced as in its zero-point
    motion. With a ``model``, a third of the pairs or two thirds of the larger clusters come from
    rigid Monte Carlo walks on it instead, and no frame is far up its walls.

    >>> water = dp.analysis.normal_modes(dp.pretrained("h2o-ccsdt"))
    >>> dimers = dp.workflows.sample_clusters([water, water], 20)

    Parameters
    ----------
    monomers : the ``NormalModes`` of each. ``Atoms`` stay rigid, as an atomic ion does
    model : a potential or a quick ASE calculator that applies to any cluster of them
    walkers : with a fitted ``model`` and no rigid molecule, this share of the frames are the
        cluster's minimum and walkers of its ground state, which bind more strongly than any other
    """
    require("count", count, 1, MOST_SAMPLES, whole=True)
    require("walkers", walkers, 0, 0.9)
    if len(monomers) < 2 or not all(isinstance(m, NormalModes | Atoms) for m in monomers):
        raise DataError("a cluster needs two or more monomers, each as NormalModes or as Atoms")
    rng, size, found = random_numbers(seed), len(monomers), list[Atoms]()
    if (wanted := int(walkers * count)) and _can_walk(model, monomers):
        minimum = lowest_minimum(monomers, model, seed)
        visited = quietly(sample_walkers, model, minimum, wanted, np.inf, BIAS, seed)
        found = [minimum, *visited][:wanted]
    count -= len(found)
    walked = 0 if model is None else count * min(size - 1, 2) // 3
    contacts = PAIR_CONTACTS if size == 2 else LARGER_CONTACTS
    poses = _Poses.random(monomers, count if model is None else 2 * count + 10, contacts, rng)
    frames = [poses.shaken(rng)]
    if model is not None:
        surface = poses.surface(model)
        heights = surface(frames[0]) - surface(frames[0] + 100 * poses.cluster.owners[:, None])
        lowest = np.argsort(np.maximum(heights, HIGHEST), kind="stable")
        frames = [frames[0][lowest[: count - walked]], *(each.positions[None] for each in found)]
    # Half of the larger clusters are cut from ones twice their size, as they occur in those.
    cut = walked // 2 * (size > 2)
    for copies, number in (1, walked - cut), (2, cut):
        if number:
            start = _Poses.random([*monomers] * copies, number, LARGER_CONTACTS, rng)
            frames.append(start.walked(model, rng).shaken(rng)[:, : frames[0].shape[1]])
    return [poses.atoms(x) for x in rng.permutation(np.concatenate(frames))]


def lowest_minimum(monomers: Sequence[NormalModes | Atoms], model: Any, seed: int = 0) -> Atoms:
    """Return the minimum below the lowest of some rigid walks."""
    rng = random_numbers(seed)
    with warnings.catch_warnings(action="ignore", category=ExtrapolationWarning):
        poses = _Poses.random(monomers, STARTS, LARGER_CONTACTS, rng).walked(model, rng)
        best = poses.positions()[np.argmin(poses.surface(model)(poses.positions()))]
        return minimize(model, poses.atoms(best), fmax=1e-3)


def _can_walk(model: Any, monomers: Sequence[NormalModes | Atoms]) -> bool:
    flexible = all(isinstance(each, NormalModes) or len(each) == 1 for each in monomers)
    return flexible and model is not None and as_potential(model)._surface.term.built_in


class _Poses:
    """Where each monomer of some frames lies, and how it is turned."""

    def __init__(self, monomers: Sequence[Any], count: int, rng: np.random.Generator) -> None:
        self.monomers, images = monomers, [getattr(each, "atoms", each) for each in monomers]
        self.shapes = [each.positions - each.positions.mean(axis=0) for each in images]
        kinds = (
            Monomer.from_frames(a.numbers, a.positions[None], a.info.get("charge", 0))
            for a in images
        )
        self.cluster = Cluster(tuple(kinds), tuple(range(len(images))))
        weighed = any(each.has("masses") for each in images)
        self.masses = np.concatenate([each.get_masses() for each in images]) if weighed else None
        self.turns = Rotation.random(count * len(images), rng).as_matrix().reshape(count, -1, 3, 3)
        self.places = np.zeros((count, len(images), 3))

    @classmethod
    def random(
        cls, monomers: Sequence[Any], count: int, ranges: Any, rng: np.random.Generator
    ) -> "_Poses":
        """Slide each monomer from afar towards one of those before it, to a random contact."""
        poses, (lows, highs, shares), frames = (
            cls(monomers, count, rng),
            np.transpose(ranges),
            np.arange(count),
        )
        for monomer in range(1, len(monomers)):
            chosen = rng.choice(len(shares), count, p=shares)
            contacts = np.exp(rng.uniform(np.log(lows[chosen]), np.log(highs[chosen])))
            start = poses.places[frames, rng.integers(monomer, size=count)]
            lines = Rotation.random(count, rng).apply([1, 0, 0])
            poses.places[:, monomer] = start
            x, owners, radii = poses.positions(), poses.cluster.owners, poses.cluster.radii
            gaps = x[:, owners == monomer, None] - x[:, None, owners < monomer]
            reaches = contacts[:, None, None] * np.add.outer(
                radii[owners == monomer], radii[owners < monomer]
            )
            along = np.einsum("fabk,fk->fab", gaps, lines)
            room = along**2 - np.square(gaps).sum(axis=-1) + reaches**2
            lengths = np.where(room > 0, np.sqrt(abs(room)) - along, 0).max(axis=(1, 2))
            poses.places[:, monomer] += lengths[:, None] * lines
        return poses

    def positions(self, shapes: Sequence[Array] | None = None) -> Array:
        parts = enumerate(shapes or self.shapes)
        return np.hstack([x @ self.turns[:, n] + self.places[:, n, None] for n, x in parts])

    def shaken(self, rng: np.random.Generator) -> Array:
        """Return the positions, with each monomer displaced along its own modes."""
        shapes, count = list(self.shapes), len(self.places)
        for n, modes in enumerate(self.monomers):
            if isinstance(modes, NormalModes):
                widths = HBAR / np.sqrt(np.maximum(modes.frequencies, SOFTEST) * WAVENUMBER)
                sizes = WIDEST * np.sqrt(rng.random((count, 1))) * widths
                shapes[n] = displaced(modes, rng.normal(0, sizes)) - modes.atoms.positions.mean(
                    axis=0
                )
        return self.positions(shapes)

    def atoms(self, x: Array) -> Atoms:
        return Atoms(
            self.cluster.numbers, x, masses=self.masses, info={"charge": self.cluster.charge}
        )

    def surface(self, model: Any) -> Any:
        """Return a function from positions to a model's energies."""
        apart = self.positions()[0] + 10 * self.cluster.owners[:, None]
        term = Evaluator(as_potential(model)._surface, self.atoms(apart)).term
        return lambda x: term.energies(self.cluster.numbers, x)

    def walked(self, model: Any, rng: np.random.Generator) -> "_Poses":
        """Move the rigid monomers by Metropolis's rule, each frame at its own temperature."""
        surface, (count, size, _) = self.surface(model), self.places.shape
        heats, energies = units.kB * rng.uniform(COLDEST, HOTTEST, count), surface(self.positions())
        for step in range(STEPS * size // 2):
            n, before = step % size, (self.places.copy(), self.turns.copy())
            self.places[:, n] += rng.normal(0, 0.12, (count, 3))
            self.turns[:, n] @= Rotation.from_rotvec(rng.normal(0, 0.3, (count, 3))).as_matrix()
            trial = surface(x := self.positions())
            owners, radii = self.cluster.owners == n, self.cluster.radii
            lengths = np.linalg.norm(x[:, owners, None] - x[:, None, ~owners], axis=-1)
            stays = (lengths / np.add.outer(radii[owners], radii[~owners])).min(
                axis=(1, 2)
            ) < LOOSEST
            back = ~(stays & (trial - energies < heats * rng.exponential(size=count)))
            self.places[back], self.turns[back] = before[0][back], before[1][back]
            energies = np.where(back, energies, trial)
        return self
