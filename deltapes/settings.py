"""Checking the numbers that a user sets."""

from math import inf
from numbers import Integral, Real
from typing import Any

from deltapes.errors import DataError


def require(
    name: str, value: Any, least: float, *, whole: bool = False, above: bool = False
) -> None:
    """Raise unless a setting is a finite number of at least ``least``, or ``above`` it."""
    is_number = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    if not (is_number and least <= value < inf and not (above and value == least)):
        kind, bound = "a whole number" if whole else "a number", "above" if above else "of at least"
        raise DataError(f"{name} must be {kind} {bound} {least:g}, not {value!r}")
