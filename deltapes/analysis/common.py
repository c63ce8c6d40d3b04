"""What the analyses share: a potential with its atoms, and the modes of a Hessian."""

from typing import Any

import numpy as np
from ase import Atoms

from deltapes.arrays import Array
from deltapes.core.evaluator import Evaluator
from deltapes.core.potential import Potential, Surface
from deltapes.core.sums import Reordered
from deltapes.errors import DataError
from deltapes.molecule.geometry import check_positions, rigid_motions
from deltapes.terms.calculator import as_potential

#: A molecule is linear if its width is less than this fraction of its length.
LINEAR = 0.01


def resolve(model: Any, atoms: Atoms | None) -> tuple[Potential, Atoms]:
    """Return the model as a potential, and a copy of the atoms or its own rough geometry."""
    potential = as_potential(model)
    if atoms is None:
        if (molecule := potential.molecule) is None:
            raise DataError(f"{potential!r} applies to any molecule: pass the atoms too")
        info = potential._surface.state.info
        return potential, Atoms(molecule.numbers, molecule.positions, info=info)
    if not isinstance(atoms, Atoms) or len(atoms) < 2:
        raise DataError(f"expected the ASE Atoms of a molecule, not {atoms!r}")
    check_positions(atoms.numbers, atoms.positions[None])
    return potential, atoms.copy()


def for_search(potential: Potential, atoms: Atoms) -> Surface:
    """Return the potential matched to these atoms once and for all."""
    evaluator = Evaluator(potential._surface, atoms)
    return Surface(Reordered(evaluator.term, evaluator.batch.order()))


def internal_modes(hessian: Array, positions: Array, masses: Array) -> tuple[Array, Array]:
    """Solve ``H·mode = curvature · m·mode`` without the translations and rotations.

    Returns the 3N − 6 or 3N − 5 curvatures, ascending, and modes (modes, atoms, 3) with
    ``Σ m·|mode|² = 1``.
    """
    roots = np.repeat(np.sqrt(masses), 3)
    length, width = np.linalg.svd(positions - positions.mean(axis=0), compute_uv=False)[:2]
    rigid = rigid_motions(positions).reshape(6, -1) * roots
    internal = np.linalg.svd(rigid)[2][5 if width < LINEAR * length else 6 :] / roots
    curvatures, vectors = np.linalg.eigh(internal @ hessian @ internal.T)
    return curvatures, (vectors.T @ internal).reshape(len(curvatures), -1, 3)
