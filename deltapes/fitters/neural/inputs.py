"""What a network takes in: invariant polynomials, or the distances themselves."""

import math

import numpy as np

from deltapes.arrays import Array
from deltapes.errors import DataError
from deltapes.fitters.pip.basis import Basis, full_basis, pair_basis
from deltapes.fitters.pip.variables import Variables, class_moments
from deltapes.molecule.geometry import atom_pairs, distances
from deltapes.molecule.molecule import Molecule
from deltapes.molecule.symmetry import order

#: The automatic degree rises from 2 to 4 while the basis has at most this many terms.
MOST_TERMS = 150


def invariant_inputs(
    molecule: Molecule, positions: Array, weights: Array, degree: int | str, morse_range: float
) -> tuple[Basis, Variables]:
    """Return the invariant polynomials up to a degree, and their Morse variables.

    The degree matters more than the layers do: below 4, methane has distinct geometries that
    no network can tell apart.
    """
    variables = Variables.from_frames(molecule, positions, weights, morse_range)
    if not isinstance(degree, str):
        return full_basis(molecule.pair_symmetry, degree), variables
    basis = full_basis(molecule.pair_symmetry, 2)
    for higher in (3, 4):
        monomials = math.comb(len(variables.pairs) + higher, higher)
        if max(len(basis), monomials // order(molecule.symmetry)) > MOST_TERMS:
            break
        if len(larger := full_basis(molecule.pair_symmetry, higher)) <= MOST_TERMS:
            basis = larger
    return basis, variables


def distance_inputs(
    molecule: Molecule, positions: Array, weights: Array
) -> tuple[Basis, Variables]:
    """Return each distance as a term of its own, if no symmetry relates any two."""
    classes = molecule.pair_classes
    if classes.max() + 1 < len(classes):
        raise DataError(
            f"a network on bare distances would break the symmetry of {molecule}: "
            'use inputs="pip", or give the symmetry up with symmetry=[]'
        )
    each = np.arange(len(classes))
    moments = class_moments(distances(positions), each, weights)
    return pair_basis(each, 1), Variables(atom_pairs(len(molecule.numbers)), math.inf, *moments)
