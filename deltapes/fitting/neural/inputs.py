"""What a network takes in: invariant polynomials, or the distances themselves."""

import numpy as np

from deltapes.arrays import Array
from deltapes.basis.monomials import Basis, highest_degree, pair_basis
from deltapes.basis.products import full_basis
from deltapes.basis.variables import Distance, Morse, Variables
from deltapes.errors import DataError
from deltapes.molecule.molecule import Molecule

#: The automatic degree rises from 2 to 4 while the basis has at most this many terms.
MOST_TERMS = 150


def invariant_inputs(
    molecule: Molecule, positions: Array, weights: Array, degree: int | str, morse_range: float
) -> tuple[Basis, Variables]:
    """Return the invariant polynomials up to a degree, and their Morse variables.

    The degree matters more than the layers do: below 4, methane has distinct geometries that
    no network can tell apart.
    """
    degree = highest_degree(molecule, 4, MOST_TERMS) if isinstance(degree, str) else degree
    variables = Variables.from_frames(molecule.pair_classes, positions, weights, Morse(morse_range))
    return full_basis(molecule.pair_symmetry, degree), variables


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
    return pair_basis(each, 1), Variables.from_frames(each, positions, weights, Distance())
