"""Made-up surfaces with closed forms, and frames labelled by them."""

import numpy as np
from ase import Atoms
from ase.build import molecule
from ase.data import covalent_radii
from scipy.spatial.transform import Rotation

import deltapes as dp


class Springs(dp.Potential):
    """Morse springs between all atoms, at rest in a given geometry, as a user would write them.

    Bonds are stiff and other pairs soft, and like pairs share a length, so the surface has the
    symmetry of the molecule.
    """

    def __init__(self, atoms, stiffness=1.0, offset=-4200.0):
        self.molecule = dp.Molecule.from_atoms(atoms)
        self.first, self.second = np.triu_indices(len(atoms), 1)
        lengths = atoms.get_all_distances()[self.first, self.second]
        classes = self.molecule.pair_classes
        self.lengths = (np.bincount(classes, lengths) / np.bincount(classes))[classes]
        radii = covalent_radii[atoms.numbers]
        bonded = self.lengths < 1.3 * (radii[self.first] + radii[self.second])
        self.depths = stiffness * np.where(bonded, 4.0, 0.8)
        self.rates = np.where(bonded, 2.0, 0.7)
        self.offset = offset

    def compute(self, numbers, positions):
        vectors = positions[:, self.first] - positions[:, self.second]
        r = np.linalg.norm(vectors, axis=-1)
        decay = np.exp(-self.rates * (r - self.lengths))
        pulls = (2 * self.depths * self.rates * decay * (1 - decay) / r)[..., None] * vectors
        forces = np.zeros_like(positions)
        np.add.at(forces, (slice(None), self.first), -pulls)
        np.add.at(forces, (slice(None), self.second), pulls)
        return self.offset + (self.depths * (1 - decay) ** 2).sum(axis=1), forces


class LennardJones(dp.Potential):
    """Any atoms, bound as those of argon are, or so many times as strongly."""

    FREE_ATOM = -500.0

    def __init__(self, strength=1.0, free_atom=FREE_ATOM):
        self.depth = 0.01 * strength
        self.free_atom = free_atom

    def compute(self, numbers, positions):
        vectors = positions[:, :, None] - positions[:, None]
        squares = np.square(vectors).sum(axis=-1) + np.diag([np.inf] * positions.shape[1])
        sixths = (3.8**2 / squares) ** 3
        binding = self.depth * (sixths**2 - 2 * sixths).sum(axis=(1, 2)) / 2
        pushes = 12 * self.depth * (sixths**2 - sixths) / squares
        forces = np.einsum("fij,fijk->fik", pushes, vectors)
        return positions.shape[1] * self.free_atom + binding, forces


class Leps(dp.Potential):
    """Three hydrogens by London, Eyring, Polanyi and Sato, with a dispersion ``−c₆ / (r⁶ + 3⁶)``.

    The barrier is near 0.4 eV at this Sato parameter, and is gone at 0.3.
    """

    DEPTH, RATE, LENGTH = 4.746, 1.942, 0.742

    def __init__(self, sato=0.14, dispersion=0.0):
        self.sato = sato
        self.dispersion = dispersion

    def compute(self, numbers, positions):
        arms = np.roll(positions, -1, axis=1) - positions
        r = np.linalg.norm(arms, axis=2)
        # A complex step gives the slopes to rounding.
        stepped = self.energies(r[:, None] + 1e-20j * np.eye(3))
        pulls = (stepped.imag / 1e-20 / r)[..., None] * arms
        return stepped[:, 0].real, pulls - np.roll(pulls, 1, axis=1)

    def energies(self, r):
        decay = np.exp(self.RATE * (self.LENGTH - r))
        singlet = self.DEPTH * (decay**2 - 2 * decay)
        triplet = self.DEPTH * (decay**2 + 2 * decay) / 2 * (1 - self.sato) / (1 + self.sato)
        exchange = (singlet - triplet) / 2
        resonance = np.sqrt(((exchange - np.roll(exchange, 1, axis=-1)) ** 2).sum(axis=-1) / 2)
        return ((singlet + triplet) / 2 - self.dispersion / (r**6 + 3**6)).sum(axis=-1) - resonance


def labelled(name="H2O", frames=60, spread=0.05, seed=0, **springs):
    """Return randomly displaced frames of one of ASE's molecules, labelled by ``Springs``."""
    atoms = name if isinstance(name, Atoms) else molecule(name)
    moves = np.random.default_rng(seed).normal(0, spread, (frames, len(atoms), 3))
    positions = atoms.positions + moves
    labels = Springs(atoms, **springs).compute(atoms.numbers, positions)
    return dp.Dataset(atoms.numbers, positions, *labels)


def flowing_charges(numbers, positions, charge=0, strength=1.0):
    """Return the dipoles of charge that flows between unlike atoms, the less the farther apart."""
    vectors = positions[:, :, None] - positions[:, None]
    flows = np.sign(numbers - numbers[:, None]) * np.exp(1 - np.linalg.norm(vectors, axis=-1))
    charges = 0.3 * strength * flows.sum(axis=2) + charge * numbers / numbers.sum()
    return np.einsum("fa,fak->fk", charges, positions)


def with_dipoles(data, **options):
    """Return the frames in random places and orientations, with ``flowing_charges``."""
    rng = np.random.default_rng(len(data))
    turns = Rotation.random(len(data), rng).as_matrix()
    positions = data.positions @ turns + rng.normal(size=(len(data), 1, 3))
    dipoles = flowing_charges(data.numbers, positions, data.charge or 0, **options)
    return data.replace(positions=positions, forces=data.forces @ turns, dipoles=dipoles)


def numerical_forces(potential, atoms, step=1e-4):
    """Return the forces on ``Atoms`` by central differences of the energy."""
    moves = step * np.eye(3 * len(atoms)).reshape(-1, len(atoms), 3)
    up, down = (
        potential.energy([Atoms(atoms.numbers, atoms.positions + sign * move) for move in moves])
        for sign in (1, -1)
    )
    return ((down - up) / (2 * step)).reshape(-1, 3)
