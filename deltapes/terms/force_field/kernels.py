"""Energies and forces of the bonded terms, with a geometry in each SIMD lane.

A vector is a tuple of three lanes. Each term's gradient is taken by its bond vectors, and
``_pull`` hands that to the atoms. Lanes cannot branch, so no formula here does.
"""

import math
from typing import Any

from deltapes.arrays import Array, Indices
from deltapes.backends.jit import kernel
from deltapes.backends.simd import LANES, aligned_zeros, as_lanes, spread
from deltapes.terms.formulas import morse_bond

#: A dihedral fades where sin² of one of its angles is below this, past 161.6°.
FADING = 0.1
#: Keeps the normal of a straight angle from dividing by zero.
TINY = 1e-60
_ARCTANGENT = tuple((-1) ** n / (2 * n + 1) for n in reversed(range(19)))


@kernel
def _vector(x: Any, start: int, end: int) -> Any:
    i, j = 3 * start, 3 * end
    return x[j] - x[i], x[j + 1] - x[i + 1], x[j + 2] - x[i + 2]


@kernel
def _dot(u: Any, v: Any) -> Any:
    return u[0] * v[0] + u[1] * v[1] + u[2] * v[2]


@kernel
def _cross(u: Any, v: Any) -> Any:
    return u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]


@kernel
def _pull(forces: Any, start: int, end: int, size: Any, direction: Any) -> None:
    """Add the forces of a gradient ``size · direction`` by the vector from start to end."""
    for k in range(3):
        forces[3 * start + k] += size * direction[k]
        forces[3 * end + k] -= size * direction[k]


@kernel
def _bond(x: Any, forces: Any, i: int, j: int, length: float, k: float, rate: float) -> Any:
    u = _vector(x, i, j)
    r = math.sqrt(_dot(u, u))
    if rate > 0:
        energy, slope = morse_bond(r, k / (2 * rate * rate), rate, length)
    else:
        energy, slope = 0.5 * k * (r - length) * (r - length), k * (r - length)
    _pull(forces, i, j, slope / r, u)
    return energy


@kernel
def _angle(x: Any, forces: Any, i: int, j: int, m: int, rest: float, k: float) -> Any:
    u, v = _vector(x, j, i), _vector(x, j, m)
    normal, uu, vv = _cross(u, v), _dot(u, u), _dot(v, v)
    area, size = math.sqrt(_dot(normal, normal) + TINY), math.sqrt(uu * vv)
    # This is tan((π/2 − θ) / 4), at most 0.42, where the series of the arctangent is short.
    t = _dot(u, v) / (size + area + math.sqrt(2.0 * size * (size + area)))
    series = spread(0.0)
    for coefficient in _ARCTANGENT:
        series = series * (t * t) + coefficient
    bend = (math.pi / 2 - rest) - 4.0 * t * series
    slope = k * bend / (area * uu * vv)
    _pull(forces, j, i, slope * vv, _cross(u, normal))
    _pull(forces, j, m, slope * uu, _cross(normal, v))
    return 0.5 * k * bend * bend


@kernel
def _fade(square: Any) -> Any:
    """Return ``1 − max(0, 1 − sin²θ / FADING)³`` and its derivative by sin²θ."""
    w = 1.0 - square * (1 / FADING)
    w = 0.5 * (w + math.sqrt(w * w))
    return 1.0 - w * w * w, (3 / FADING) * w * w


@kernel
def _dihedral(x: Any, forces: Any, atoms: Indices, cosines: Array, sines: Array) -> Any:
    i, j, k, m = atoms[0], atoms[1], atoms[2], atoms[3]
    u, axis, v = _vector(x, i, j), _vector(x, j, k), _vector(x, k, m)
    p, q = _cross(u, axis), _cross(axis, v)
    uu, aa, vv = _dot(u, u), _dot(axis, axis), _dot(v, v)
    pp, qq, length = _dot(p, p) + TINY, _dot(q, q) + TINY, math.sqrt(aa)
    scale, inverse = 1.0 / math.sqrt(pp * qq), 1.0 / (uu * aa * vv)
    cos, sin = _dot(p, q) * scale, _dot(u, q) * length * scale
    cos_n, sin_n = cos, sin
    energy = slope = spread(0.0)
    for n in range(len(cosines)):
        energy += cosines[n] * cos_n + sines[n] * sin_n
        slope += (n + 1.0) * (sines[n] * cos_n - cosines[n] * sin_n)
        cos_n, sin_n = cos_n * cos - sin_n * sin, sin_n * cos + cos_n * sin
    (first, first_slope), (last, last_slope) = _fade(pp * vv * inverse), _fade(qq * uu * inverse)
    over_aa, ua, va = uu * vv * inverse, _dot(u, axis), _dot(v, axis)

    twist = slope * first * last * length * scale * scale
    _pull(forces, i, j, twist * qq, p)
    _pull(forces, k, m, twist * pp, q)
    _pull(forces, k, j, twist * qq * ua * over_aa, p)
    _pull(forces, k, j, twist * pp * va * over_aa, q)

    bend = 2.0 * energy * last * first_slope * ua * vv * inverse
    _pull(forces, i, j, bend * aa * vv * inverse, _cross(u, p))
    _pull(forces, j, k, bend * over_aa, _cross(p, axis))
    bend = 2.0 * energy * first * last_slope * va * uu * inverse
    _pull(forces, j, k, bend * over_aa, _cross(axis, q))
    _pull(forces, k, m, bend * aa * uu * inverse, _cross(q, v))
    return energy * first * last


@kernel
def bonded_energy(tables: Any, x: Any, forces: Any) -> Any:
    """Return the energy of flat coordinates x without the offset, and add the forces."""
    bonds, lengths, bond_k, rates, angles, rests, angle_k, dihedrals, cosines, sines, _ = tables
    energy = spread(0.0)
    for b in range(len(bonds)):
        energy += _bond(x, forces, bonds[b, 0], bonds[b, 1], lengths[b], bond_k[b], rates[b])
    for a in range(len(angles)):
        energy += _angle(x, forces, angles[a, 0], angles[a, 1], angles[a, 2], rests[a], angle_k[a])
    for d in range(len(dihedrals)):
        energy += _dihedral(x, forces, dihedrals[d], cosines[d], sines[d])
    return energy


@kernel
def add_batch(tables: Any, positions: Array, energies: Array, forces: Any) -> None:
    """Add to the energies and, unless they are None, to the forces."""
    frames, size = len(positions), 3 * positions.shape[1]
    flat = positions.reshape(frames, size)
    given, found = aligned_zeros(size), aligned_zeros(size + 1)
    x, pulls = as_lanes(given), as_lanes(found)
    for start in range(0, frames, LANES):
        for lane in range(LANES):
            frame = min(start + lane, frames - 1)
            for c in range(size):
                given[c, lane] = flat[frame, c]
        for c in range(size):
            pulls[c] = spread(0.0)
        pulls[size] = bonded_energy(tables, x, pulls)
        for lane in range(min(LANES, frames - start)):
            energies[start + lane] += tables[-1] + found[size, lane]
            if forces is not None:
                for atom in range(size // 3):
                    for k in range(3):
                        forces[start + lane, atom, k] += found[3 * atom + k, lane]
