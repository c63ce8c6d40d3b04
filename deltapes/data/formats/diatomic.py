"""A diatomic's table: columns of r, E and optionally dE/dr. Further columns are ignored."""

import re
from collections.abc import Iterable

import numpy as np

from deltapes.data import text
from deltapes.data.frame import Frame, Units
from deltapes.errors import DataError
from deltapes.molecule.elements import atomic_numbers

#: How the names of the three columns begin.
_NAMES = (r"r(?!ow)|x|dist|bond|sep|length", r"e(?!rr)|v|u|pot|tot", r"d_?[evu]|deriv|grad|slope")
_ALONG_BOND = np.array([[0.0, 0.0, -1.0], [0.0, 0.0, 1.0]])


def read(content: str, symbols: str | Iterable[str | int] | None) -> list[Frame]:
    lines = text.lines(content)
    table = text.table(lines, columns=3)
    if table.shape[1] < 2:
        raise DataError("it has one column; a diatomic's table has r, E and optionally dE/dr")
    if symbols is None:
        raise DataError("a table of r and E does not name its atoms: pass symbols=, as in 'HF'")
    if len(numbers := atomic_numbers(symbols)) != 2:
        raise DataError(f"a table of r and E describes two atoms, but symbols= has {len(numbers)}")
    _check_heading(lines)
    frames = []
    for index, (distance, energy, *rest) in enumerate(table):
        if distance <= 0:
            raise DataError(f"frame {index}: the first column is r, which cannot be {distance:g}")
        values = {"energy": energy} | ({"gradients": rest[0] * _ALONG_BOND} if rest else {})
        frames.append(Frame(numbers, np.array([[0, 0, 0], [0, 0, distance]]), values, Units()))
    return frames


def _check_heading(lines: list[str]) -> None:
    """Raise if the line above the numbers names other columns, or another order."""
    rows = [row for line in lines if (row := text.cells(re.sub(r" *[(\[].*?[)\]]", "", line)))]
    names = [row for row in rows if text.is_heading(row)][-1:]
    for row in names:
        expected = zip(_NAMES, row, strict=False)
        if len(row) == len(rows[-1]) and not all(
            re.match(*each, re.IGNORECASE) for each in expected
        ):
            raise DataError(
                f"its columns are called {', '.join(row)}, not r, E and dE/dr in that order; "
                "if that is what they hold, start the heading with #"
            )
