"""From a list of frames to a dataset: one molecule, one atom order, one charge and level."""

from typing import Any

import numpy as np

from deltapes.arrays import Array
from deltapes.data import labels
from deltapes.data.frame import Frame, located
from deltapes.errors import DataError
from deltapes.molecule.elements import formula
from deltapes.molecule.geometry import COINCIDENT, check_positions, distances
from deltapes.molecule.matching import align

_FACTS = {
    "charge": ("charge", "total_charge", "q"),
    "multiplicity": ("multiplicity", "spin_multiplicity", "mult"),
    "level": ("level", "level_of_theory", "theory"),
    "credit": ("credit",),
}


def geometry(frame: Frame, options: labels.Options) -> Array:
    """Return the positions in Å of a frame that is a molecule."""
    if np.any(frame.values.get("pbc", False)):
        raise DataError(
            "it is periodic, and deltapes fits isolated molecules "
            '(for a whole molecule in a box, set pbc="F F F")'
        )
    return labels.positions(frame, options)


def state(frame: Frame) -> dict[str, int]:
    """Return what one frame says of its charge and multiplicity."""
    facts = {name: _fact([frame], name) for name in ("charge", "multiplicity")}
    return {name: value for name, value in facts.items() if value is not None}


def assemble(frames: list[Frame], options: labels.Options, **given: Any) -> dict[str, Any]:
    """Return the arguments of ``Dataset``; a fact that is ``given`` replaces the frames' own."""
    _check_formulas(frames)
    positions = np.empty((len(frames), *frames[0].positions.shape))
    energies, forces = np.empty(len(frames)), np.full_like(positions, np.nan)
    for row, frame in enumerate(frames):
        with located(frame.place):
            positions[row] = geometry(frame, options)
            energies[row], vectors = labels.labels(frame, options)
        if vectors is not None:
            forces[row] = vectors
    if options.forces_key and not any(options.forces_key in frame.values for frame in frames):
        raise DataError(
            f"{frames[0].file}: there are no forces called {options.forces_key!r} "
            f"(keys found: {', '.join(frames[0].values)})"
        )
    _check_geometries(frames, positions)

    numbers, orders = align(np.array([frame.numbers for frame in frames]), positions)
    rows = np.arange(len(frames))[:, None]
    return {
        "symbols": numbers,
        "positions": positions[rows, orders],
        "energies": energies,
        "forces": None if np.isnan(forces).all() else forces[rows, orders],
        **{
            name: _fact(frames, name) if given.get(name) is None else given[name] for name in _FACTS
        },
    }


def _check_formulas(frames: list[Frame]) -> None:
    first = frames[0]
    elements = sorted(first.numbers.tolist())
    for frame in frames:
        if sorted(frame.numbers.tolist()) != elements:
            raise DataError(
                f"{frame.place}: this is {formula(frame.numbers)}, but frame 0 of {first.file} "
                f"is {formula(first.numbers)}; a dataset holds one molecule"
            )


def _check_geometries(frames: list[Frame], positions: Array) -> None:
    with np.errstate(invalid="ignore"):
        apart = (distances(positions) >= COINCIDENT).all(axis=1)
    sound = apart & np.isfinite(positions).all(axis=(1, 2))
    for row in np.flatnonzero(~sound)[:1]:
        frame = frames[row]
        with located(frame.file):
            check_positions(frame.numbers, positions[row - frame.index : row + 1])


def _fact(frames: list[Frame], name: str) -> Any:
    """Return what the frames say of their charge, multiplicity, level or credit."""
    seen: dict[Any, Frame] = {}
    for frame in frames:
        seen.setdefault(labels.stated(frame, _FACTS[name]), frame)
    seen.pop(None, None)
    if name == "credit":
        return "; ".join(map(str, seen)) or None
    if len(seen) > 1:
        (usual, first), (other, frame), *_ = seen.items()
        raise DataError(
            f"{frame.place}: its {name} is {other}, but that of frame {first.index} of "
            f"{first.file} is {usual}; if they do belong together, pass {name}="
        )
    for value, frame in seen.items():
        if name == "level":
            return str(value)
        if isinstance(value, str) or not abs(value - np.rint(value)) < 1e-3:
            raise DataError(f"{frame.place}: its {name}, {value}, is no integer: pass {name}=")
        return round(value)
    return None
