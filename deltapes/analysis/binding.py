"""MOVED."""

from ase import Atoms

from deltapes.core.potential import Potential


def monomers_of(potential: Potential, atoms: Atoms) -> list[Atoms]:  # MOVED: use domain.monomers
    return potential.domain.monomers(atoms)
