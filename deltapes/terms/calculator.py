"""Any ASE calculator as a potential.

Calculators read a molecule's charge and spin in different ways, so ``in_state`` writes them all.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from ase import Atoms
from ase.calculators.calculator import BaseCalculator

from deltapes.arrays import Array, Indices
from deltapes.core.batch import Batch
from deltapes.core.calculator import PotentialCalculator
from deltapes.core.dipole import Dipole
from deltapes.core.potential import Potential, Surface
from deltapes.core.term import Result, Term
from deltapes.errors import DataError, listed
from deltapes.molecule.elements import formula
from deltapes.molecule.state import State
from deltapes.progress import progress


@dataclass(frozen=True, eq=False, repr=False)
class Calculated(Term):
    """An ASE calculator in one electronic state. It is trusted to be bounded below."""

    method: BaseCalculator
    charge: int | None = None
    multiplicity: int | None = None

    bounded = noisy = True
    built_in = False

    def fill(self, numbers: Indices, positions: Array, result: Result) -> None:
        atoms = self.atoms(numbers)
        failures = {}
        for frame in progress(range(len(positions)), "baseline"):
            atoms.positions = positions[frame]
            try:
                if result.forces is not None:
                    result.forces[frame] = self.method.get_forces(atoms)
                result.energies[frame] = self.method.get_potential_energy(atoms)
            except Exception as error:
                failures[frame] = error
        if failures:
            first = next(iter(failures.values()))
            raise DataError(
                f"{type(self.method).__name__} failed on {len(failures)} of {len(positions)} "
                f"frames ({listed(failures)}): {first}"
            ) from first

    def atoms(self, numbers: Indices, positions: Array | None = None) -> Atoms:
        """Return atoms that tell the calculator their state."""
        state = State(self.charge, self.multiplicity)
        return in_state(Atoms(numbers, positions), state, self.method)

    def prepared(self, batch: Batch) -> "Calculated":
        return replace(self, **batch.state.info) if batch.state.info else self  # type: ignore[arg-type]

    def __repr__(self) -> str:
        return f"{type(self.method).__name__} (an ASE calculator)"


@dataclass(frozen=True, eq=False, repr=False)
class CalculatedDipole(Dipole):
    """The dipole that an ASE calculator gives."""

    term: Calculated

    def values(self, numbers: Indices, positions: Array) -> Array:
        images = (self.term.atoms(numbers, x) for x in positions)
        return np.array([np.array(self.term.method.get_dipole_moment(atoms)) for atoms in images])

    def prepared(self, batch: Batch) -> Dipole:
        return CalculatedDipole(self.term.prepared(batch))

    def __repr__(self) -> str:
        return f"those of {type(self.term.method).__name__}"


def in_state(atoms: Atoms, state: State, calculator: BaseCalculator) -> Atoms:
    """Return a copy that states its charge and spin in each way that calculators read them."""
    settings = getattr(calculator, "parameters", None) or {}
    stated = State(settings.get("charge"), settings.get("multiplicity", settings.get("mult")))
    if isinstance(calculator, PotentialCalculator):
        stated = calculator.potential._surface.state
    state = state.agreed(stated, "the molecule", "the calculator")
    charge = state.charge or 0
    unpaired = (atoms.numbers.sum() - charge) % 2
    if unpaired and not state.info:
        raise DataError(
            f"{formula(atoms.numbers)} is an ion or a radical, and the calculator must know which: "
            "give the data their charge=, 0 for a radical"
        )
    multiplicity = int(state.multiplicity or 1 + unpaired)
    atoms = atoms.copy()
    atoms.info.update(charge=charge, multiplicity=multiplicity, spin=multiplicity)
    # On one atom, the sums are exact: some calculators truncate them to integers.
    first = np.arange(len(atoms)) == 0
    atoms.set_initial_charges(first * float(charge))
    atoms.set_initial_magnetic_moments(first * float(multiplicity - 1))
    return atoms


def unwrapped(baseline: Any) -> Any:
    """Return the potential within our calculator, or within scikit-learn's ``FrozenEstimator``."""
    if type(baseline).__name__ == "FrozenEstimator":
        return unwrapped(baseline.estimator)
    return baseline.potential if isinstance(baseline, PotentialCalculator) else baseline


def as_potential(baseline: Any) -> Potential:
    """Return a potential or an ASE calculator as a potential."""
    baseline = unwrapped(baseline)
    if isinstance(baseline, Potential):
        return baseline
    if hasattr(baseline, "get_forces") and not isinstance(baseline, type | Atoms):
        term = Calculated(baseline)
        has_dipole = "dipole" in getattr(baseline, "implemented_properties", ())
        return Surface(term, dipoles=(CalculatedDipole(term),) if has_dipole else ())
    raise DataError(f"expected a potential or an ASE calculator, not {baseline!r}")
