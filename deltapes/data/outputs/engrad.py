"""ORCA's ``.engrad`` files: the atom count, the energy, the gradient and the atoms, in bohr."""

import re

import numpy as np

from deltapes.data.outputs.result import Result
from deltapes.data.outputs.text import NUMBER, UNFINISHED, columns
from deltapes.errors import DataError
from deltapes.molecule.elements import atomic_numbers
from deltapes.units import BOHR


def read(content: str) -> list[Result]:
    """Return the file's one result, which has no charge, multiplicity or level."""
    lines = [line for line in re.sub("#.*", "", content).splitlines() if line.strip()]
    atoms = int(lines[0]) if lines and lines[0].strip().isdigit() else 0
    if not atoms or len(lines) != 2 + 4 * atoms:
        raise DataError(f"{UNFINISHED}: it has {len(lines)} lines of numbers for {atoms} atoms")
    # Nothing marks the end of the file, but a number that was cut short has fewer decimals.
    decimals = [len(word.partition(".")[2]) for word in re.findall(NUMBER, lines[-1])]
    if len(decimals) != 3 or len(set(decimals)) != 1:
        raise DataError(f"{UNFINISHED}: its last line is cut short")
    energy, *gradient = columns(lines[1:-atoms], 1)[:, 0]
    numbers = atomic_numbers([line.split()[0] for line in lines[-atoms:]])
    positions = columns(lines[-atoms:]) * BOHR
    forces = -np.reshape(gradient, (atoms, 3))
    return [Result(numbers, positions, float(energy), forces, None, None, None)]
