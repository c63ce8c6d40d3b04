"""The one interface: a potential gives the energy and the forces of geometries."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.data.dataset import Dataset
from deltapes.errors import warn_of
from deltapes.frames import Frames, Geometries, as_frames
from deltapes.guard.limits import Limits, no_limits, tally
from deltapes.molecule.matching import restore_hessian
from deltapes.molecule.molecule import Molecule

if TYPE_CHECKING:
    from deltapes.analysis.errors import Evaluation
    from deltapes.simulation.calculator import PotentialCalculator
    from deltapes.terms import Sum


class Potential(ABC):
    """A potential energy surface, in eV and Å. A subclass writes ``compute`` alone.

    ``x`` is an ``Atoms``, a list of them, a ``Dataset``, or an array (atoms, 3) or
    (frames, atoms, 3). Arrays are in the atom order of ``molecule``. The others are matched to
    it, and their results come back in their own order.
    """

    #: The elements, bonds and symmetry; None if the potential applies to any molecule.
    molecule: Molecule | None = None
    #: The distances that the training data cover; None if there are none.
    limits: Limits | None = None
    #: Whether several threads may compute at once.
    thread_safe: bool = False

    @abstractmethod
    def compute(self, numbers: Indices, positions: Array) -> tuple[Array, Array]:
        """Return the energies (frames,) and forces of positions (frames, atoms, 3), unchecked."""

    def compute_energy(self, numbers: Indices, positions: Array) -> Array:
        """Return the energies alone. Override this where that is faster."""
        return self.compute(numbers, positions)[0]

    def compute_hessian(self, numbers: Indices, positions: Array) -> Array:
        """Return the Hessian of one geometry, by fourth-order differences of the forces."""
        step, size = 0.003, positions.size
        moves = step * np.multiply.outer([2, 1, -1, -2], np.eye(size))
        forces = self.compute(numbers, positions + moves.reshape(4 * size, -1, 3))[1]
        hessian = np.tensordot([1, -8, 8, -1], np.reshape(forces, moves.shape), 1) / (12 * step)
        return (hessian + hessian.T) / 2

    def energy(self, x: Geometries) -> Any:
        """Return the energy of one geometry, or an array for many."""
        surface = self.surface
        frames = as_frames(x, surface.molecule)
        energies = surface.watch(surface.compute_energy, frames)
        return float(energies[0]) if frames.single else energies

    def energy_and_forces(self, x: Geometries) -> tuple[Any, Array]:
        """Return the energy and forces (atoms, 3) of one geometry, or arrays for many."""
        surface = self.surface
        frames = as_frames(x, surface.molecule)
        energies, forces = surface.watch(surface.compute, frames)
        forces = frames.restore(forces)
        return (float(energies[0]), forces[0]) if frames.single else (energies, forces)

    def hessian(self, x: Geometries) -> Array:
        """Return the second derivatives (3N, 3N) of one geometry, or an array for many."""
        surface = self.surface
        frames = as_frames(x, surface.molecule)
        hessians = surface.watch(
            lambda numbers, many: [surface.compute_hessian(numbers, each) for each in many], frames
        )
        if frames.orders is not None:
            hessians = list(map(restore_hessian, hessians, frames.orders))
        return hessians[0] if frames.single else np.array(hessians)

    def calculator(self) -> "PotentialCalculator":
        """Return an ASE calculator that follows this potential, also through a refit."""
        from deltapes.simulation.calculator import PotentialCalculator

        return PotentialCalculator(self)

    def evaluate(
        self, data: Dataset, unit: str = "cm-1", force_unit: str = "meV/Å"
    ) -> "Evaluation":
        """Return the errors on labelled frames, as a report that prints and plots."""
        from deltapes.analysis.errors import evaluate

        return evaluate(self, data, unit, force_unit)

    def save(self, path: str | Path, note: str = "") -> None:
        """Write the potential to an HDF5 file that ``deltapes.load`` reads."""
        from deltapes.storage.files import save

        save(self, path, note)

    @property
    def bare(self) -> "Sum":
        """The same surface without any guard."""
        from deltapes.terms import Sum

        return Sum(self.bare_terms, self.molecule, self.limits)

    def __add__(self, other: object) -> "Sum":
        from deltapes.terms import Sum

        return Sum.of(self, other) if isinstance(other, Potential) else NotImplemented

    # The rest is how potentials compose. A subclass rarely needs any of it.

    @property
    def surface(self) -> "Potential":
        """This potential as it is now, which a later fit does not change."""
        return self

    @property
    def bare_terms(self) -> tuple["Potential", ...]:
        """What this potential sums, without any guard."""
        return (self,)

    def with_state(self, charge: int | None, multiplicity: int | None) -> "Potential":
        """Return the potential for an electronic state, which matters to calculators alone."""
        return self

    def screened(self, reach: float) -> "Potential":
        """Return the potential without any tail that variables of this range (Å) cannot cancel."""
        return self

    def guarded_on(self, numbers: Indices, positions: Array) -> "Potential | None":
        """Return the potential with its guards widened to these frames; None if it needs one."""
        return self

    def watch(
        self, compute: Callable[[Indices, Array], Any], frames: Frames, warn: Callable = warn_of
    ) -> Any:
        """Compute, but refuse what is no geometry, and warn of what is far from the data."""
        fault = (self.limits or no_limits(len(frames.numbers))).fault(frames)
        before = tally.count
        result = compute(frames.numbers, frames.positions)
        if fault or tally.count != before:
            warn(fault or "a geometry is so far from the training data that the guard acts")
        return result

    def accumulate(
        self, numbers: Indices, positions: Array, energies: Array, forces: Array | None
    ) -> None:
        """Add to the energies and, unless they are None, to the forces."""
        if forces is None:
            energies += self.compute_energy(numbers, positions)
        else:
            own_energies, own_forces = self.compute(numbers, positions)
            energies += own_energies
            forces += own_forces
