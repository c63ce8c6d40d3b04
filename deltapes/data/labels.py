"""A frame's geometry and labels in eV and Å.

A unit is the caller's if given, else the one that the file states, else the format's.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from deltapes import units
from deltapes.arrays import Array
from deltapes.data import keys, text
from deltapes.data.frame import Frame, Units
from deltapes.errors import DataError

_UNIT_KEYS = (
    ("energy_unit", "energy_units", "e_unit"),
    ("length_unit", "length_units", "r_unit"),
    ("force_unit", "force_units", "forces_unit", "f_unit"),
)


class Options(NamedTuple):
    """What the caller of ``read`` says of the labels."""

    units: Units = Units()
    gradients: bool | None = None
    energy_key: str | None = None
    forces_key: str | None = None


def stated(frame: Frame, spellings: tuple[str, ...]) -> Any:
    """Return the single value that a frame has under one of these keys, in any case."""
    for key, value in frame.values.items():
        if key.lower() in spellings and _is_single(value):
            value = np.asarray(value).item()
            return value.decode() if isinstance(value, bytes) else value
    return None


def positions(frame: Frame, options: Options) -> Array:
    """Return the positions in Å."""
    return frame.positions * _length(_units(frame, options.units).length)


def labels(frame: Frame, options: Options) -> tuple[float, Array | None]:
    """Return the energy in eV and, if the frame has them, the forces in eV/Å."""
    values = frame.values
    scalars = tuple(key for key, value in values.items() if _is_single(value))
    arrays = tuple(key for key in values if key not in scalars)
    energy_key = keys.choose_energy(scalars, arrays, options.energy_key)
    forces_key = options.forces_key
    if forces_key is None:
        forces_key = keys.choose_forces(scalars, arrays, energy_key)

    energy_size, force_size = _sizes(_units(frame, options.units))
    energy = np.asarray(values[energy_key]).item()
    energy = (energy if isinstance(energy, float) else text.number(str(energy))) * energy_size
    if not np.isfinite(energy):
        raise DataError("its energy is not a finite number")
    if forces_key not in values:
        return energy, None

    forces = np.asarray(values[forces_key], dtype=float)
    if forces.shape not in (frame.positions.shape, (frame.positions.size,)):
        raise DataError(f"{forces_key} has shape {forces.shape}, not {frame.positions.shape}")
    if not np.isfinite(forces).all():
        if np.isnan(forces).all():
            return energy, None
        raise DataError("a force is not a finite number")
    uphill = keys.holds_gradients(forces_key) if options.gradients is None else options.gradients
    return energy, forces.reshape(-1, 3) * (-force_size if uphill else force_size)


def _is_single(value: Any) -> bool:
    return not isinstance(value, list | tuple) and getattr(value, "size", 1) == 1


def _units(frame: Frame, given: Units) -> Units:
    choices = zip(given, _UNIT_KEYS, frame.units, strict=True)
    return Units(*(unit or stated(frame, spellings) or usual for unit, spellings, usual in choices))


@lru_cache
def _length(name: str | None) -> float:
    if name is None:
        raise DataError("nothing says the unit of length: pass length_unit='bohr' or 'angstrom'")
    return units.length_unit(str(name))


@lru_cache
def _sizes(names: Units) -> tuple[float, float]:
    if names.energy is None:
        raise DataError(
            "nothing says the unit of energy: "
            f"pass energy_unit=, one of {', '.join(units.ENERGIES)}"
        )
    energy = units.energy_unit(str(names.energy))
    if names.force is None:
        return energy, energy / _length(names.length)
    return energy, units.force_unit(str(names.force))
