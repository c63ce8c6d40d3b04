"""Geometries of clusters to label: at random, from rigid walks, and from the ground state.

A *contact* is the least distance between two monomers' atoms, in sums of van der Waals radii.
"""

import warnings
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from ase import Atoms, units
from scipy.spatial.transform import Rotation

from deltapes.analysis.common import PotentialLike
from deltapes.analysis.stationary import minimize
from deltapes.analysis.vibrations import NormalModes
from deltapes.arrays import Array
from deltapes.core.evaluator import Evaluator
from deltapes.core.term import Result
from deltapes.errors import DataError, ExtrapolationWarning
from deltapes.learning.sampling import SOFTEST, displaced, if_possible, sample_walkers
from deltapes.levels.clusters import Monomers, atoms_of
from deltapes.molecule.clusters import Cluster, Monomer
from deltapes.settings import MOST_SAMPLES, random_numbers, require
from deltapes.simulation import stepper
from deltapes.terms.calculator import as_potential
from deltapes.units import HBAR, WAVENUMBER

#: Random monomers are slid together to a contact in one of these ranges: (least, most, share). A
#: pair also needs its long range, which larger clusters take from their pairs.
PAIR_CONTACTS = (0.45, 1.1, 0.7), (1.1, 2.5, 0.18), (2.5, 12.0, 0.12)
LARGER_CONTACTS = (0.52, 0.9, 0.85), (0.9, 1.5, 0.15)
#: A monomer is displaced by up to so many times the width of its ground state's wavefunction.
WIDEST = 1.2
#: Each monomer is moved so many times, and never past this contact, or it would evaporate.
MOVES = 200
LOOSEST = 1.3
#: No frame is kept whose interaction lies above this on the surface (eV): no walker gets there.
HIGHEST = 8000 * WAVENUMBER
#: How far a cluster's walkers lean towards the hottest, as ``sample_walkers`` has it.
BIAS = 1.5


def sample_clusters(
    monomers: Monomers,
    count: int,
    model: PotentialLike | None = None,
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
    if len(monomers) < 2 or not all(isinstance(part, NormalModes | Atoms) for part in monomers):
        raise DataError("a cluster needs two or more monomers, each as NormalModes or as Atoms")
    rng = random_numbers(seed)
    is_pair = len(monomers) == 2
    contacts = PAIR_CONTACTS if is_pair else LARGER_CONTACTS
    if model is None:
        poses = Poses(monomers, count, contacts, rng)
        return [poses.atoms(x) for x in rng.permutation(poses.shaken())]

    bound = []
    wanted = int(walkers * count)
    is_flexible = all(isinstance(part, NormalModes) or len(part) == 1 for part in monomers)
    if wanted and is_flexible and as_potential(model)._surface.term.built_in:
        bound = [lowest_minimum(monomers, model, seed)]
        with if_possible():
            bound += sample_walkers(as_potential(model), bound[0], wanted, np.inf, BIAS, seed)
    bound = bound[:wanted]
    count -= len(bound)
    walked = count // 3 if is_pair else 2 * count // 3

    # Twice as many are drawn as are needed, since some lie too far up the walls.
    poses = Poses(monomers, 2 * count + 10, contacts, rng)
    surface = poses.surface(model)
    drawn = poses.shaken()
    far_apart = drawn + 100 * poses.cluster.owners[:, None]
    heights = surface(drawn).energies - surface(far_apart).energies
    lowest = np.argsort(np.maximum(heights, HIGHEST), kind="stable")
    frames = [*drawn[lowest[: count - walked]], *(atoms.positions for atoms in bound)]
    # Half of the larger clusters are cut from ones twice their size, as they occur in those.
    cut = 0 if is_pair else walked // 2
    for copies, number in (1, walked - cut), (2, cut):
        if number:
            start = Poses([*monomers] * copies, number, LARGER_CONTACTS, rng)
            frames += list(start.walked(model).shaken()[:, : drawn.shape[1]])
    return [poses.atoms(x) for x in rng.permutation(np.array(frames))]


def lowest_minimum(monomers: Monomers, model: PotentialLike, seed: int = 0) -> Atoms:
    """Return the minimum below the lowest end of 50 rigid walks."""
    with warnings.catch_warnings(action="ignore", category=ExtrapolationWarning):
        poses = Poses(monomers, 50, LARGER_CONTACTS, random_numbers(seed)).walked(model)
        ends = poses.positions()
        best = ends[poses.surface(model)(ends).energies.argmin()]
        return minimize(model, poses.atoms(best), fmax=1e-3)


class Poses:
    """Rigid monomers in some frames, each turned at random and slid to a random contact.

    Attributes
    ----------
    shapes : each monomer's positions about its centroid
    turns, places : (frames, monomers, 3, 3) and (frames, monomers, 3)
    """

    def __init__(
        self, monomers: Monomers, count: int, contacts: Sequence, rng: np.random.Generator
    ) -> None:
        images = list(map(atoms_of, monomers))
        self.monomers = monomers
        self.rng = rng
        self.shapes = [atoms.positions - atoms.positions.mean(axis=0) for atoms in images]
        kinds = tuple(
            Monomer.from_frames(atoms.numbers, atoms.positions[None], atoms.info.get("charge", 0))
            for atoms in images
        )
        self.cluster = Cluster(kinds, tuple(range(len(images))))
        self.masses = None
        if any(atoms.has("masses") for atoms in images):
            self.masses = np.concatenate([atoms.get_masses() for atoms in images])
        self.turns = Rotation.random(count * len(images), rng).as_matrix().reshape(count, -1, 3, 3)
        self.places = np.zeros((count, len(images), 3))
        least, most, shares = np.transpose(contacts)
        for monomer in range(1, len(images)):
            ranges = rng.choice(len(shares), count, p=shares)
            self._slide(monomer, np.exp(rng.uniform(np.log(least[ranges]), np.log(most[ranges]))))

    def positions(self, shapes: Sequence[Array] | None = None) -> Array:
        """Return the positions (frames, atoms, 3) of the rigid shapes, or of others."""
        parts = enumerate(shapes or self.shapes)
        return np.hstack([x @ self.turns[:, n] + self.places[:, n, None] for n, x in parts])

    def shaken(self) -> Array:
        """Return the positions, with each monomer displaced along its own modes."""
        shapes = list(self.shapes)
        for monomer, modes in enumerate(self.monomers):
            if isinstance(modes, NormalModes):
                widths = HBAR / np.sqrt(np.maximum(modes.frequencies, SOFTEST) * WAVENUMBER)
                sizes = WIDEST * np.sqrt(self.rng.random((len(self.places), 1))) * widths
                centroid = modes.atoms.positions.mean(axis=0)
                shapes[monomer] = displaced(modes, self.rng.normal(0, sizes)) - centroid
        return self.positions(shapes)

    def walked(self, model: PotentialLike) -> "Poses":
        """Move the monomers by a rigid walk on a surface."""
        stepper.run(RigidWalk(self, self.surface(model)), MOVES * len(self.monomers))
        return self

    def atoms(self, positions: Array) -> Atoms:
        info = {"charge": self.cluster.charge}
        return Atoms(self.cluster.numbers, positions, masses=self.masses, info=info)

    def surface(self, model: PotentialLike) -> Callable[[Array], Result]:
        """Return a function from positions to a model's energies."""
        apart = self.positions()[0] + 10 * self.cluster.owners[:, None]
        term = Evaluator(as_potential(model)._surface, self.atoms(apart)).term
        return partial(term.run, self.cluster.numbers, forces=False)

    def _slide(self, monomer: int, contacts: Array) -> None:
        """Bring a monomer from afar, along a random line through an earlier one, to a contact."""
        count = len(contacts)
        partners = self.rng.integers(monomer, size=count)
        lines = Rotation.random(count, self.rng).apply([1, 0, 0])
        self.places[:, monomer] = self.places[np.arange(count), partners]
        moving = self.cluster.owners == monomer
        placed = self.cluster.owners < monomer
        x = self.positions()
        gaps = x[:, moving, None] - x[:, None, placed]
        radii = self.cluster.radii
        reaches = contacts[:, None, None] * np.add.outer(radii[moving], radii[placed])
        # Two atoms touch where |gap + length · line| = reach. The largest root comes first.
        along = np.einsum("fabk,fk->fab", gaps, lines)
        discriminants = along**2 - np.square(gaps).sum(axis=-1) + reaches**2
        roots = np.where(discriminants > 0, np.sqrt(abs(discriminants)) - along, 0)
        self.places[:, monomer] += roots.max(axis=(1, 2))[:, None] * lines


class RigidWalk(stepper.Rule):
    """Shifts and turns one monomer a step, each frame at its own temperature.

    A move stands by the rule of Metropolis et al. (J. Chem. Phys. 21, 1087, 1953).
    """

    title = "rigid walks"

    def __init__(self, poses: Poses, surface: Callable[[Array], Result]) -> None:
        super().__init__(surface, poses.positions(), poses.rng)
        self.poses = poses
        # At 100 K a cluster stays in its well, and at 600 K it roams.
        self.thermal_energies = units.kB * self.rng.uniform(100, 600, len(self.positions))
        self.heights = surface(self.positions).energies

    def move(self) -> Array:
        poses = self.poses
        self.monomer = (self.step - 1) % len(poses.monomers)
        self.last_places = poses.places.copy()
        self.last_turns = poses.turns.copy()
        shape = len(self.positions), 3
        poses.places[:, self.monomer] += self.rng.normal(0, 0.12, shape)  # Å
        turns = Rotation.from_rotvec(self.rng.normal(0, 0.3, shape))  # Radians.
        poses.turns[:, self.monomer] @= turns.as_matrix()
        return poses.positions()

    def accept(self, moved: Array, result: Result) -> None:
        moving = self.poses.cluster.owners == self.monomer
        radii = self.poses.cluster.radii
        lengths = np.linalg.norm(moved[:, moving, None] - moved[:, None, ~moving], axis=-1)
        contacts = (lengths / np.add.outer(radii[moving], radii[~moving])).min(axis=(1, 2))
        allowed = self.thermal_energies * self.rng.exponential(size=len(moved))
        stands = (contacts < LOOSEST) & (result.energies - self.heights < allowed)
        self.poses.places[~stands] = self.last_places[~stands]
        self.poses.turns[~stands] = self.last_turns[~stands]
        self.heights = np.where(stands, result.energies, self.heights)
