"""What a block of frames says, in eV and Å: its geometries, labels, masses and other facts.

Every quantity is read in the same three steps: its key is chosen, its values are given its shape,
and they are multiplied by the size of its unit. A program's output has its own units, whatever is
said of it. For any other file a unit is the caller's if given, else the one that the file states,
else the format's.
"""

import math
import re

import numpy as np
from ase.data import atomic_masses

from deltapes.arrays import Array
from deltapes.data import keys, text
from deltapes.data.block import Block, Options, Values, require, rows_located
from deltapes.data.quantities import DIPOLES, ENERGIES, FORCES, Quantity, is_present
from deltapes.errors import DataError
from deltapes.molecule.state import stated_by
from deltapes.units import ENERGY, LENGTH, NAMED, Dimension

#: The keys, in lower case, of the facts that are text.
TEXT_KEYS = {"level": ("level", "level_of_theory", "theory"), "credit": ("credit",)}


class Unclear(DataError):
    """A file does not say which key holds a label, or what its unit is. The caller must."""


def positions_of(block: Block, options: Options) -> Array:
    """Return the positions (frames, atoms, 3) of frames that are isolated molecules."""
    with rows_located(block.place):
        positions = block.positions
        require(np.isfinite(positions), "a coordinate is not a finite number")
        if np.any(block.values.get("pbc", False)):
            require(
                ~block.values["pbc"] | options.isolated,
                "it is periodic, and deltapes fits isolated molecules: "
                "for one molecule in a large box, pass isolated=True",
            )
            positions = _unwrapped(block)
        return positions * _unit_size(block, options, LENGTH)


def labels_of(block: Block, quantity: Quantity, options: Options) -> Array | None:
    """Return a quantity's labels, with NaN for a frame without; None if the block has none.

    Call it within ``rows_located(block.place)``, which names the frame of a fault.
    """
    key = _key(block, quantity, options)
    if key is None or key not in block.values:
        return None
    shape = quantity.shape(block.numbers.shape[1])
    values = _shaped(block.values[key], shape)
    if values is None:
        found = block.values[key].shape[1:]
        count = "three" if shape == (3,) else math.prod(shape)
        problem = f"has shape {found}, not {shape}" if found else f"is not {count} numbers"
        raise DataError(f"{key} {problem}")
    labels = text.numbers(values)
    check_finite(quantity, labels)
    size = _unit_size(block, options, quantity.dimension, key)
    is_negated = quantity is FORCES and _holds_gradients(block, options, key)
    return labels * (-size if is_negated else size)


def check_finite(quantity: Quantity, labels: Array) -> None:
    """Raise unless each frame's label is finite, or is absent. An energy is never absent."""
    is_sound = np.isfinite(labels).all(axis=tuple(range(1, labels.ndim)))
    if quantity is not ENERGIES and not is_sound.all():
        is_sound |= ~is_present(labels)
    where = " in every component" if quantity.axes else ""
    require(is_sound, f"its {quantity.dimension.name} is not a finite number{where}")


def masses_of_frames(block: Block) -> Array:
    """Return the masses (frames, atoms) that a block states, or else the standard ones."""
    if "masses" not in block.values or block.values["masses"].size != block.numbers.size:
        return atomic_masses[block.numbers]
    with rows_located(block.place):
        masses = text.numbers(block.values["masses"]).reshape(block.numbers.shape)
        require(np.isfinite(masses) & (masses > 0), "a mass is not above 0")
    return masses


def facts_of_frames(block: Block, name: str, charge: int | None = None) -> list[int | str | None]:
    """Return each frame's charge, multiplicity, level or credit; None where it states none.

    A ``charge`` that the caller gives tells whether ``spin`` can mean the multiplicity.
    """
    if name in TEXT_KEYS:
        for key, array in block.values.items():
            if key.lower() in TEXT_KEYS[name] and array.size == len(block):
                return [keys.as_text(value) for value in array.ravel().tolist()]
        return [None] * len(block)
    with rows_located(block.place):
        values = stated_by(block.values, name, block.numbers, charge)
    if values is None:
        return [None] * len(block)
    return [None if math.isnan(value) else int(value) for value in values.tolist()]


def _energy_key(block: Block, options: Options) -> tuple[str, dict[str, str]]:
    """Return the key of the energy, and the qualifiers of all keys that name an energy."""
    given = options.key(ENERGIES)
    scalars = [key for key, array in block.values.items() if array.size == len(block)]
    energies = keys.qualifiers(ENERGIES, scalars)
    found = keys.usual(energies) if given is None else [key for key in scalars if key == given]
    if len(found) > 1:
        raise DataError(f"there are several energies ({', '.join(found)}): pass energy_key=")
    if not found:
        called = "" if given is None else f" called {given!r}"
        all_keys = ", ".join(dict.fromkeys([*scalars, *block.values])) or "none"
        raise DataError(
            f"there is no energy{called} (keys found: {all_keys}): "
            "name its key with energy_key=, or a file of energies with energies="
        )
    return found[0], energies


def _key(block: Block, quantity: Quantity, options: Options) -> str | None:
    """Return the key of the labels of a quantity that go with the block's energy, if any do."""
    energy_key, energies = _energy_key(block, options)
    if quantity is ENERGIES:
        return energy_key
    if options.key(quantity) is not None:
        return options.key(quantity)
    named = keys.qualifiers(quantity, block.values)
    candidates = {key: word for key, word in named.items() if _may_hold(block, key, quantity)}
    if not candidates:
        # Numbers without a name may be forces. They are a dipole only if the caller gives its unit.
        if quantity is DIPOLES and options.unit(quantity.dimension):
            return keys.AFTER_ENERGY
        return keys.UNNAMED if quantity is FORCES else None
    found = keys.going_with(energy_key, energies, candidates)
    if len(found) != 1:
        argument = quantity.key_argument
        raise Unclear(
            f"it is unclear which {quantity.name} go with {energy_key} "
            f"(keys found: {', '.join(candidates)}): "
            f"name them with {argument}=, or pass {argument}='' to leave them out"
        )
    return found[0]


def _may_hold(block: Block, key: str, quantity: Quantity) -> bool:
    """An extra of another shape is something else. Forces of another shape are a fault to name."""
    values = block.values[key]
    if quantity.is_extra:
        return _shaped(values, quantity.shape(block.numbers.shape[1])) is not None
    return values.size != len(block)


def _shaped(values: Values, shape: tuple[int, ...]) -> Values | None:
    """Return values as (frames, *shape) if each frame's have that shape, or are flat; else None.

    An xyz comment line holds a frame's flat values as one text.
    """
    if shape and values.ndim == 1 and isinstance(values[0], str):
        values = np.array([text.items(str(value)) for value in values], dtype=object)
    is_scalar = not shape and values.size == len(values)
    fits = is_scalar or values.shape[1:] in (shape, (math.prod(shape),), (1, *shape))
    return values.reshape(len(values), *shape) if fits else None


def _holds_gradients(block: Block, options: Options, key: str) -> bool:
    """Return whether vectors are gradients: as the format says, or else the caller, or the key."""
    for answer in (block.gradients, options.gradients):
        if answer is not None:
            return answer
    if key == keys.UNNAMED:
        raise DataError(
            "nothing says what the three columns after x y z are: pass gradients=True or "
            "gradients=False, or forces_key='' to leave them out"
        )
    return "grad" in key.lower() and not re.search("neg|minus", key.lower())


def _unit_size(block: Block, options: Options, dimension: Dimension, key: str = "") -> float:
    """Return the size in eV, Å and e of the unit that the values under a key have."""
    stated = keys.split_unit(key, dimension)[1] or keys.stated_units(block.values).get(dimension)
    given = block.certain.get(dimension) or options.unit(dimension)
    unit = given or stated or block.usual.get(dimension)
    argument = f"{dimension.name}_unit="
    if unit:
        try:
            return dimension.size(unit)
        except DataError as error:
            raise Unclear(f"{error}, and pass it as {argument}") from None
    if dimension not in (ENERGY, LENGTH):
        energy = _unit_size(block, options, ENERGY, _energy_key(block, options)[0])
        length = _unit_size(block, options, LENGTH)
        # Beside hartree or kcal/mol, a dipole is as often in debye as in e times the length.
        if not dimension.charge or energy == length == 1:
            return energy**dimension.energy * length**dimension.length
    choices = ", ".join(NAMED.get(dimension, ["au"])).replace("Å", "angstrom")
    raise Unclear(f"nothing says the unit of {dimension.name}: pass {argument}, one of {choices}")


def _unwrapped(block: Block) -> Array:
    """Return molecules in one piece, though a wall of their box may have cut them.

    Each atom in turn, the nearest first, moves by whole cell vectors to its image that lies
    closest to an atom already placed. This is Prim's (1957) minimum spanning tree.
    """
    lattice = _shaped(block.values["Lattice"], (3, 3)) if "Lattice" in block.values else None
    if lattice is None:
        raise DataError("it is periodic, but has no Lattice of nine numbers")
    positions = block.positions
    # A cell vector that does not repeat moves no atom.
    cells = text.numbers(lattice) * block.values["pbc"][:, :, None]
    inverses = np.linalg.pinv(cells)
    frames = np.arange(len(positions))
    moved = positions.copy()
    gaps = np.full(positions.shape[:2], np.inf)
    is_waiting = np.ones(gaps.shape, dtype=bool)
    newest = np.zeros(len(positions), dtype=int)
    for _ in range(positions.shape[1] - 1):
        is_waiting[frames, newest] = False
        anchor = moved[frames, newest][:, None]
        images = positions - np.rint((positions - anchor) @ inverses) @ cells
        lengths = np.linalg.norm(images - anchor, axis=-1)
        is_closer = is_waiting & (lengths < gaps)
        moved[is_closer] = images[is_closer]
        gaps[is_closer] = lengths[is_closer]
        newest = np.argmin(np.where(is_waiting, gaps, np.inf), axis=1)
    return moved
