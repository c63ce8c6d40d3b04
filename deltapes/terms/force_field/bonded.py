"""The force field's formulas, as flat tables with one row a term."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from deltapes.arrays import Array, Indices
from deltapes.backends.source.tracing import Code
from deltapes.core.term import Result, Term
from deltapes.errors import DataError
from deltapes.terms.force_field.kernels import add_batch, bonded_energy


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

    bounded = crude = True

    @cached_property
    def _tables(self) -> tuple[Any, ...]:
        return tuple(getattr(self, field.name) for field in fields(self))

    @cached_property
    def _atoms(self) -> int:
        return 1 + max(paths.max(initial=0) for paths in (self.bonds, self.angles, self.dihedrals))

    def fill(self, numbers: Indices, positions: Array, result: Result) -> None:
        if positions.shape[1] < self._atoms:
            raise DataError(f"{self!r} needs {self._atoms} atoms, not {positions.shape[1]}")
        add_batch(self._tables, positions, result.energies, result.forces)

    def export(self, code: Code, numbers: Indices, positions: Any, result: Result) -> None:
        energy = code.call(bonded_energy, self._tables, positions.ravel(), result.forces.ravel())
        result.energies[0] = energy + float(self.offset)

    def __repr__(self) -> str:
        return (
            f"<force field of {len(self.bonds)} bonds, {len(self.angles)} angles "
            f"and {len(self.dihedrals)} dihedrals>"
        )
