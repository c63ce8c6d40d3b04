"""Any ASE calculator as a potential."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from ase import Atoms
from sklearn.frozen import FrozenEstimator

from deltapes.arrays import Array, Indices
from deltapes.errors import DataError
from deltapes.molecule.elements import formula
from deltapes.potential import Potential
from deltapes.progress import progress
from deltapes.simulation.calculator import PotentialCalculator


@dataclass(frozen=True, eq=False)
class Calculated(Potential):
    """An ASE calculator, run frame by frame in one electronic state."""

    method: Any
    charge: int | None = None
    multiplicity: int | None = None
    # A fit and a report each ask twice for the same frames, and these may be dear.
    _last: dict[bytes, tuple[Array, Array]] = field(default_factory=dict, init=False, repr=False)

    def compute(self, numbers: Indices, positions: Array) -> tuple[Array, Array]:
        key = numbers.tobytes() + positions.tobytes()
        if key not in self._last:
            self._last.clear()
            self._last[key] = self._run(numbers, positions)
        energies, forces = self._last[key]
        return energies.copy(), forces.copy()

    def _run(self, numbers: Indices, positions: Array) -> tuple[Array, Array]:
        atoms = in_state(Atoms(numbers, positions[0]), self.charge, self.multiplicity, self.method)
        energies, forces = np.empty(len(positions)), np.empty(positions.shape)
        failures = {}
        for frame in progress(range(len(positions)), "baseline"):
            atoms.positions = positions[frame]
            try:
                forces[frame] = self.method.get_forces(atoms)
                energies[frame] = self.method.get_potential_energy(atoms)
            except Exception as error:
                failures[frame] = error
        if failures:
            first = next(iter(failures.values()))
            frames = ", ".join(map(str, list(failures)[:20])) + ", …" * (len(failures) > 20)
            raise DataError(
                f"{type(self.method).__name__} failed on {len(failures)} of {len(positions)} "
                f"frames ({frames}): {first}"
            ) from first
        return energies, forces

    def with_state(self, charge: int | None, multiplicity: int | None) -> Self:
        return replace(self, charge=charge, multiplicity=multiplicity)

    def __repr__(self) -> str:
        return f"{type(self.method).__name__} (an ASE calculator)"


def in_state(atoms: Atoms, charge: int | None, multiplicity: int | None, calculator: Any) -> Atoms:
    """Return a copy that states its charge and spin in each way that calculators read them."""
    settings = getattr(calculator, "parameters", None) or {}
    own_charge = settings.get("charge")
    own_multiplicity = settings.get("multiplicity", settings.get("mult"))
    for name, ours, own in [
        ("charge", charge, own_charge),
        ("multiplicity", multiplicity, own_multiplicity),
    ]:
        if None not in (ours, own) and ours != own:
            raise DataError(f"the data have {name} {ours}, but the calculator is set to {own}")
    electrons = atoms.numbers.sum() - (charge or 0)
    if electrons % 2 and {charge, own_charge, multiplicity, own_multiplicity} == {None}:
        raise DataError(
            f"{formula(atoms.numbers)} is an ion or a radical, and the calculator must know which: "
            "give the data their charge=, 0 for a radical"
        )
    charge = own_charge if charge is None else charge
    multiplicity = multiplicity or own_multiplicity or 1 + (atoms.numbers.sum() - (charge or 0)) % 2
    atoms = atoms.copy()
    atoms.info.update(charge=charge or 0, multiplicity=int(multiplicity), spin=int(multiplicity))
    # On one atom, the sums are exact: some calculators truncate them to integers.
    first = np.arange(len(atoms)) == 0
    atoms.set_initial_charges(first * float(charge or 0))
    atoms.set_initial_magnetic_moments(first * float(multiplicity - 1))
    return atoms


def as_potential(baseline: Any) -> Potential:
    """Return a potential or an ASE calculator as a potential."""
    if isinstance(baseline, FrozenEstimator):
        return as_potential(baseline.estimator)
    if isinstance(baseline, PotentialCalculator):
        return baseline.potential
    if isinstance(baseline, Potential):
        return baseline
    if hasattr(baseline, "get_forces") and not isinstance(baseline, type | Atoms):
        return Calculated(baseline)
    raise DataError(f"expected a potential or an ASE calculator, not {baseline!r}")
