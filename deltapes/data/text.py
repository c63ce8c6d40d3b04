"""Lines, numbers and tables in text files."""

import re
from collections.abc import Sequence

import numpy as np

from deltapes.arrays import Array
from deltapes.data.frame import located
from deltapes.errors import DataError

_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)([ed][-+]?\d+)?|nan|inf)", re.IGNORECASE)
# A spreadsheet's #N/A or #REF! is a damaged cell, not a comment.
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?]).*")


def decode(content: bytes) -> str:
    """Return the text. A stray byte is harmless in a comment, and an error in a number."""
    return content.decode("utf-8-sig", errors="replace")


def lines(content: str) -> list[str]:
    """Return the lines, whichever system ended them."""
    return re.split(r"\r\n?|\n", content)


def is_number(word: str) -> bool:
    return _NUMBER.fullmatch(word) is not None


def number(word: str) -> float:
    """Return a number that may have a Fortran exponent, as in ``1.5D-03``."""
    if not is_number(word):
        advice = " (write decimals with a point)" if re.search(r"\d,\d", word) else ""
        raise DataError(f"{word[:40]!r} is not a number{advice}")
    return float(word.lower().replace("d", "e"))


def numbers(rows: Sequence[Sequence[str]]) -> Array:
    """Return rows of words, all of one length, as an array."""
    try:
        return np.array(rows, dtype=float)
    except ValueError:
        return np.array([[number(word) for word in row] for row in rows])


def cells(line: str) -> list[str]:
    """Split a row of a table. Commas within cells stay, so 0,5 is never read as 0 and 5."""
    line = _COMMENT.sub("", line).strip().rstrip(",;")
    if not line:
        return []
    found = re.split(r"\s*;\s*" if ";" in line else r"\s+,\s*|,?\s+", line)
    return [cell.strip('"') for cell in (found if found[1:] else line.split(","))]


def table(rows: list[str], columns: int | None = None) -> Array:
    """Return a table, or its first columns, without ``#`` comments, blank lines and heading."""
    values: list[list[float]] = []
    width = 0
    for index, row in enumerate(map(cells, rows), start=1):
        if not row or (not values and is_heading(row)):
            continue
        with located(f"line {index}"):
            values.append([number(cell) for cell in row[:columns]])
            width = width or len(row)
            if len(row) != width:
                raise DataError(f"it has {len(row)} columns, but the first has {width}")
    if not values:
        raise DataError("it holds no numbers")
    with located(f"line {len(rows)}"):
        check_ending(rows)
    return np.array(values)


def is_heading(row: list[str]) -> bool:
    """Tell a title or column names from data, damaged or not."""
    first = next((cell for cell in row if cell), "")
    return first[:1].isalpha() and not is_number(first) and not re.search(r"\d\.\d", " ".join(row))


def check_ending(rows: list[str]) -> None:
    """Raise if the text stops within its last number, which would still read as a number."""
    if not cells(rows[-1]) or rows[-1][-1].isspace():
        return
    tails = [cells(row) for row in rows[-12:]]
    *above, last = [len(row[-1].partition(".")[2]) for row in tails if len(row) == len(tails[-1])]
    if len(above) > 1 and last < min(above) == max(above):
        raise DataError(
            f"the file seems cut off within its last number, {tails[-1][-1]}; "
            "if it is whole, end it with a line break"
        )
