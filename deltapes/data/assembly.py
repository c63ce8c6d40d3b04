"""From blocks of frames to a dataset: one molecule, one atom order, one charge and level."""

from itertools import accumulate, pairwise, starmap
from typing import Any

import numpy as np

from deltapes.arrays import Array
from deltapes.data import labels
from deltapes.data.block import Block, Options, located
from deltapes.data.dipoles import Unclear, dipoles
from deltapes.data.facts import masses_in, stated_in
from deltapes.data.levels import at_one_level
from deltapes.errors import DataError, warn
from deltapes.molecule.elements import formula
from deltapes.molecule.geometry import check_positions
from deltapes.molecule.matching import align, reorder


def assemble(blocks: list[Block], options: Options, **given: Any) -> dict[str, Any]:
    """Return the arguments of ``Dataset``; a fact that is ``given`` replaces the frames' own."""
    blocks = at_one_level(molecules(blocks, options), given.get("level"))
    _check_formulas(blocks)
    for what, key in {"forces": options.forces_key, "dipoles": options.dipoles_key}.items():
        if key and not any(key in block.values for block in blocks):
            raise DataError(
                f"{blocks[0].file}: there are no {what} called {key!r} "
                f"(keys found: {', '.join(blocks[0].values)})"
            )
    frames, atoms = sum(map(len, blocks)), blocks[0].numbers.shape[1]
    positions, energies = np.empty((frames, atoms, 3)), np.empty(frames)
    forces = np.full_like(positions, np.nan)
    parts = list(starmap(slice, pairwise(accumulate(map(len, blocks), initial=0))))
    for block, part in zip(blocks, parts, strict=True):
        positions[part] = checked_positions(block, options)
        energies[part], own = labels.labels(block, options)
        forces[part] = np.nan if own is None else own
    numbers, orders = align(np.concatenate([block.numbers for block in blocks]), positions)
    masses = np.concatenate(list(map(masses_in, blocks)))
    moved = np.flatnonzero((orders != np.arange(atoms)).any(axis=1))
    for array in (positions, forces, masses):
        array[moved] = reorder(array[moved], orders[moved])

    facts = {name: value for name, value in given.items() if value is not None}
    for name in ("charge", "multiplicity", "level", "credit"):
        if name not in facts:
            facts[name] = _fact(blocks, name, facts.get("charge"))
    return {
        "symbols": numbers,
        "positions": positions,
        "energies": energies,
        "forces": None if np.isnan(forces).all() else forces,
        "dipoles": _dipoles(blocks, parts, options),
        "masses": common_masses(masses),
        **facts,
    }


def common_masses(masses: Array) -> Array | None:
    """Return the masses (atoms,) that frames share. A mixture of isotopologues has none."""
    return masses[0] if np.ptp(masses, axis=0).max() < 1e-3 else None


def checked_positions(block: Block, options: Options) -> Array:
    """Return a block's positions in Å, or raise if two of its atoms are in one place."""
    positions = labels.positions(block, options)
    with located(block.file):
        check_positions(block.numbers, positions, first=block.indices[0])
    return positions


def molecules(blocks: list[Block], options: Options) -> list[Block]:
    """Return the blocks, under ``isolated`` without the lone atoms that give MACE its zeros."""
    kept = [block for block in blocks if block.numbers.shape[1] > 1]
    return kept if options.isolated and kept else blocks


def _dipoles(blocks: list[Block], parts: list[slice], options: Options) -> Array | None:
    values = np.full((parts[-1].stop, 3), np.nan)
    for block, part in zip(blocks, parts, strict=True):
        try:
            own = dipoles(block, options)
        except Unclear as error:
            if options.dipoles_key or options.units.dipole:
                raise DataError(f"{block.place()}: {error}") from None
            warn(f"{block.file}: its dipoles are left out, since {error}")
            return None
        values[part] = np.nan if own is None else own
    return values


def _check_formulas(blocks: list[Block]) -> None:
    first = blocks[0]
    elements = np.sort(first.numbers[0])
    for block in blocks:
        same = np.zeros(len(block), dtype=bool)
        if block.numbers.shape[1] == len(elements):
            same = (np.sort(block.numbers) == elements).all(axis=1)
        if not same.all():
            row, advice = int(np.argmin(same)), ""
            if 1 in (len(elements), block.numbers.shape[1]):
                advice = " (to leave out the frames of lone atoms, pass isolated=True)"
            raise DataError(
                f"{block.place(row)}: this is {formula(block.numbers[row])}, but frame "
                f"{first.indices[0]} of {first.file} is {formula(elements)}; "
                f"a dataset holds one molecule{advice}"
            )


def _fact(blocks: list[Block], name: str, charge: int | None) -> Any:
    """Return the one charge, multiplicity or level that the frames state, or all their credits."""
    seen: dict[Any, tuple[Block, int]] = {}
    for block in blocks:
        for row, value in enumerate(stated_in(block, name, charge)):
            if value is not None and value not in seen:
                seen[value] = block, row
    if name == "credit":
        return "; ".join(seen) or None
    if len(seen) > 1:
        (usual, (first, start)), (other, (block, row)), *_ = seen.items()
        raise DataError(
            f"{block.place(row)}: its {name} is {other}, but that of frame {first.indices[start]} "
            f"of {first.file} is {usual}; if they do belong together, pass {name}="
        )
    return next(iter(seen), None)
