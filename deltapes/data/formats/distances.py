"""Tables of distances and energies, whose atoms the caller names with ``symbols``.

A diatomic's table has columns of r, E and perhaps dE/dr or the force, or of r alone. Its heading,
if it has one, tells the columns apart and may give their units.

PES-Learn's table has every interatomic distance in Å, under r0, r1 and so on, and then E. The pairs
come in the order 1–0, 2–0, 2–1, 3–0, and the elements by falling count and then by alphabet.
"""

import re
from typing import NamedTuple

import numpy as np
from ase.data import chemical_symbols

from deltapes.arrays import Array
from deltapes.data import text
from deltapes.data.block import Block, Options, RowError, require
from deltapes.data.keys import UNNAMED, split_unit
from deltapes.data.quantities import ENERGIES, FORCES, Quantity
from deltapes.errors import DataError
from deltapes.molecule.elements import formula, nuclei
from deltapes.units import ENERGY, FORCE, LENGTH

#: How the name of each kind of a diatomic's column begins. The first that fits counts.
_KINDS = {
    "slope": r"[d∂]_?[evu].*[d∂][rx]|[evu]['′](?!['′])|deriv|grad|slope",
    "force": r"force|f(_?[rxz])?$",
    "angle": r"angle|theta|phi|dihedral|torsion|[θφ]",
    "distance": r"[rxd]([^a-z]|$)|dist|bond|sep|length|radius",
    "energy": r"e(?!rr|ig)|[vu]([^a-z]|$)|pot|tot|.*energy",
    "other": "",
}


class _Column(NamedTuple):
    """A column: its place from 0, its name or "", one of ``_KINDS``, and any unit."""

    place: int
    name: str
    kind: str
    unit: str | None


def read(table: text.Table, options: Options) -> Block:
    """Return the frames of PES-Learn's table if its heading has r0 to r2, else a diatomic's."""
    for line in reversed(table.above):
        names = re.findall(r"""[^\s,;#"']+""", re.sub(r"\bR(?=\d)", "r", line))
        if {"r0", "r1", "r2"} <= set(names):
            return _read_pes_learn(table, names, options)
    return _read_diatomic(table, options)


def _unplaced(count: int, options: Options, what: str, example: str) -> Block:
    """Return frames of the atoms that the caller names, all at the origin."""
    if options.symbols is None:
        raise DataError(f"{what} does not name its atoms: pass symbols=, as in {example!r}")
    numbers, masses = (np.tile(array, (count, 1)) for array in nuclei(options.symbols))
    return Block(numbers, np.zeros((*numbers.shape, 3)), {"masses": masses}, {LENGTH: "Å"})


def _read_pes_learn(table: text.Table, names: list[str], options: Options) -> Block:
    if len(names) != table.words.shape[1]:
        raise DataError(f"it has {table.words.shape[1]} columns, but {len(names)} names for them")
    block = _unplaced(len(table.words), options, "PES-Learn's table of distances", "HHO")
    symbols = [chemical_symbols[number] for number in block.numbers[0]]
    standard = sorted(symbols, key=lambda symbol: (-symbols.count(symbol), symbol))
    if symbols != standard:
        raise DataError(
            "PES-Learn lists the elements by falling count and then by alphabet: "
            f"pass symbols={''.join(standard)!r}"
        )
    pairs = [f"r{pair}" for pair in range(len(symbols) * (len(symbols) - 1) // 2)]
    found = [name for name in names if re.fullmatch(r"r\d+", name)]
    if sorted(found) != sorted(pairs):
        raise DataError(
            f"it has {len(found)} distances, but {formula(block.numbers[0])} has {len(pairs)}"
        )
    block.positions = _positions(table.numbers([names.index(pair) for pair in pairs]), len(symbols))
    columns = {name: table.words[:, place] for place, name in enumerate(names) if name not in pairs}
    block.values = columns | block.values
    return block


def _positions(distances: Array, atoms: int) -> Array:
    """Return positions (frames, atoms, 3) that have these distances, or their mirror images.

    This is classical scaling (Torgerson, 1952): the centred positions are the leading eigenvectors
    of their Gram matrix −½ J D² J, where J centres and D² holds the squared distances.
    """
    require(np.isfinite(distances) & (distances > 0), "a distance is not a number above 0")
    later, earlier = np.tril_indices(atoms, -1)
    squares = np.zeros((len(distances), atoms, atoms))
    squares[:, later, earlier] = squares[:, earlier, later] = distances**2
    centring = np.eye(atoms) - 1 / atoms
    spreads, axes = np.linalg.eigh(-0.5 * centring @ squares @ centring)
    positions = axes[..., -3:] * np.sqrt(spreads[:, None, -3:].clip(min=0))
    found = np.linalg.norm(positions[:, later] - positions[:, earlier], axis=2)
    # This allows for distances that are rounded to three decimals of an Å.
    require(abs(found - distances) <= 2e-3, "no geometry has these distances")
    return positions


def _read_diatomic(table: text.Table, options: Options) -> Block:
    count, width = table.words.shape
    if width == 1 and options.labelled:
        raise DataError(
            "it has one column, but a diatomic's table has r and E: if these are its distances, "
            "name the file of their energies with energies="
        )
    block = _unplaced(count, options, "a table of r and E", "HF")
    atoms = block.numbers.shape[1]
    if atoms != 2:
        raise DataError(f"a table of r and E describes two atoms, but symbols= has {atoms}")
    columns = _columns(table.above, width)
    r = _of_kind(columns, "distance")[0]
    distances = table.numbers(r.place)
    for row in np.flatnonzero((distances <= 0) | np.isinf(distances)):
        raise RowError(
            row, f"its distance is {distances[row]:g}. Without a heading, the first column is r"
        )
    block.positions[:, 1, 2] = distances
    block.usual = {LENGTH: r.unit}
    if width == 1:
        return block

    is_named = options.key(ENERGIES) is not None
    energy = _named(columns, ENERGIES, options) if is_named else _of_kind(columns, "energy")[0]
    energies = table.numbers(energy.place)
    _check_curve(distances, energies)
    block.values[options.key(ENERGIES) or "energy"] = energies
    # A column of remarks, such as "converged", is no derivative.
    columns = [each for each in columns if each.name or text.is_number(table.words[0, each.place])]
    slope = _derivative(columns, energy, options)
    block.usual = {LENGTH: r.unit, ENERGY: energy.unit, FORCE: slope.unit if slope else None}
    if slope is not None:
        # The second atom lies above the first on the z axis.
        vectors = np.multiply.outer(table.numbers(slope.place), [[0, 0, -1], [0, 0, 1]])
        block.values[options.key(FORCES) or UNNAMED] = vectors
        if options.gradients is None and slope.kind != "other":
            block.gradients = slope.kind == "slope"
    return block


def _check_curve(distances: Array, energies: Array) -> None:
    order = np.argsort(distances)
    is_repeated = np.diff(distances[order]) == 0
    # A point that was computed twice may differ by a little, next to the curve's whole range.
    clashes = is_repeated & (abs(np.diff(energies[order])) > 1e-3 * np.ptp(energies))
    if clashes.any():
        raise DataError(
            f"it has different energies at r = {distances[order][np.argmax(clashes)]:g}, so it is "
            "no diatomic's curve: give a larger molecule's geometries as xyz, with energies="
        )


def _derivative(columns: list[_Column], energy: _Column, options: Options) -> _Column | None:
    """Return the column that the heading or the caller calls the energy's derivative."""
    if options.key(FORCES) is not None:
        return _named(columns, FORCES, options) if options.key(FORCES) else None
    found = _of_kind(columns, "slope", "force")
    if not found:
        third = next((each for each in _of_kind(columns, "other") if each.place == 2), None)
        if third is not None and not third.name and options.gradients is None:
            raise DataError(
                "no heading says what its third column is: pass gradients=True for dE/dr, "
                "gradients=False for the force, or forces_key='' to leave it out"
            )
        return None if options.gradients is None else third
    energies = _of_kind(columns, "energy")
    if energies != [energy] or len(found) > 1:
        # Of several levels, a derivative follows the first energy or repeats its own one's name.
        follows = [each for each in found if energy == energies[0] == columns[each.place - 1]]
        found = [each for each in found if f"d{energy.name}/" in each.name] or follows
    if len(found) != 1:
        raise DataError(
            f"it is unclear which derivative goes with {energy.name}: name its column with "
            "forces_key=, or pass forces_key='' to read energies alone"
        )
    return found[0]


def _of_kind(columns: list[_Column], *kinds: str) -> list[_Column]:
    return [column for column in columns if column.kind in kinds]


def _named(columns: list[_Column], quantity: Quantity, options: Options) -> _Column:
    """Return the column that the caller names for a quantity."""
    for column in columns:
        if column.name == options.key(quantity):
            return column
    names = ", ".join(column.name for column in columns if column.name) or "none"
    raise DataError(
        f"no column is called {options.key(quantity)!r}, as {quantity.key_argument}= says "
        f"(names found: {names})"
    )


def _columns(above: list[str], width: int) -> list[_Column]:
    """Return the columns that the lines above a table name, with one distance and an energy.

    A row of units may stand below the names. Without names, the columns are r, E and unknown ones.
    """
    units: list[str] = []
    for line in reversed(above):
        names = _split_heading(line.strip("#%! \t\n"), width)
        kinds = [_kind(name) for name in names]
        unbracketed = [name.strip("[]()") for name in names]
        if "distance" not in kinds and any(map(LENGTH.knows, unbracketed)):
            units = unbracketed
            continue
        # A first column rOH, and a column named for its method after it, are what they seem.
        if names and "distance" not in kinds and re.match(r"(?i)r(?!ow|un)", names[0]):
            kinds[0] = "distance"
        if kinds[:2] == ["distance", "other"] and "energy" not in kinds:
            kinds[1] = "energy"
        has_energy = "energy" in kinds or width == 1
        if kinds.count("distance") == 1 and has_energy and "angle" not in kinds:
            return [_column(place, names[place], kinds[place], units) for place in range(width)]
        # A comment may have as many words as there are columns, and one that fits.
        by_chance = 1 if line.lstrip().startswith(("#", "%", "!")) else 0
        if len(kinds) - kinds.count("other") > by_chance:
            raise DataError(
                f"its columns are called {', '.join(names)}, but a diatomic's table has one "
                "distance r and an energy E"
            )
    kinds = ["distance", "energy", *["other"] * width]
    return [_column(place, "", kinds[place], units) for place in range(width)]


def _column(place: int, heading: str, kind: str, units: list[str]) -> _Column:
    """A unit in the row of units counts before one within the heading."""
    dimension = {"slope": FORCE, "force": FORCE, "distance": LENGTH}.get(kind, ENERGY)
    name, unit = split_unit(heading, dimension)
    has_unit_below = units and re.search(r"\w", units[place])
    return _Column(place, name, kind, units[place] if has_unit_below else unit)


def _split_heading(line: str, width: int) -> list[str]:
    """Return the line's names if there is one for each column, and else none."""
    ways = [text.csv_cells(line.rstrip(",;"), delimiter) for delimiter in ";\t,"]
    ways += [re.split(r"\s\s+", line), re.split(r"\s+(?![\s(\[/])(?<!/ )", line), line.split()]
    names = next((way for way in ways if len(way) == width), [])
    return [name.strip(' "') for name in names]


def _kind(name: str) -> str:
    return next(kind for kind, start in _KINDS.items() if re.match(start, name.lower()))
