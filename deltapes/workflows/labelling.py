"""MOVED."""

from deltapes.levels.labelling import as_level


def as_calculator(name: str, forces: bool) -> object:  # MOVED: use as_level(name).calculator
    return as_level(name).calculator  # type: ignore[attr-defined]
