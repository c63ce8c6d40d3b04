"""The partition functions of a rate, as logarithms, and the count of its equivalent saddles.

Molecules are rigid rotors and harmonic oscillators, and energies are counted from the classical
minimum. No partition function holds a symmetry number: ``statistical_factor`` stands for them all.
"""

from typing import NamedTuple

import numpy as np
from ase import Atoms
from scipy.special import logsumexp

from deltapes.analysis.harmonic import aligned, images_of, inertia
from deltapes.analysis.rotation.contours import rigid_partition_function
from deltapes.arrays import Array, Indices
from deltapes.core.term import Term
from deltapes.errors import DataError
from deltapes.molecule import symmetry as groups
from deltapes.molecule.elements import formula
from deltapes.molecule.geometry import internal_modes
from deltapes.molecule.reaction import Side, graph_within
from deltapes.molecule.state import State, electronic_degeneracy, multiplicity_of
from deltapes.units import HBAR, WAVENUMBER

#: The levels (cm⁻¹) and degeneracies of ground terms that spin–orbit coupling splits, by formula
#: and multiplicity. Atoms' are from NIST's Atomic Spectra Database, and molecules' are Huber and
#: Herzberg's constants A.
FINE_STRUCTURE: dict[tuple[str, int], dict[float, int]] = {
    ("B", 2): {0: 2, 15.3: 4},
    ("C", 3): {0: 1, 16.4: 3, 43.4: 5},
    ("O", 3): {0: 5, 158.3: 3, 227.0: 1},
    ("O", 1): {0: 5},
    ("F", 2): {0: 4, 404.1: 2},
    ("Al", 2): {0: 2, 112.1: 4},
    ("Si", 3): {0: 1, 77.1: 3, 223.2: 5},
    ("S", 3): {0: 5, 396.1: 3, 573.6: 1},
    ("Cl", 2): {0: 4, 882.4: 2},
    ("Br", 2): {0: 4, 3685.2: 2},
    ("I", 2): {0: 4, 7603.0: 2},
    ("CH", 2): {0: 2, 28.0: 2},
    ("HO", 2): {0: 2, 139.2: 2},
    ("NO", 2): {0: 2, 123.1: 2},
    ("HS", 2): {0: 2, 377.0: 2},
    ("ClO", 2): {0: 2, 318.0: 2},
}
#: A softer vibration (eV) counts as this, so that a mode that is not bound has many states.
SOFTEST = 1.0 * WAVENUMBER


class Body(NamedTuple):
    """One molecule at its minimum, with the ``quanta`` (eV) and ``modes`` of its vibrations."""

    masses: Array
    positions: Array
    quanta: Array
    modes: Array

    @property
    def is_linear(self) -> bool:
        return len(self.quanta) == self.positions.size - 5

    def log_partition_function(self, kT: Array) -> Array:
        """Return ln Q for each Å³, without the electrons."""
        moving = translation(self.masses, kT)
        if len(self.masses) == 1:
            return moving
        constants = rotational_constants(self.masses, self.positions, self.is_linear)
        if kT.min() < constants.max():
            raise DataError(
                f"below {constants.max() / WAVENUMBER / 0.695:.0f} K a reactant fills only its "
                "lowest rotational levels, and these theories do not apply"
            )
        return moving + rotation(constants, kT) + vibration(self.quanta, kT)


def bodies_of(term: Term, side: Side, masses: Array) -> list[Body]:
    """Return the molecules of a relaxed side."""
    (hessian,) = term.hessians(side.numbers, side.positions[None])
    bodies = []
    for members in side.members:
        x = side.positions[members]
        curvatures: Array = np.zeros(0)
        modes: Array = np.zeros((0, 1, 3))
        if len(members) > 1:
            own = (3 * members[:, None] + np.arange(3)).ravel()
            curvatures, modes = internal_modes(hessian[np.ix_(own, own)], x, masses[members])
        centred = x - masses[members] @ x / masses[members].sum()
        bodies.append(Body(masses[members], centred, HBAR * np.sqrt(abs(curvatures)), modes))
    return bodies


def translation(masses: Array, kT: Array) -> Array:
    """Return ln Q of the centre of mass, for each Å³."""
    return 1.5 * np.log(masses.sum() * kT / (2 * np.pi * HBAR**2))


def vibration(quanta: Array, kT: Array) -> Array:
    """Return ln Q of harmonic oscillators, with their zero-point energy."""
    x = np.maximum(quanta, SOFTEST) / kT[:, None]
    return -np.sum(x / 2 + np.log(-np.expm1(-x)), axis=-1)


def rotation(constants: Array, kT: Array) -> Array:
    """Return ln Q of a rigid rotor."""
    # The quantum term is a series in A / kT. That of a nearly linear saddle ends at a linear rotor.
    a, b, c = constants
    linear = rigid_partition_function(np.array([0, np.sqrt(b * c), 0]), kT)
    if not a:
        return np.log(linear)
    return np.log(np.where(a < 3 * kT, rigid_partition_function(constants, kT.clip(a / 3)), linear))


def rotational_constants(masses: Array, positions: Array, is_linear: bool) -> Array:
    """Return A, B and C in eV. A linear molecule's A is 0."""
    centred = positions - masses @ positions / masses.sum()
    moments = np.linalg.eigvalsh(inertia(masses, centred, centred))
    if is_linear:
        moments[0] = np.inf
    return HBAR**2 / (2 * moments)


def electronic_factor(reactants: Side, state: State, kT: Array) -> Array:
    """Return the saddle's multiplicity over the reactants' electronic partition functions.

    A surface has no spin–orbit coupling, so its reactants lie at the mean of their fine structure.
    """
    logs = [_electrons(atoms, kT) for atoms in reactants.molecules]
    return (state.multiplicity or 1) * np.exp(-np.sum(logs, axis=0))


def _electrons(atoms: Atoms, kT: Array) -> Array:
    term = formula(atoms.numbers), multiplicity_of(atoms)
    split = None if atoms.info["charge"] else FINE_STRUCTURE.get(term)
    levels, degeneracies = np.transpose(list((split or {0: electronic_degeneracy(atoms)}).items()))
    energies = (levels - np.average(levels, weights=degeneracies)) * WAVENUMBER
    return logsumexp(-energies / kT[:, None], b=degeneracies, axis=1)


def statistical_factor(reactants: Side, saddle: Array) -> float:
    """Return how many equivalent saddles lead away from each form of the reactants.

    Forms differ if no rotation turns one's numbered atoms into the other's. Counting them gives the
    ratio of symmetry numbers, with mirror images and with saddles that look alike from both sides
    (Fernández-Ramos et al., Theor. Chem. Acc. 118, 813, 2007).
    """
    forms = 1.0
    for members in reactants.members:
        if len(members) > 1:
            graph = graph_within(reactants.graph, members)
            symmetry = groups.automorphisms(reactants.numbers[members], graph)
            forms *= _forms(reactants.positions[members], symmetry)
    return _forms(saddle, reactants.symmetry) / forms * reactants.pair_share


def _forms(positions: Array, symmetry: Indices) -> float:
    centred = positions - positions.mean(axis=0)
    images = images_of(centred, groups.elements(symmetry))
    gaps = abs(aligned(images, centred, np.ones(len(centred))) - centred).max(axis=(1, 2))
    return len(images) / np.count_nonzero(gaps < 0.02)
