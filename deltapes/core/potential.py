"""The one interface: a potential gives the energy and the forces of geometries.

Every method of ``Potential`` works on its ``_surface``: an immutable term with its domain. A user's
subclass writes ``compute``, which becomes a term. Built-in ones supply their surface directly.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms

from deltapes.arrays import Array, Indices
from deltapes.core.accuracy import Evaluation, evaluate
from deltapes.core.batch import Geometries
from deltapes.core.calculator import PotentialCalculator
from deltapes.core.domain import AnyAtoms, Domain, OneMolecule
from deltapes.core.evaluator import Evaluator, Parts
from deltapes.core.limits import require_geometries
from deltapes.core.saving import save
from deltapes.core.sums import Reordered, Sum
from deltapes.core.term import Result, Term
from deltapes.core.validation import Certainty, Validation
from deltapes.data.dataset import Dataset
from deltapes.errors import DataError
from deltapes.molecule.molecule import Molecule
from deltapes.molecule.state import State
from deltapes.storable import Storable

#: ``by_order`` has a column for each order that ``fitting/clusters/purified.py`` can fit.
HIGHEST_ORDER = 4


class Potential(ABC):
    """A potential energy surface, in eV and Å. A subclass writes ``compute`` alone.

    ``x`` is an ``Atoms``, a list of them, a ``Dataset``, or an array (atoms, 3) or
    (frames, atoms, 3). Arrays are in the atom order of ``molecule``. The others are matched to
    it, and their results come back in their own order.

    >>> energy, forces = ethanol.energy_and_forces(molecule("CH3CH2OH"))
    """

    #: The elements, bonds and symmetry; None if the potential applies to other molecules too.
    molecule: Molecule | None = None
    #: How active learning ended; None for a potential that had no target.
    validation_: Validation | Certainty | None = None
    #: What a Δ-model corrects; None for any other potential.
    baseline_: "Potential | None" = None

    @abstractmethod
    def compute(self, numbers: Indices, positions: Array) -> tuple[Array, Array]:
        """Return the energies (frames,) and forces of positions (frames, atoms, 3), unchecked."""

    def energy(self, x: Geometries) -> Any:
        """Return the energy of one geometry, or an array for many."""
        surface = self._surface
        shortcut = surface._shortcut
        if shortcut and type(x) is np.ndarray and (found := shortcut.run(x, False)):
            return found[0]
        evaluator = Evaluator(surface, x)
        energies = evaluator.run(forces=False).energies
        return energies.item() if evaluator.batch.single else energies

    def energy_and_forces(self, x: Geometries) -> tuple[Any, Array]:
        """Return the energy and forces (atoms, 3) of one geometry, or arrays for many."""
        surface = self._surface
        shortcut = surface._shortcut
        if shortcut and type(x) is np.ndarray and (found := shortcut.run(x)):
            return found
        evaluator = Evaluator(surface, x)
        result = evaluator.run()
        forces = evaluator.batch.restore(result.forces)
        if evaluator.batch.single:
            return result.energies.item(), forces[0]
        return result.energies, forces

    def hessian(self, x: Geometries) -> Array:
        """Return the second derivatives (3N, 3N) of one geometry, or an array for many."""
        evaluator = Evaluator(self._surface, x)
        return evaluator.batch.as_given(evaluator.hessians())

    def dipole(self, x: Geometries) -> Array:
        """Return the dipole moment (3,) of one geometry in e·Å, or an array for many.

        A model has dipoles if its data or its baseline had. An ion's are about the origin.
        """
        evaluator = Evaluator(self._surface, x)
        return evaluator.batch.as_given(evaluator.dipole_moments())

    def uncertainty(self, x: Geometries) -> Any:
        """Return the standard deviation (eV) to expect of the energy's error."""
        evaluator = Evaluator(self._surface, x)
        batch = evaluator.batch
        require_geometries(batch.numbers, batch.positions)
        variances = evaluator.term.variances(batch.numbers, batch.positions)
        if variances is None:
            raise DataError(f"{self!r} has no uncertainty: a PIP has, alone or as a correction")
        return variances.item() ** 0.5 if batch.single else np.sqrt(variances)

    def by_order(self, x: Geometries) -> Array:
        """Return the one- to four-body energies of a many-body model: (4,), or (frames, 4)."""
        evaluator = Evaluator(self._surface, x)
        batch = evaluator.batch
        parts = (evaluator.term.of_order(order + 1) for order in range(HIGHEST_ORDER))
        energies = [part.energies(batch.numbers, batch.positions) for part in parts]
        return batch.as_given(np.transpose(energies))

    def calculator(self) -> "PotentialCalculator[Potential]":
        """Return an ASE calculator that follows this potential, also through a refit."""
        return PotentialCalculator(self)

    def evaluate(self, data: Dataset, unit: str = "cm-1", force_unit: str = "meV/Å") -> Evaluation:
        """Return the errors on labelled frames, as a report that prints and plots."""
        baseline = None if self.baseline_ is None else self.baseline_._surface
        return evaluate(self._surface, baseline, data, unit, force_unit)

    def save(self, path: str | Path, note: str = "") -> None:
        """Write the potential to an HDF5 file that ``deltapes.load`` reads."""
        save(self, self._surface, path, note)

    @property
    def domain(self) -> Domain:
        """The atoms that the potential applies to: a molecule, clusters, a family, or any."""
        return self._surface.domain

    @property
    def bare(self) -> "Surface":
        """The same surface without any guard."""
        surface = self._surface
        return replace(surface, term=surface.term.unguarded(), validation_=self.validation_)

    def on(self, atoms: Atoms, molecule: Molecule | None = None) -> "Surface":
        """Return the surface of these atoms alone, in their order, bonds and electronic state.

        ``molecule`` spares a potential for many molecules the search for their symmetry.
        """
        evaluator = Evaluator(self._surface, atoms)
        batch = evaluator.batch
        term = evaluator.term
        dipoles = evaluator.dipoles
        if batch.orders is not None:
            term = Reordered(term, batch.order())
            dipoles = tuple(part.restored(batch.order()) for part in dipoles)
        state = self._surface.state.agreed(batch.state, "the model", "the geometry")
        domain = self.domain.narrowed(batch, molecule)
        return Surface(term, domain, state, dipoles, self.validation_)

    def __add__(self, other: object) -> "Surface":
        """Add potentials as they are now, in the atom order of the first that has one."""
        if not isinstance(other, Potential):
            return NotImplemented
        first = self._surface
        second = other._surface
        state = first.state.agreed(second.state, "one potential of a sum", "the other")
        if molecule := first.molecule or second.molecule:
            first = first.on_molecule(molecule, state)
            second = second.on_molecule(molecule, state)
        tests = self.validation_, other.validation_
        return Surface(
            Sum((first.term, second.term)),
            first.domain.shared_with(second.domain),
            state,
            first.dipoles + second.dipoles,
            next((test for test in tests if test and test.caveat), None),
        )

    @property
    def _surface(self) -> "Surface":
        """The potential as it is now, which a later fit does not change."""
        domain = AnyAtoms() if self.molecule is None else OneMolecule(self.molecule)
        return Surface(UserTerm(self), domain)

    @property
    def _revision(self) -> object:
        """What changes when the potential does, so that a calculator can tell."""
        return None

    @property
    def _is_level(self) -> bool:
        """Whether it was fitted to a level of theory, so that another has about its slopes."""
        return False

    def _with_surface(self, surface: "Surface") -> "Potential":
        """Return the potential as a Δ-model holds it: with this surface, and past any refit."""
        # A monomer's potential cannot itself take the clusters that it has become a baseline for.
        return surface if surface.domain.kinds else self


class BuiltIn(Storable, Potential):
    """A potential that is made of terms, and so writes ``_surface`` in place of ``compute``."""

    @property
    def molecule(self) -> Molecule | None:  # type: ignore[override]
        return self.domain.molecule

    def compute(self, numbers: Indices, positions: Array) -> tuple[Array, Array]:
        atoms = len(numbers if self.molecule is None else self.molecule.numbers)
        if np.shape(positions)[1:] != (atoms, 3):
            raise DataError(f"positions have shape {np.shape(positions)}, not (frames, {atoms}, 3)")
        result = self._surface.term.run(np.asarray(numbers), positions)
        return result.energies, result.forces

    def _with_surface(self, surface: "Surface") -> Potential:
        return surface


@dataclass(frozen=True, eq=False, repr=False)
class Surface(Parts, BuiltIn):
    """An immutable potential, which is its parts and nothing else."""

    validation_: Validation | Certainty | None = None

    @property
    def _surface(self) -> "Surface":
        return self

    def on_molecule(self, molecule: Molecule, state: State) -> "Surface":
        """Return the surface of a molecule alone, in its atom order."""
        return self.on(Atoms(molecule.numbers, molecule.positions, info=state.info), molecule)

    def __repr__(self) -> str:
        return repr(self.term)


@dataclass(frozen=True, eq=False, repr=False)
class UserTerm(Term):
    """A user's own potential. It is trusted to be bounded below."""

    potential: Potential

    bounded = True
    built_in = False

    def fill(self, numbers: Indices, positions: Array, result: Result) -> None:
        result.energies[:], forces = self.potential.compute(numbers, positions)
        if result.forces is not None:
            result.forces[:] = forces

    def __repr__(self) -> str:
        return type(self.potential).__name__
