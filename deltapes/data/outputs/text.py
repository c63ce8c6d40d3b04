"""Finding numbers, tables and names in a program's output.

In every pattern here, ``^`` and ``$`` match at each line.
"""

import re
from collections.abc import Sequence

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.data.outputs.program import uses
from deltapes.errors import DataError
from deltapes.molecule.elements import atomic_numbers

# Fortran fills a column that is too narrow with stars, and may leave no space before a minus.
NUMBER = r"(?:[-+]?\d*\.\d+(?:[DEde][-+]?\d+)?|\*{4,}|NaN)"


def has(pattern: str, text: str) -> bool:
    """Return whether the pattern occurs."""
    return re.search(pattern, text, re.MULTILINE) is not None


def every(pattern: str, text: str) -> list[re.Match[str]]:
    """Return all matches."""
    return list(re.finditer(pattern, text, re.MULTILINE))


def groups(pattern: str, text: str) -> list[str]:
    """Return the first group of each match."""
    return [found[1] for found in every(pattern, text)]


def first(pattern: str, text: str) -> str:
    """Return the first group of the first match, or an empty string."""
    found = re.search(pattern, text, re.MULTILINE)
    return found[1] if found else ""


def last(pattern: str, text: str) -> str:
    """Return the first group of the last match, or an empty string."""
    return ["", *groups(pattern, text)][-1]


def sections(heading: str, text: str) -> list[str]:
    """Return the text from each heading up to the next."""
    starts = [found.start() for found in every(heading, text)]
    return [text[start:end] for start, end in zip(starts, [*starts[1:], None], strict=False)]


def echoed_input(heading: str, text: str) -> str:
    """Return, in lower case, the input that stands between two like rules under a heading.

    If the input does not end in a line break, its last line runs into the second rule.
    """
    lines_above = r"((?:.*\n)*?"
    last_line = r"(?! *[#!]+ *-+$).*?)"  # A comment may be a rule too.
    found = re.search(rf"{heading}\s+(-{{20,}})\n{lines_above}{last_line}\1$", text, re.MULTILINE)
    return found[2].lower() if found else ""


def number(word: str) -> float:
    """Return the value of a Fortran number such as ``-0.76D+02``."""
    if not word[-1:].isdigit():
        raise DataError(f"printed {word!r} in place of a number")
    return float(word.upper().replace("D", "E"))


def integer(word: str) -> int | None:
    """Return the integer, or None for an empty string."""
    return int(word) if word else None


def vector(pattern: str, text: str) -> Array | None:
    """Return the numbers that stand at each ``#`` of a pattern's last match; None without one."""
    found = every(pattern.replace("#", f" *({NUMBER})"), text)
    return np.array([number(word) for word in found[-1].groups()]) if found else None


def rows(row: str, text: str) -> list[str]:
    """Return the first run of lines that start with the pattern, within ten lines of the top."""
    found = re.match(rf"(?:.*\n){{1,10}}?((?:(?:{row}).*\n)+)", text)
    if not found:
        raise DataError(f"printed an unknown table under {text.strip().splitlines()[0]!r}")
    return found[1].splitlines()


def columns(lines: Sequence[str], count: int = 3) -> Array:
    """Return the real numbers of a table, as (lines, count). Integers and words are skipped."""
    table = []
    for line in lines:
        table.append([number(word) for word in re.findall(NUMBER, line)])
        # Two columns that touch without a minus between them cannot be told apart.
        if len(table[-1]) != count or re.search(r"\.\d+\.", line):
            raise DataError(f"printed {line.strip()!r} in place of {count} separate numbers")
    return np.array(table)


def atoms(row: str, text: str, count: int = 3) -> tuple[Indices, Array]:
    """Return the atomic numbers and ``columns`` of ``rows`` that name an atom, such as ``CL2``."""
    lines = rows(row, text)
    try:
        numbers = atomic_numbers([first(r"([A-Za-z]+[:>]?)", line) for line in lines])
    except DataError as error:
        raise DataError(uses(f"ghost atoms or dummy atoms ({error})")) from None
    return numbers, columns(lines, count)


def forces(heading: str, row: str, text: str) -> Array | None:
    """Return the forces (atoms, 3) of the gradient under the last such heading, if there is one."""
    tables = sections(heading, text)
    return -columns(rows(row, tables[-1])) if tables else None
