"""The geometries and labels of a block of frames, in eV and Å.

A program's output has its own units, whatever is said of it. For any other file a unit is the
caller's if given, else the one that the file states, else the format's.
"""

from collections.abc import Callable

import numpy as np

from deltapes import units
from deltapes.arrays import Array
from deltapes.data import keys, text
from deltapes.data.block import Block, Options, Units, located
from deltapes.data.boxes import unwrapped
from deltapes.data.stated_units import split_unit, stated_units
from deltapes.errors import DataError


def positions(block: Block, options: Options) -> Array:
    """Return the positions (frames, atoms, 3) of frames that are isolated molecules."""
    with located(block.place()):
        length = _size(block_units(block, options).length, "length", units.length_unit)
    block.require(
        np.isfinite(block.positions).all(axis=(1, 2)), "a coordinate is not a finite number"
    )
    if not np.any(pbc := block.values.get("pbc", False)):
        return block.positions * length
    block.require(
        ~pbc.any(axis=1) | options.isolated,
        "it is periodic, and deltapes fits isolated molecules: "
        "for one molecule in a large box, pass isolated=True",
    )
    with located(block.place()):
        return unwrapped(block.positions, block.values.get("Lattice"), pbc) * length


def labels(block: Block, options: Options) -> tuple[Array, Array | None]:
    """Return the energies and, unless there are none, the forces; NaN for a frame without."""
    with located(block.place()):
        energy_key, forces_key = label_keys(block, options)
        names = block_units(block, options, energy_key, forces_key or "")
        energy_size = _size(names.energy, "energy", units.energy_unit)
    energies = text.numbers(block.values[energy_key], block.place).ravel() * energy_size
    block.require(np.isfinite(energies), "its energy is not a finite number")
    if forces_key not in block.values:
        return energies, None

    forces, shape = text.numbers(block.values[forces_key], block.place), block.positions.shape
    with located(block.place()):
        if forces.shape[1:] not in (shape[1:], (3 * shape[1],)):
            raise DataError(f"{forces_key} has shape {forces.shape[1:]}, not {shape[1:]}")
        if names.force is None:
            size = energy_size / _size(names.length, "length", units.length_unit)
        else:
            size = _size(names.force, "force", units.force_unit)
        uphill = options.gradients if block.gradients is None else block.gradients
        if uphill is None:
            uphill = keys.holds_gradients(forces_key)
    forces = forces.reshape(shape)
    block.require(
        np.isfinite(forces).all(axis=(1, 2)) | np.isnan(forces).all(axis=(1, 2)),
        "a force is not a finite number",
    )
    return energies, forces * (-size if uphill else size)


def label_keys(block: Block, options: Options) -> tuple[str, str | None]:
    """Return the keys of the energies and of any forces."""
    scalars = tuple(key for key, array in block.values.items() if array.size == len(block))
    arrays = tuple(key for key in block.values if key not in scalars)
    energy_key = keys.choose_energy(scalars, arrays, options.energy_key)
    if options.forces_key is None:
        return energy_key, keys.choose_forces(scalars, arrays, energy_key)
    return energy_key, options.forces_key


def block_units(
    block: Block, options: Options, energy_key: str = "", forces_key: str = ""
) -> Units:
    """Return the units of a block whose labels have these keys."""
    in_names = Units(
        energy=split_unit(energy_key, units.energy_unit)[1],
        force=split_unit(forces_key, units.force_unit)[1],
    )
    stated = in_names.or_else(stated_units(block.values))
    return block.certain.or_else(options.units).or_else(stated).or_else(block.usual)


def _size(name: str | None, quantity: str, size_of: Callable[[str], float]) -> float:
    if name is None:
        choices = units.ENERGIES if quantity == "energy" else ("angstrom", "bohr")
        raise DataError(
            f"nothing says the unit of {quantity}: "
            f"pass {quantity}_unit=, one of {', '.join(choices)}"
        )
    try:
        return size_of(str(name))
    except DataError as error:
        raise DataError(f"{error}, and pass it as {quantity}_unit=") from None
