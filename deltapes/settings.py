"""Checking the numbers that a user sets."""

from math import inf
from numbers import Integral, Real
from typing import Any

import numpy as np

from deltapes.errors import DataError

#: The stated limits on a run. A larger number is a slip of the hand, however large the machine.
MOST_STEPS, MOST_SAMPLES, MOST_RUNS = 10**9, 10**8, 10**5
#: Beside forces of this weight, the energies are already lost in the rounding.
MOST_WEIGHT = 10**18


def require(
    name: str,
    value: Any,
    least: float,
    most: float = inf,
    *,
    whole: bool = False,
    above: bool = False,
) -> None:
    """Raise unless a setting is a finite number from ``least``, or ``above`` it, to ``most``."""
    is_number = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    if not (is_number and least <= value < inf and not (above and value == least)):
        kind, bound = "a whole number" if whole else "a number", "above" if above else "of at least"
        raise DataError(f"{name} must be {kind} {bound} {least:g}, not {value!r}")
    if value > most:
        raise DataError(f"{name} must be at most {most:,}, not {value:,}")


def random_numbers(seed: int | None) -> np.random.Generator:
    """Return the generator of a user's seed. With None, every run differs."""
    if seed is not None:
        require("seed", seed, 0, whole=True)
    return np.random.default_rng(seed)
