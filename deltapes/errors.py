"""What deltapes raises, and what it warns of."""

import sys
import warnings
from collections.abc import Collection, Iterable
from itertools import islice


class DataError(ValueError):
    """The input is wrong or ambiguous. The message names the cause."""


class Awaited(DataError):
    """The work stops until another program has done its part, and then goes on."""


class ExtrapolationWarning(UserWarning):
    """A geometry lies far from the training data, so its result is not a prediction."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line that called into deltapes."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("deltapes."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def listed(frames: Iterable[object], most: int = 20) -> str:
    """Return the first of some frames, for a message."""
    first = list(islice(frames, most + 1))
    return ", ".join(map(str, first[:most])) + ", …" * (len(first) > most)


def named_frames(frames: Collection[int], most: int = 20) -> str:
    """Return "frame 3" or "frames 3, 7", for a message."""
    return f"frame{'s' * (len(frames) > 1)} {listed(frames, most)}"
