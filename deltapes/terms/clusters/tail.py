"""The long range of a pair of monomers: point charges, induction by ions, and dispersion.

``L = Σ k₁ / (r⁴ + a⁴)^¼ − k₄ / (r⁴ + a⁴) − k₆ / (r⁶ + b⁶)``, over all pairs of their sites.
The sites are a monomer's atoms and its centroid, which gives even a diatomic a quadrupole.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.backends.jit import kernel
from deltapes.backends.source.tracing import Code
from deltapes.core.term import NO_FORCES, Result, Term

#: The damping lengths a and b, Å.
NEAR, DISPERSION = 1.5, 3.0


@dataclass(frozen=True, eq=False, repr=False)
class Tail(Term):
    """``strengths`` (3, sites, sites) are k₁, k₄ and k₆. A monomer's last site is its centroid."""

    strengths: Array

    bounded = True

    def fill(self, numbers: Indices, positions: Array, result: Result) -> None:
        _add(
            self.strengths,
            positions,
            result.energies,
            NO_FORCES if result.forces is None else result.forces,
        )

    def export(self, code: Code, numbers: Indices, positions: Any, result: Result) -> None:
        code.call(_add, self.strengths, positions, result.energies, result.forces)


@kernel
def shapes(square: Any) -> tuple[Any, Any, Any]:
    """Return what k₁, −k₄ and −k₆ multiply at a squared distance."""
    fourth = 1 / (square**2 + NEAR**4)
    return np.sqrt(np.sqrt(fourth)), fourth, 1 / (square**3 + DISPERSION**6)


@kernel
def _add(k: Array, x: Array, energies: Array, forces: Array) -> None:
    first, second = k.shape[1] - 1, k.shape[2] - 1
    sites, pulls = np.zeros((first + second + 2, 3)), np.zeros((first + second + 2, 3))
    for frame in range(len(x)):
        _place(x, frame, 0, first, 0, sites, pulls)
        _place(x, frame, first, second, first + 1, sites, pulls)
        for a in range(first + 1):
            for b in range(second + 1):
                other, square = first + 1 + b, 0.0
                for c in range(3):
                    square += (sites[a, c] - sites[other, c]) ** 2
                one, four, six = shapes(square)
                coulomb, induction, dispersion = (
                    k[0, a, b] * one,
                    k[1, a, b] * four,
                    k[2, a, b] * six,
                )
                energies[frame] += coulomb - induction - dispersion
                size = square * ((coulomb - 4 * induction) * four - 6 * square * dispersion * six)
                for c in range(3):
                    pulls[a, c] += size * (sites[a, c] - sites[other, c])
                    pulls[other, c] -= size * (sites[a, c] - sites[other, c])
        if len(forces):
            _return(forces, frame, 0, first, 0, pulls)
            _return(forces, frame, first, second, first + 1, pulls)


@kernel
def _place(
    x: Array, frame: int, atom: int, count: int, site: int, sites: Array, pulls: Array
) -> None:
    """Set a monomer's sites, from this site on, to its atoms and their centroid."""
    for c in range(3):
        total = 0.0
        for n in range(count):
            sites[site + n, c], pulls[site + n, c] = x[frame, atom + n, c], 0.0
            total += x[frame, atom + n, c]
        sites[site + count, c], pulls[site + count, c] = total / count, 0.0


@kernel
def _return(forces: Array, frame: int, atom: int, count: int, site: int, pulls: Array) -> None:
    for n in range(count):
        for c in range(3):
            forces[frame, atom + n, c] += pulls[site + n, c] + pulls[site + count, c] / count
