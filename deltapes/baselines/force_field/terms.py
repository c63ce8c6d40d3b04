"""The force field's formulas, as flat tables with one row a term."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from deltapes.arrays import Array, Indices
from deltapes.baselines.force_field.kernels import add_batch
from deltapes.errors import DataError
from deltapes.terms import Term


@dataclass(frozen=True, eq=False, repr=False)
class BondedTerms(Term):
    """``V = offset + Σ bonds + Σ angles + Σ dihedrals``, in eV, Å and radians.

    - A bond is Morse's ``D·(1 − exp(−α(r − rₑ)))²`` with ``D = k / 2α²``. At α = 0 it is the
      limit ``½k(r − rₑ)²``.
    - An angle is ``½k(θ − θₑ)²``.
    - A dihedral is ``s(θ₁)·s(θ₂)·Σ aₙ cos nφ + bₙ sin nφ``. Where one of its two angles is
      straight, φ has no meaning and its gradient diverges. So ``s = 1 − max(0, 1 − 10 sin²θ)³``,
      which is 1 up to 161.6°, takes the term to zero there.

    Attributes
    ----------
    bonds : (bonds, 2) atoms, with ``lengths`` rₑ, ``bond_constants`` k and ``rates`` α
    angles : (angles, 3) atoms, the apex second, with ``rest_angles`` θₑ and ``angle_constants`` k
    dihedrals : (dihedrals, 4) atoms, with ``cosines`` aₙ and ``sines`` bₙ in columns n = 1, 2, …
    """

    bonds: Indices
    lengths: Array
    bond_constants: Array
    rates: Array
    angles: Indices
    rest_angles: Array
    angle_constants: Array
    dihedrals: Indices
    cosines: Array
    sines: Array
    offset: float = 0.0

    bounded = True

    @cached_property
    def _tables(self) -> tuple[Any, ...]:
        return tuple(getattr(self, field.name) for field in fields(self))

    @cached_property
    def _atoms(self) -> int:
        return 1 + max(paths.max(initial=0) for paths in (self.bonds, self.angles, self.dihedrals))

    def accumulate(
        self, numbers: Indices, positions: Array, energies: Array, forces: Array | None
    ) -> None:
        if positions.shape[1] < self._atoms:
            raise DataError(f"{self!r} needs {self._atoms} atoms, not {positions.shape[1]}")
        add_batch(self._tables, positions, energies, forces)

    def __repr__(self) -> str:
        return (
            f"<force field of {len(self.bonds)} bonds, {len(self.angles)} angles "
            f"and {len(self.dihedrals)} dihedrals>"
        )
