"""Building a guard from a bare surface and the frames that it was fitted to."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from deltapes.arrays import Array, Indices
from deltapes.baselines.coulomb import pair_strengths
from deltapes.guard.bonded import bonded_reference
from deltapes.guard.bowls import bowl_reference
from deltapes.guard.guarded import MARGIN, TAIL, Guarded
from deltapes.guard.limits import Limits
from deltapes.guard.reference import Reference
from deltapes.molecule.bonds import is_connected
from deltapes.molecule.molecule import Molecule
from deltapes.potential import Potential
from deltapes.units import WAVENUMBER


def clamp(bare: Potential, molecule: Molecule, positions: Array) -> Guarded:
    """Return a correction that levels off beyond the values that it takes on its data."""
    energies = bare.compute_energy(molecule.numbers, positions)
    zero = float(np.median(energies))
    return Guarded(bare, Reference(), zero, *window(energies - zero, 0.5), TAIL, start=1.0)


def bound(bare: Potential, molecule: Molecule, positions: Array) -> Guarded:
    """Return a whole surface that is bounded below, and is itself on its data and its minima."""
    limits = Limits.from_frames(molecule, positions)
    energies = bare.compute_energy(molecule.numbers, positions)
    minima = _minima(bare, molecule.numbers, positions, energies, limits)
    if minima:
        positions = np.concatenate([positions, minima])
        energies = np.append(energies, bare.compute_energy(molecule.numbers, np.array(minima)))
    if _keeps_its_bonds(molecule):
        reference, zero = bonded_reference(molecule, positions, energies)
        references = reference.energies(positions)
        low, high = window(energies - zero - references, 0.1)
        low_tail, start = TAIL, max(references.max(), MARGIN) * (1.5 + 20 / len(positions))
    else:
        zero = float(energies.min())
        reference = bowl_reference(molecule, positions, energies - zero)
        low, high = window(energies - zero, 0.1)
        low_tail, start = TAIL, 0.45 * reference.height
        if minima:
            # U is flat around the lowest frames, so the clamp itself must stop at the minimum.
            low, low_tail = -10 * WAVENUMBER, 30 * WAVENUMBER
    strengths = pair_strengths(molecule.numbers)
    reference = replace(reference, cores=np.column_stack([strengths, limits.shortest]))
    return Guarded(bare, reference, zero, low, high, low_tail, start)


def window(values: Array, slack: float) -> tuple[float, float]:
    """Return the range of some values, with room for those that other frames will have."""
    lowest, middle, highest = np.percentile(values, [0, 50, 100])
    room = slack + 20 / len(values)
    return lowest - MARGIN - room * (middle - lowest), highest + MARGIN + room * (highest - middle)


def _minima(
    bare: Potential, numbers: Indices, positions: Array, energies: Array, limits: Limits
) -> list[Array]:
    """Relax the lowest frames: hot data lie far above the minima, which the guard must not move.

    A search that leaves the training range, or falls implausibly far, has found a hole.
    """
    ends = np.array(
        [relax(bare, numbers, x, reach=1.0) for x in positions[np.argsort(energies)[:3]]]
    )
    drops = energies.min() - bare.compute_energy(numbers, ends)
    plausible = drops < 3 * (np.median(energies) - energies.min())
    return [end for end in ends[plausible] if limits.hold(end)]


def relax(surface: Potential, numbers: Indices, start: Array, reach: float = 20.0) -> Array:
    """Return where a quick descent ends, converged or not, within ``reach`` (Å) of its start."""
    (zero,) = surface.compute_energy(numbers, start[None])

    def energy_and_gradient(x: Array) -> tuple[float, Array]:
        energy, forces = surface.compute(numbers, x.reshape(1, -1, 3))
        return energy[0] - zero, -forces.ravel()

    box, options = (
        np.add.outer(start.ravel(), [-reach, reach]),
        {"maxfun": 1000, "gtol": 1e-3, "ftol": 0},
    )
    end = minimize(energy_and_gradient, start.ravel(), jac=True, bounds=box, options=options)
    return end.x.reshape(-1, 3)


def _keeps_its_bonds(molecule: Molecule) -> bool:
    graph = molecule.graphs[0]
    invariant = (graph[molecule.pair_symmetry] == graph).all()
    return len(graph) == 1 or (len(molecule.graphs) == 1 and invariant and is_connected(graph))
