"""Lines, numbers and tables in text files."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from deltapes.arrays import Array
from deltapes.data.block import located
from deltapes.errors import DataError

# Typeset text has a minus sign or a dash where a keyboard has a hyphen.
_NUMBER = re.compile(r"[-+−–]?((\d+\.?\d*|\.\d+)([ed][-+−–]?\d+)?|nan|inf)", re.IGNORECASE)
_PLAIN = str.maketrans("dD−–", "ee--")
# A spreadsheet's #N/A or #REF! is a damaged cell, not a comment.
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?]).*")


def is_number(word: str) -> bool:
    return _NUMBER.fullmatch(word) is not None


def number(word: str) -> float:
    """Return a number that may have a Fortran exponent, as in ``1.5D-03``."""
    if not is_number(word):
        advice = " (write decimals with a point)" if re.search(r"\d,\d", word) else ""
        raise DataError(f"{word[:40]!r} is not a number{advice}")
    return float(word.translate(_PLAIN))


def numbers(words: Any, place: Callable[[int], str]) -> Array:
    """Return an array of words or numbers as floats. ``place`` names a row that has a problem."""
    try:
        return words.astype(float)
    except (ValueError, TypeError):
        values = np.empty(words.shape)
    for index, row in enumerate(words):
        with located(place(index)):
            values[index] = np.reshape([number(str(word)) for word in np.ravel(row)], np.shape(row))
    return values


def cells(line: str) -> list[str]:
    """Split a row of a table. Commas within cells stay, so 0,5 is never read as 0 and 5."""
    line = _COMMENT.sub("", line).strip().rstrip(",; ")
    if not line:
        return []
    found = re.split(r"\s*;\s*" if ";" in line else r"\s+,\s*|,?\s+", line)
    return [cell.strip('"') for cell in (found if found[1:] else line.split(","))]


def table(lines: list[str]) -> tuple[list[str], Any, Callable[[int], str]]:
    """Split a table into the lines above its numbers, and its rows of words.

    The third result names the line of a row. Blank lines and ``#`` comments are left out.
    """
    rows: dict[int, list[str]] = {}
    width = 0
    for index, row in enumerate(map(cells, lines), start=1):
        if not row or (not rows and _is_heading(row)):
            continue
        if len(row) != (width := width or len(row)):
            raise DataError(f"line {index}: it has {len(row)} columns, but the first has {width}")
        rows[index] = row
    if not rows:
        raise DataError("it holds no numbers")
    with located(f"line {len(lines)}"):
        check_ending(lines)
    indices, words = list(rows), np.array(list(rows.values()), dtype=object)
    if re.search("[;\t]", lines[indices[0] - 1]) and _has_decimal_commas(words):
        words = np.char.replace(words.astype(str), ",", ".").astype(object)
    return lines[: indices[0] - 1], words, lambda row: f"line {indices[row]}"


def check_ending(lines: Sequence[str]) -> None:
    """Raise if the text stops within its last number, which would still read as a number."""
    if not cells(lines[-1]) or lines[-1][-1].isspace():
        return
    tails = [cells(line) for line in lines[-12:]]
    *above, last = [len(row[-1].partition(".")[2]) for row in tails if len(row) == len(tails[-1])]
    if len(above) > 1 and last < min(above) == max(above):
        raise DataError(
            f"the file seems cut off within its last number, {tails[-1][-1]}; "
            "if it is whole, end it with a line break"
        )


def _is_heading(row: list[str]) -> bool:
    """Tell a title, column names or units from data, damaged or not."""
    first = next((cell for cell in row if cell), "")
    # A long title may hold one number, such as a program's version.
    is_text = len(re.findall(r"\d\.\d", " ".join(row))) <= (len(row) > 3)
    return is_text and not re.match(r"[-+−–]?\.?\d|#", first) and not is_number(first)


def _has_decimal_commas(words: Any) -> bool:
    """Return whether no cell has a point, and some comma cannot be a separator of thousands."""
    grouped = re.compile(r"[^,]*|[-+−–]?[1-9]\d{0,2}(,\d{3})+")
    return not any("." in word for word in words.flat) and not all(
        map(grouped.fullmatch, words.flat)
    )
