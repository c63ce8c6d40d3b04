"""The charge and spin that ASE ``Atoms`` state."""

from collections.abc import Iterable, Sequence

from ase import Atoms

from deltapes.errors import DataError
from deltapes.molecule.elements import formula


def stated(images: Iterable[Atoms], name: str) -> int | None:
    """Return the ``"charge"`` or ``"multiplicity"`` of geometries; None if none states it.

    It is taken from ``info``, or else from the initial charges or magnetic moments.
    """
    values = {_stated(atoms, name) for atoms in images} - {None}
    if len(values) > 1:
        raise DataError(f"the frames differ in their {name}: {' and '.join(map(str, values))}")
    return next(iter(values), None)


def state_of(images: Sequence[Atoms]) -> dict[str, int]:
    """Return what geometries state of their charge and multiplicity, by name."""
    state = {name: stated(images, name) for name in ("charge", "multiplicity")}
    return {name: value for name, value in state.items() if value is not None}


def check_state(atoms: Atoms, charge: int, multiplicity: int) -> None:
    """Refuse a spin that the electrons cannot have."""
    electrons, unpaired = atoms.numbers.sum() - charge, multiplicity - 1
    if not 0 <= unpaired <= electrons or (electrons - unpaired) % 2:
        raise DataError(
            f"{formula(atoms.numbers)} with charge {charge} has {electrons} electrons, "
            f"which cannot have multiplicity {multiplicity}"
        )


def _stated(atoms: Atoms, name: str) -> int | None:
    if name in atoms.info:
        value = atoms.info[name]
    elif name == "charge" and atoms.get_initial_charges().any():
        value = atoms.get_initial_charges().sum()
    elif name == "multiplicity" and atoms.get_initial_magnetic_moments().any():
        value = 1 + abs(atoms.get_initial_magnetic_moments().sum())
    else:
        return None
    if abs(value - round(value)) > 0.01:
        raise DataError(f"the atoms state a {name} of {value:g}, which is no integer")
    return round(value)
