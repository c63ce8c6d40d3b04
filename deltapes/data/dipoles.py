"""The dipoles of a block of frames, in e·Å.

They are an extra. Where it is unclear which they are or what their unit is, and the caller has not
asked for them, they are left out with a warning, and the energies are still read.
"""

import re

import numpy as np

from deltapes import units
from deltapes.arrays import Array
from deltapes.data import keys, text
from deltapes.data.block import Block, Options, located
from deltapes.data.labels import block_units, label_keys
from deltapes.data.stated_units import split_unit
from deltapes.errors import DataError


class Unclear(DataError):
    """A file may hold dipoles, and the caller must say how to read them."""


def dipoles(block: Block, options: Options) -> Array | None:
    """Return the dipoles (frames, 3), NaN for a frame without; None if there are none."""
    if (key := _key(block, options)) is None:
        return None
    with located(block.place()):
        if (vectors := _triples(block.values[key])) is None:
            raise DataError(f"{key} is not three numbers for each frame")
    values = text.numbers(vectors, block.place)
    block.require(
        np.isfinite(values).all(axis=1) | np.isnan(values).all(axis=1),
        "its dipole is not three finite numbers",
    )
    return values * _size(block, options, key)


def _key(block: Block, options: Options) -> str | None:
    if options.dipoles_key is not None:
        return options.dipoles_key if options.dipoles_key in block.values else None
    named = keys.dipole_keys(tuple(block.values))
    named = {key: word for key, word in named.items() if _triples(block.values[key]) is not None}
    if not named:
        asked = options.units.dipole and keys.AFTER_ENERGY in block.values
        return keys.AFTER_ENERGY if asked else None
    energy = label_keys(block, options)[0]
    if len(found := keys.going_with(energy, named, tuple(block.values))) != 1:
        raise Unclear(
            f"it is unclear which dipoles go with {energy} (keys found: {', '.join(named)}): "
            "name them with dipoles_key=, or pass dipoles_key='' to leave them out"
        )
    return found[0]


def _size(block: Block, options: Options, key: str) -> float:
    names = block_units(block, options, label_keys(block, options)[0])
    name = block.certain.dipole or options.units.dipole
    name = name or split_unit(key, units.dipole_unit)[1] or names.dipole
    # Only where the other units are ASE's is the dipole's likely to be so too.
    in_ase_units = units.energy_unit(str(names.energy)) == units.length_unit(str(names.length)) == 1
    try:
        if name is None and not in_ase_units:
            raise DataError(
                f"nothing says the unit of {key}: use one of {', '.join(units.DIPOLES)}"
            )
        return units.dipole_unit(name or "e·Å")
    except DataError as error:
        raise Unclear(f"{error}, and pass it as dipole_unit=") from None


def _triples(values: Array) -> Array | None:
    """Return (frames, 3) of an array, or of the texts that an xyz comment holds."""
    if values.dtype.kind in "OU" and values.ndim == 1 and isinstance(values[0], str):
        rows = [re.findall(r"[^\s,\[\]]+", each) for each in values]
        return np.array(rows, dtype=object) if set(map(len, rows)) == {3} else None
    return values.reshape(-1, 3) if values.shape[1:] in ((3,), (1, 3)) else None
