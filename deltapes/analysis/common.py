"""What the analyses share: a potential with its atoms, and the modes of a Hessian."""

from typing import Any

import numpy as np
from ase import Atoms

from deltapes.arrays import Array
from deltapes.baselines.calculator import as_potential
from deltapes.errors import DataError
from deltapes.frames import as_frames
from deltapes.molecule.geometry import check_positions
from deltapes.molecule.state import stated
from deltapes.potential import Potential
from deltapes.terms import Reordered

#: A molecule is linear if its width is less than this fraction of its length.
LINEAR = 0.01


def resolve(model: Any, atoms: Atoms | None) -> tuple[Potential, Atoms]:
    """Return the model as a potential, and a copy of the atoms or its own rough geometry."""
    potential = as_potential(model)
    if atoms is None:
        if potential.molecule is None:
            raise DataError(f"{potential!r} applies to any molecule: pass the atoms too")
        return potential, Atoms(potential.molecule.numbers, potential.molecule.positions)
    if not isinstance(atoms, Atoms) or len(atoms) < 2:
        raise DataError(f"expected the ASE Atoms of a molecule, not {atoms!r}")
    check_positions(atoms.numbers, atoms.positions[None])
    charge, multiplicity = stated([atoms], "charge"), stated([atoms], "multiplicity")
    if (charge, multiplicity) != (None, None):
        potential = potential.with_state(charge, multiplicity)
    return potential, atoms.copy()


def for_search(potential: Potential, atoms: Atoms) -> Potential:
    """Return the potential matched to these atoms once and for all."""
    orders = as_frames(atoms, potential.molecule).orders
    return Reordered(potential.surface, np.arange(len(atoms)) if orders is None else orders[0])


def internal_modes(hessian: Array, positions: Array, masses: Array) -> tuple[Array, Array]:
    """Solve ``H·mode = curvature · m·mode`` without the translations and rotations.

    Returns the 3N − 6 or 3N − 5 curvatures, ascending, and modes (modes, atoms, 3) with
    ``Σ m·|mode|² = 1``.
    """
    roots = np.repeat(np.sqrt(masses), 3)
    centred = positions - np.average(positions, axis=0, weights=masses)
    length, width = np.linalg.svd(centred - centred.mean(axis=0), compute_uv=False)[:2]
    axes = np.eye(3)[:, None]
    rigid = np.concatenate([axes + 0 * centred, np.cross(axes, centred)]).reshape(6, -1) * roots
    internal = np.linalg.svd(rigid)[2][5 if width < LINEAR * length else 6 :] / roots
    curvatures, vectors = np.linalg.eigh(internal @ hessian @ internal.T)
    return curvatures, (vectors.T @ internal).reshape(len(curvatures), -1, 3)
