"""A classical force field of bonds, angles and dihedrals, as flat tables with one row a term.

Each term's gradient is taken by its bond vectors, and ``pull`` hands that to the atoms. The kernels
keep a geometry in each SIMD lane. Lanes cannot branch, so no formula branches on the geometry.

A new kind of term adds its fields to ``BondedTerms``, with defaults for older files, a formula like
``_bond``, and a loop to ``_block``, which gets the fields in their order. Export then follows by
itself. ``bonded_types.py`` names its parameters, and fitting/force_field fits them.
"""

import math
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.backends.coordinates import cross, dot, in_lanes, pull, vector
from deltapes.backends.jit import borrowing, kernel
from deltapes.backends.routines import Routine
from deltapes.backends.simd import Number, Numbers, spread
from deltapes.core.term import Compiled
from deltapes.errors import DataError
from deltapes.terms.formulas import morse_bond

#: A dihedral fades where sin² of one of its angles is below this, past 161.6°.
FADING = 0.1
#: Keeps the normal of a straight angle from dividing by zero.
TINY = 1e-60
#: The series of arctan t / t in t², the highest power first. It is exact to rounding up to 0.42.
_ARCTANGENT = tuple((-1) ** n / (2 * n + 1) for n in reversed(range(19)))


@dataclass(frozen=True, eq=False, repr=False)
class BondedTerms(Compiled):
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

    def _routine(self, numbers: Indices, singly: bool) -> Routine:
        atoms = 1 + max(paths.max(initial=0) for paths in (self.bonds, self.angles, self.dihedrals))
        if len(numbers) < atoms:
            raise DataError(f"{self!r} needs {atoms} atoms, not {len(numbers)}")
        return Routine(_add, astuple(self))

    def __repr__(self) -> str:
        return (
            f"<force field of {len(self.bonds)} bonds, {len(self.angles)} angles "
            f"and {len(self.dihedrals)} dihedrals>"
        )


@kernel
def _add(box: Any, positions: Array, energies: Array, forces: Array, activity: Indices) -> None:
    in_lanes(_block, box.tables, None, positions, energies, forces)


@borrowing
def _block(
    tables: tuple, x: Numbers, energies: Numbers, forces: Numbers, work: None, wants_forces: bool
) -> None:
    bonds, lengths, bond_k, rates, angles, rests, angle_k, chains, cosines, sines, offset = tables
    energy = spread(0.0)
    for b in range(len(bonds)):
        energy += _bond(x, forces, bonds[b, 0], bonds[b, 1], lengths[b], bond_k[b], rates[b])
    for a in range(len(angles)):
        energy += _angle(x, forces, angles[a, 0], angles[a, 1], angles[a, 2], rests[a], angle_k[a])
    for d in range(len(chains)):
        energy += _dihedral(x, forces, chains[d], cosines[d], sines[d])
    energies[0] = energy + 1.0 * offset  # Lanes take no integer.


@kernel
def _bond(
    x: Numbers, forces: Numbers, i: int, j: int, length: float, k: float, rate: float
) -> Number:
    u = vector(x, i, j)
    r = np.sqrt(dot(u, u))
    if rate > 0:
        energy, slope = morse_bond(r, k / (2 * rate * rate), rate, length)
    else:
        energy, slope = 0.5 * k * (r - length) * (r - length), k * (r - length)
    pull(forces, i, j, slope / r, u)
    return energy


@kernel
def _angle(x: Numbers, forces: Numbers, i: int, j: int, m: int, rest: float, k: float) -> Number:
    u, v = vector(x, j, i), vector(x, j, m)
    uu, vv = dot(u, u), dot(v, v)
    normal = cross(u, v)
    area = np.sqrt(dot(normal, normal) + TINY)
    size = np.sqrt(uu * vv)
    # This is tan((π/2 − θ) / 4), at most 0.42, where the series of the arctangent is short.
    t = dot(u, v) / (size + area + np.sqrt(2.0 * size * (size + area)))
    series = spread(0.0)
    for coefficient in _ARCTANGENT:
        series = series * (t * t) + coefficient
    bend = (math.pi / 2 - rest) - 4.0 * t * series
    slope = k * bend / (area * uu * vv)
    pull(forces, j, i, slope * vv, cross(u, normal))
    pull(forces, j, m, slope * uu, cross(normal, v))
    return 0.5 * k * bend * bend


@kernel
def _fade(square: Number) -> tuple[Number, Number]:
    """Return ``1 − max(0, 1 − sin²θ / FADING)³`` and its derivative by sin²θ."""
    w = max(1.0 - square * (1 / FADING), 0.0)
    return 1.0 - w * w * w, (3 / FADING) * w * w


@borrowing
def _dihedral(x: Numbers, forces: Numbers, atoms: Indices, cosines: Array, sines: Array) -> Number:
    """The gradient of φ is that of Blondel and Karplus, J. Comput. Chem. 17, 1132 (1996)."""
    i, j, k, m = atoms[0], atoms[1], atoms[2], atoms[3]
    u, axis, v = vector(x, i, j), vector(x, j, k), vector(x, k, m)
    p, q = cross(u, axis), cross(axis, v)
    uu, aa, vv = dot(u, u), dot(axis, axis), dot(v, v)
    pp, qq = dot(p, p) + TINY, dot(q, q) + TINY
    length = np.sqrt(aa)
    scale = 1.0 / np.sqrt(pp * qq)
    inverse = 1.0 / (uu * aa * vv)
    cos, sin = dot(p, q) * scale, dot(u, q) * length * scale
    cos_n, sin_n = cos, sin
    energy = slope = spread(0.0)
    for n in range(len(cosines)):
        energy += cosines[n] * cos_n + sines[n] * sin_n
        slope += (n + 1.0) * (sines[n] * cos_n - cosines[n] * sin_n)
        cos_n, sin_n = cos_n * cos - sin_n * sin, sin_n * cos + cos_n * sin
    first, first_slope = _fade(pp * vv * inverse)
    last, last_slope = _fade(qq * uu * inverse)
    ua, va = dot(u, axis), dot(v, axis)
    over_aa = uu * vv * inverse

    twist = slope * first * last * length * scale * scale
    pull(forces, i, j, twist * qq, p)
    pull(forces, k, m, twist * pp, q)
    pull(forces, k, j, twist * qq * ua * over_aa, p)
    pull(forces, k, j, twist * pp * va * over_aa, q)

    # The two fading factors pull on their own angles.
    bend = 2.0 * energy * last * first_slope * ua * vv * inverse
    pull(forces, i, j, bend * aa * vv * inverse, cross(u, p))
    pull(forces, j, k, bend * over_aa, cross(p, axis))
    bend = 2.0 * energy * first * last_slope * va * uu * inverse
    pull(forces, j, k, bend * over_aa, cross(axis, q))
    pull(forces, k, m, bend * aa * uu * inverse, cross(q, v))
    return energy * first * last
