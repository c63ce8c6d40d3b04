"""From blocks of frames to a dataset: one molecule, one atom order, one charge and one level."""

from typing import Any

import numpy as np

from deltapes.arrays import Array
from deltapes.data.block import Block, Options, located, rows_located
from deltapes.data.labels import Unclear, facts_of_frames, labels_of, masses_of_frames, positions_of
from deltapes.data.quantities import ENERGIES, QUANTITIES, Quantity
from deltapes.errors import DataError, listed, warn
from deltapes.molecule.elements import formula
from deltapes.molecule.geometry import check_positions
from deltapes.molecule.matching import align, reorder


def assemble(
    blocks: list[Block],
    options: Options,
    charge: int | None,
    multiplicity: int | None,
    level: str | None,
) -> dict[str, Any]:
    """Return the arguments of ``Dataset``. A fact that is given replaces the frames' own."""
    blocks = _at_one_level(molecules(blocks, options), level)
    _check_formulas(blocks)
    # Filling one array, block by block, keeps a large file from being held three times.
    ends = np.cumsum([len(block) for block in blocks])
    parts = [slice(end - len(block), end) for block, end in zip(blocks, ends, strict=True)]
    positions = np.empty((ends[-1], *blocks[0].positions.shape[1:]))
    for block, part in zip(blocks, parts, strict=True):
        positions[part] = checked_positions(block, options)
    numbers, orders = align(np.concatenate([block.numbers for block in blocks]), positions)
    masses = np.concatenate([masses_of_frames(block) for block in blocks])
    # Most files have one order, so only the frames that leave it are copied.
    moved = np.flatnonzero((orders != np.arange(len(numbers))).any(axis=1))
    positions[moved] = reorder(positions[moved], orders[moved])
    masses[moved] = reorder(masses[moved], orders[moved])
    arguments: dict[str, Any] = {
        "symbols": numbers,
        "positions": positions,
        "masses": common_masses(masses),
        "credit": "; ".join(map(str, _first_places(blocks, "credit"))) or None,
    }
    for quantity in QUANTITIES:
        labels = _joined_labels(blocks, parts, quantity, options)
        if labels is not None:
            labels[moved] = quantity.reordered(labels[moved], orders[moved])
            arguments[quantity.name] = labels
    for name, given in {"charge": charge, "multiplicity": multiplicity, "level": level}.items():
        arguments[name] = _common_fact(blocks, name, charge) if given is None else given
    return arguments


def molecules(blocks: list[Block], options: Options) -> list[Block]:
    """Return the blocks, under ``isolated`` without the lone atoms that give MACE its zeros."""
    kept = [block for block in blocks if block.numbers.shape[1] > 1]
    return kept if options.isolated and kept else blocks


def checked_positions(block: Block, options: Options) -> Array:
    """Return a block's positions in Å, or raise if two of its atoms are in one place."""
    positions = positions_of(block, options)
    with located(block.file):
        check_positions(block.numbers, positions, first=block.first)
    return positions


def _joined_labels(
    blocks: list[Block], parts: list[slice], quantity: Quantity, options: Options
) -> Array | None:
    """Return one quantity's labels for all frames, in ``parts``, or None if no block has any.

    An extra that is unclear, and that the caller has not asked for, is left out with a warning.
    """
    key = options.key(quantity)
    if key and quantity is not ENERGIES and not any(key in block.values for block in blocks):
        raise DataError(
            f"{blocks[0].file}: there are no {quantity.name} called {key!r} "
            f"(keys found: {', '.join(blocks[0].values)})"
        )
    joined = None
    for block, part in zip(blocks, parts, strict=True):
        with rows_located(block.place):
            try:
                labels = labels_of(block, quantity, options)
            except Unclear as error:
                if not quantity.is_extra or key or options.unit(quantity.dimension):
                    raise
                warn(f"{block.file}: its {quantity.name} are left out, since {error}")
                return None
        if labels is not None:
            if joined is None:
                joined = np.full((parts[-1].stop, *labels.shape[1:]), np.nan)
            joined[part] = labels
    return joined


def common_masses(masses: Array) -> Array | None:
    """Return the masses (atoms,) that frames share.

    Isotopologues share a surface, so a dataset may mix them. It then has no masses.
    """
    # Tables of different ages and lengths give one isotope's mass alike to 0.001 u.
    return masses[0] if np.ptp(masses, axis=0).max() < 1e-3 else None


def _check_formulas(blocks: list[Block]) -> None:
    elements = np.sort(blocks[0].numbers[0])
    for block in blocks:
        atoms = block.numbers.shape[1]
        is_same = atoms == len(elements) and (np.sort(block.numbers) == elements).all(axis=1)
        if not np.all(is_same):
            row = int(np.argmin(is_same))
            advice = " (to leave out the frames of lone atoms, pass isolated=True)"
            raise DataError(
                f"{block.place(row)}: this is {formula(block.numbers[row])}, but frame "
                f"{blocks[0].first} of {blocks[0].file} is {formula(elements)}; "
                f"a dataset holds one molecule{advice if 1 in (atoms, len(elements)) else ''}"
            )


def _first_places(blocks: list[Block], name: str, charge: int | None = None) -> dict[object, str]:
    """Return the values that frames state of a fact, each with the first frame that does."""
    places: dict[object, str] = {}
    for block in blocks:
        for row, value in enumerate(facts_of_frames(block, name, charge)):
            if value is not None and value not in places:
                places[value] = block.place(row)
    return places


def _disagreement(name: str, places: dict[object, str]) -> str:
    first, other, *_ = places
    return f"{places[other]}: its {name} is {other}, but that of {places[first]} is {first}"


def _common_fact(blocks: list[Block], name: str, charge: int | None) -> object:
    """Return the one charge, multiplicity or level that the frames state, if they state any."""
    places = _first_places(blocks, name, charge)
    if len(places) > 1:
        raise DataError(f"{_disagreement(name, places)}; if they do belong together, pass {name}=")
    return next(iter(places), None)


def _at_one_level(blocks: list[Block], level: str | None) -> list[Block]:
    """Return the frames that make one dataset.

    If ``level`` is one that frames state, it picks those, with any that state none. Any other is
    a new name for them all.
    """
    places = _first_places(blocks, "level")
    picked = [name for name in places if level is not None and _plain(name) == _plain(level)]
    if picked:
        runs = (run for block in blocks for run in block.runs(facts_of_frames(block, "level")))
        kept = [part for name, part in runs if name is None or name in picked]
        used = {block.file for block in kept}
        unused = dict.fromkeys(block.file for block in blocks if block.file not in used)
        if unused:
            warn(f"these files have no frame at {picked[0]}, and are left out: {', '.join(unused)}")
        _check_cores(kept, picked[0])
        return kept
    if len(places) > 1:
        _check_renaming(blocks, places, level)
    elif places and level is None:
        _check_cores(blocks, next(iter(places)))
    return blocks


def _plain(level: object) -> str:
    return "".join(str(level).lower().split())


def _check_renaming(blocks: list[Block], places: dict[object, str], level: str | None) -> None:
    """Let several levels pass under a new name, unless one output of a program holds them."""
    # Only a program's output is certain of its unit of energy.
    outputs = [block for block in blocks if block.certain.get(ENERGIES.dimension)]
    stated = {(block.file, name) for block in outputs for name in block.values.get("level", [])}
    in_one_output = len(stated) > len({file for file, _ in stated})
    if level is None or in_one_output:
        choices = " or ".join(f"level={name!r}" for name in places)
        renaming = "" if in_one_output else "; if they do belong together, pass a new name"
        raise DataError(f"{_disagreement('level', places)}. Pick one with {choices}{renaming}")
    warn(f"frames at {listed(places)} are read as one level, {level}")


def _check_cores(blocks: list[Block], level: object) -> None:
    """Programs differ in whether they freeze the core by default, so one name may hide both."""
    files = {
        str(block.values["core_treatment"][0]): block.file
        for block in blocks
        # Hydrogen and helium have no core.
        if "core_treatment" in block.values and block.numbers.max() > 2
    }
    if len(files) > 1:
        both = " and ".join(f"{file} is {treatment}" for treatment, file in files.items())
        raise DataError(
            f"there are two levels under the name {level}: {both}. Read them apart or, "
            "if they do belong together, pass a new name as level="
        )
