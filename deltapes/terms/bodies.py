"""The terms of a few monomers, whose atoms stand one monomer after another.

A ``Body`` is a fitted pair, triple or quadruple at short range, and a ``Tail`` a pair's long range.
"""

import math
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import product
from typing import Any, Self

import numpy as np
from scipy.linalg import block_diag

from deltapes.arrays import Array, Indices
from deltapes.backends.coordinates import combination, dot, flattened, in_lanes, pull_combination
from deltapes.backends.jit import borrowing, kernel
from deltapes.backends.routines import Routine
from deltapes.backends.simd import Number, Numbers, spread
from deltapes.core.term import GUARDED, Compiled, Covered, Result, Term, Wrapping
from deltapes.molecule.bonds import is_connected
from deltapes.molecule.geometry import atom_pairs, distances
from deltapes.terms.coulomb import pair_cores
from deltapes.terms.formulas import MARGIN, clamp, core_energy, smooth_step
from deltapes.units import WAVENUMBER

#: The window of a term that has no clamp.
OPEN = -1e300, 1e300, 1.0
#: The lengths (Å) within which a tail's charges and its dispersion level off, as clouds overlap.
CHARGE_DAMPING, DISPERSION_DAMPING = 1.5, 3.0


@dataclass(frozen=True, eq=False, repr=False)
class Body(Wrapping):
    """``V = S · clamp(P) + cores``, the term of one kind of pair, triple or quadruple.

    P is a purified polynomial. Each pair of monomers has a switch s, which falls from 1 to 0 as
    their centroids part. S is the chance that the monomers hold together, if each pair is joined
    with the chance s: for three, ``s₁s₂ + s₁s₃ + s₂s₃ − 2s₁s₂s₃``. So V is exactly 0 once one
    has left.

    Attributes
    ----------
    owners : (atoms,), the monomer of each
    switches : (pairs of monomers, 2), the distances at which each s starts to fall and reaches 0
    window : the two ends of the clamp's identity, and how far its tails reach, eV
    pairs, cores : (cores, 2), atoms that repel by ``c (1 − r / R)³ / r``, and their c and R
    """

    owners: Indices
    switches: Array
    window: tuple[float, float, float] = OPEN
    pairs: Indices | None = None
    cores: Array | None = None

    def switch(self, positions: Array) -> tuple[Array, Array]:
        """Return S (frames,), and its gradient."""
        result = Result.zeros(positions.shape, forces=True)
        result.energies += 1
        self.unguarded()._finish.run(np.ascontiguousarray(positions, np.float64), *result.arrays)
        return result.energies, -result.forces

    def variances(self, numbers: Indices, positions: Array) -> Array | None:
        variances = self.inner.variances(numbers, positions)
        return None if variances is None else variances * self.switch(positions)[0] ** 2

    def draws(self, numbers: Indices, positions: Array) -> Array:
        return self.inner.draws(numbers, positions) * self.switch(positions)[0][:, None]

    @property
    def bounded(self) -> bool:
        return self.window != OPEN

    def with_own_guard(self, covered: Covered) -> Term:
        """Clamp P to its range on the frames that hold together. A pair also gets cores."""
        ((molecule, positions),) = covered
        is_pair = self.owners.max() == 1
        # A cluster has many triples and quadruples, so each gets little room.
        room = MARGIN if is_pair else 200 * WAVENUMBER
        values = self.inner.energies(molecule.numbers, positions)[self.switch(positions)[0] > 0.5]
        window = values.min(initial=0) - room, values.max(initial=0) + room, room
        if not is_pair:
            return replace(self, window=window)
        pairs = atom_pairs(len(self.owners))
        between = np.not_equal(*self.owners[pairs].T)
        # The cores start inside the shortest distances of the data, clear of new frames.
        cores = pair_cores(molecule, 0.9 * distances(positions).min(axis=0))
        return replace(self, window=window, pairs=pairs[between], cores=cores[between])

    def unguarded(self) -> Self:
        return replace(self, window=OPEN, pairs=None, cores=None) if self.bounded else self

    @property
    def monomer_reach(self) -> float:
        return self.switches.max()

    @cached_property
    def _finish(self) -> Routine:
        """The tables start with the weights that give the vectors between the centroids."""
        centroids = np.equal.outer(np.unique(self.owners), self.owners).astype(float)
        centroids /= centroids.sum(axis=1, keepdims=True)
        first, second = atom_pairs(len(centroids)).T
        tables = (
            centroids[first] - centroids[second],
            self.switches,
            _connected_graphs(len(centroids)),
            *map(float, self.window),
            np.empty((0, 2), np.int64) if self.pairs is None else self.pairs,
            np.empty((0, 2)) if self.cores is None else self.cores,
        )
        return Routine(_switched, tables)


@cache
def _connected_graphs(monomers: int) -> Array:
    """Return (graphs, pairs of monomers): the ways to link them all, with 1 for each link."""
    graphs = np.array(list(product((False, True), repeat=math.comb(monomers, 2))))
    return np.array([graph for graph in graphs if is_connected(graph)], dtype=float)


@kernel
def _switched(
    box: Any, positions: Array, energies: Array, forces: Array, activity: Indices
) -> None:
    """Turn the energies and any forces of P into those of V."""
    weights, switches, graphs, low, high, tail, pairs, cores = box.tables
    x, pulls = flattened(positions), flattened(forces)
    s, slopes = np.zeros(len(switches)), np.zeros(len(switches))
    for frame in range(len(x)):
        for link in range(len(switches)):
            arm = combination(x[frame], weights[link])
            r = math.sqrt(dot(arm, arm))
            s[link], slopes[link] = smooth_step(r, switches[link, 1], switches[link, 0])
        switch = _chance(graphs, s)
        value, slope = energies[frame], 1.0
        if (value < low or value > high) and switch > 0:
            activity[frame] = GUARDED
            value, slope = clamp(value, low, high, tail, tail)
        energies[frame] = switch * value
        if len(forces):
            for k in range(x.shape[1]):
                pulls[frame, k] *= switch * slope
            for link in range(len(switches)):
                if slopes[link] < 0:
                    # S is linear in each s, so a step of 1 gives its derivative.
                    kept = s[link]
                    s[link] += 1
                    size = value * slopes[link] * (_chance(graphs, s) - switch)
                    s[link] = kept
                    arm = combination(x[frame], weights[link])
                    r = math.sqrt(dot(arm, arm))
                    pull_combination(pulls[frame], weights[link], size / r, arm)
        repulsion = core_energy(pairs, cores, x[frame], None, 0.0)
        if repulsion > 0:
            energies[frame] += repulsion
            activity[frame] = GUARDED
            if len(forces):
                core_energy(pairs, cores, x[frame], pulls[frame], 1.0)


@kernel
def _chance(graphs: Array, s: Array) -> float:
    """Return the chance that the links form one of some graphs, if each has its chance s."""
    total = 0.0
    for graph in range(len(graphs)):
        chance = 1.0
        for link in range(len(s)):
            chance *= s[link] if graphs[graph, link] > 0 else 1 - s[link]
        total += chance
    return total


@dataclass(frozen=True, eq=False, repr=False)
class Tail(Compiled):
    """``V = Σ k₁ / (r⁴ + a⁴)^¼ − k₄ / (r⁴ + a⁴) − k₆ / (r⁶ + b⁶)`` between two monomers' sites.

    Those are point charges, induction by ions, and dispersion. The sites are a monomer's atoms
    and then its centroid, which gives even a diatomic a quadrupole.

    Attributes
    ----------
    strengths : (3, sites, sites), k₁, k₄ and k₆ in eV and Å
    """

    strengths: Array

    bounded = True

    def _routine(self, numbers: Indices, singly: bool) -> Routine:
        """For each pair of sites, the tables hold the weights of its vector, and its strengths."""
        first, second = self.strengths.shape[1:]
        monomers = (np.vstack([np.eye(n), np.full(n, 1 / n)]) for n in (first - 1, second - 1))
        sites = block_diag(*monomers)  # (sites, atoms), the weights of each atom and centroid
        weights = sites[:first, None] - sites[first:]
        tables = weights.reshape(first * second, -1), self.strengths.reshape(3, -1)
        return Routine(_add_tails, tables)


@kernel
def shapes(square: Number) -> tuple[Number, Number, Number]:
    """Return what k₁, −k₄ and −k₆ multiply at a squared distance."""
    fourth = 1.0 / (square * square + CHARGE_DAMPING**4)
    sixth = 1.0 / (square * square * square + DISPERSION_DAMPING**6)
    return np.sqrt(np.sqrt(fourth)), fourth, sixth


@borrowing
def site_interaction(strengths: Array, pair: int, square: Number) -> tuple[Number, Number]:
    """Return the energy of a pair of sites at a squared distance, and its ``(dV/dr) / r``."""
    first, fourth, sixth = shapes(square)
    coulomb = strengths[0, pair] * first
    induction = strengths[1, pair] * fourth
    dispersion = strengths[2, pair] * sixth
    size = (4.0 * induction - coulomb) * fourth + 6.0 * square * dispersion * sixth
    return coulomb - induction - dispersion, square * size


@borrowing
def _tail_block(
    tables: tuple[Array, Array],
    x: Numbers,
    energies: Numbers,
    forces: Numbers,
    work: None,
    wants_forces: bool,
) -> None:
    weights, strengths = tables
    energy = spread(0.0)
    for pair in range(len(weights)):
        arm = combination(x, weights[pair])
        part, slope = site_interaction(strengths, pair, dot(arm, arm))
        energy += part
        if wants_forces:
            pull_combination(forces, weights[pair], slope, arm)
    energies[0] = energy


@kernel
def _add_tails(
    box: Any, positions: Array, energies: Array, forces: Array, activity: Indices
) -> None:
    in_lanes(_tail_block, box.tables, None, positions, energies, forces)
