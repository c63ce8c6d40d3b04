"""Text files: opening them, and the numbers and tables in them.

A table may come from a program or from a spreadsheet. Its cells are parted by spaces, commas,
semicolons or tabs, lines of text may stand above it, and remarks may follow its numbers. Where a
cell could be read in two ways, as 0,5 can, it is refused.
"""

import bz2
import csv
import gzip
import io
import json
import lzma
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple, TextIO

import numpy as np

from deltapes.arrays import Array
from deltapes.data.block import Values, located, row_by_row, rows_located
from deltapes.errors import DataError
from deltapes.memory import require_memory

#: The most bytes that one file may hold, unpacked, so that a small archive cannot fill the memory.
LARGEST = 2 * 10**9

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# Typeset text has a minus sign or a dash where a keyboard has a hyphen.
_NUMBER = re.compile(r"[-+−–]?((\d+\.?\d*|\.\d+)([ed][-+−–]?\d+)?|nan|inf)", re.IGNORECASE)
_TO_PYTHON = str.maketrans("dD−–", "ee--")
# A spreadsheet's #N/A or #REF! is a damaged cell, not a comment.
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?]).*")
# A comma that follows a number with a point, or a quoted cell, is no decimal comma.
_DELIMITER = re.compile(r"""(;|\t(?!\s*[,;]))|(?:\.\d+(?:[EeDd][-+]?\d+)?|") *(,)""")
# A cell whose commas, if it has any, may part thousands.
_GROUPED = re.compile(r"[^,]*|[-+−–]?[1-9]\d{0,2}(,\d{3})+")


@contextmanager
def open_text(path: Path) -> Iterator[tuple[str, TextIO]]:
    """Yield the name and the text of a file, or of the one file that it holds compressed.

    The text is UTF-8 or UTF-16. A stray byte is harmless in a comment, and an error in a number.
    """
    name, file, size = _open_bytes(path)
    with file:
        # gzip and its like do not state their size. Seeking counts the bytes without keeping them.
        check_size(file.seek(LARGEST + 1) if size is None else size)
        file.seek(0)
        # JSON's rule tells UTF-16 also where it has no byte order mark.
        encoding = json.detect_encoding(file.read(4))
        file.seek(0)
        yield name, io.TextIOWrapper(file, encoding, errors="replace")


def _open_bytes(path: Path) -> tuple[str, IO[bytes], int | None]:
    """Return the name, the unpacked bytes and, if it is stated, their number."""
    suffix = path.suffix.lower()
    if suffix in _OPENERS:
        return path.stem, _OPENERS[suffix](path), None
    if suffix != ".zip":
        return path.name, path.open("rb"), path.stat().st_size
    with zipfile.ZipFile(path) as archive:
        # Archives made on a Mac hold hidden files beside the real ones.
        names = [name for name in archive.namelist() if not re.search(r"(^|/)\.[^./]|/$", name)]
        if len(names) != 1:
            raise DataError(f"it holds {len(names)} files, not one: unpack it and read those")
        return names[0], archive.open(names[0]), archive.getinfo(names[0]).file_size


def check_size(size: int) -> None:
    """Refuse contents of so many bytes, if they are past the limit or the memory."""
    if size > LARGEST:
        raise DataError(
            f"unpacked, it is larger than the limit of {LARGEST / 1e9:g} GB a file: split it"
        )
    # The bytes, their text and the numbers are held at once.
    require_memory(3 * size, "reading it", "split it, and read a part")


def load_array(path: Path, skipped: str = "") -> Array:
    """Return the numbers of a ``.npy`` file, or of a table without its lines of ``skipped``."""
    if path.suffix == ".npy":
        # Mapping the file checks that it holds all that its header claims.
        return np.array(np.lib.format.open_memmap(path, mode="r"), dtype=float, ndmin=1)
    with open_text(path) as (_, file):
        lines = file.read().split("\n")
    return table(["" if line.strip() == skipped else line for line in lines]).numbers(slice(None))


def is_number(word: str) -> bool:
    """Return whether ``number`` reads a word."""
    return _NUMBER.fullmatch(word) is not None


def number(word: str) -> float:
    """Return a number that may have a Fortran exponent, as in ``1.5D-03``."""
    if not is_number(word):
        advice = " (write decimals with a point)" if re.search(r"\d,\d", word) else ""
        raise DataError(f"{word[:40]!r} is not a number{advice}")
    return float(word.translate(_TO_PYTHON))


def numbers(words: Values) -> Array:
    """Return an array of words or numbers as floats, or raise for the first row with a fault."""
    try:
        return words.astype(float)
    except (ValueError, TypeError):
        rows = row_by_row(lambda row: [number(str(word)) for word in np.ravel(row)], words)
    return np.reshape(rows, words.shape)


def items(vector: str) -> list[str]:
    """Split a vector that is written as ``0.1 0.2`` or as ``[0.1, 0.2]``."""
    return re.findall(r"[^\s,\[\]]+", vector)


class Table(NamedTuple):
    """The lines above a table, its words (rows, columns), and the line number of each row."""

    above: list[str]
    words: Values
    line_numbers: list[int]

    def numbers(self, columns: int | list[int] | slice) -> Array:
        """Return some columns as floats, or raise for the first line with a fault."""
        with rows_located(lambda row: f"line {self.line_numbers[row]}"):
            return numbers(self.words[:, columns])


def table(lines: list[str]) -> Table:
    """Split the lines of a table. Blank lines and ``#`` comments are left out."""
    rows: dict[int, list[str]] = {}
    for line_number, row in enumerate(map(_cells, lines), start=1):
        if row and (rows or not _is_heading(row)):
            rows[line_number] = row
    if not rows:
        raise DataError("it holds no numbers")
    top = min(rows) - 1
    if len(set(map(len, rows.values()))) > 1:
        rows = _with_even_remarks(rows, bool(_delimiter(lines[top])))
    with located(f"line {len(lines)}"):
        check_ending(lines)
    words = np.array(list(rows.values()), dtype=object)
    # Commas are decimal if they part no cells, no cell has a point, and some cannot part thousands.
    has_no_point = re.search('[;\t"]', lines[top]) and not any("." in word for word in words.flat)
    if has_no_point and not all(map(_GROUPED.fullmatch, words.flat)):
        words = np.char.replace(words.astype(str), ",", ".").astype(object)
    return Table(lines[:top], words, list(rows))


def csv_cells(line: str, delimiter: str) -> list[str]:
    """Split a line at a delimiter that is not within quotes."""
    try:
        row = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error as error:
        raise DataError(f"it is not a table ({error})") from None
    return [cell.strip() for cell in row]


def check_ending(lines: Sequence[str]) -> None:
    """Raise if the text stops within its last number, which would still read as a number.

    That shows where the like rows among the last dozen all have more decimals in that place.
    """
    if not _cells(lines[-1]) or lines[-1][-1].isspace():
        return
    rows = [_cells(line) for line in lines[-12:]]
    *above, last = [len(row[-1].partition(".")[2]) for row in rows if len(row) == len(rows[-1])]
    if len(above) > 1 and last < min(above) == max(above):
        raise DataError(
            f"the file seems cut off within its last number, {rows[-1][-1]}; "
            "if it is whole, end it with a line break"
        )


def _cells(line: str) -> list[str]:
    """Split a row of a table. Commas within cells stay, so 0,5 is never read as 0 and 5."""
    line = _COMMENT.sub("", line).strip().rstrip(",; ")
    if not line:
        return []
    delimiter = _delimiter(line)
    if not delimiter:
        words = re.split(r"\s+,\s*|,?\s+", line)
        return [cell.strip('"') for cell in (words if len(words) > 1 else line.split(","))]
    line = re.sub(r"\s*\t\s*", "\t" if delimiter == "\t" else " ", line)
    row = []
    for cell in csv_cells(line, delimiter):
        # Spaces stay within a remark. After a number, they part columns as they do elsewhere.
        row += cell.split() if re.match(r"\S?\d*\.\d\S*\s", cell) else [cell]
    return row


def _delimiter(line: str) -> str:
    """Return the semicolon, tab or comma that surely parts a line's cells, or ""."""
    found = _DELIMITER.search(line)
    # Where spaces have already parted numbers, the mark belongs to a remark.
    if not found or re.search(r"\.\d\S* +\S", line[: found.start()]):
        return ""
    return found[1] or found[2]


def _with_even_remarks(rows: dict[int, list[str]], is_delimited: bool) -> dict[int, list[str]]:
    """Return rows of one length, from rows that differ only in the words after their numbers."""
    is_numeric = [is_number(cell.replace(",", ".")) for cell in rows[min(rows)]]
    # The first row shows where the numbers end: at the first word that follows one.
    start = [*is_numeric, True].index(True)
    width = [*is_numeric, False].index(False, start)
    for line, row in rows.items():
        if len(row) < width or (row[width:] and is_number(row[width].replace(",", "."))):
            raise DataError(f"line {line}: it has {len(row)} columns, but the first has {width}")
    if not is_delimited:
        return {line: [*row[:width], " ".join(row[width:])] for line, row in rows.items()}
    longest = max(map(len, rows.values()))
    return {line: row + [""] * (longest - len(row)) for line, row in rows.items()}


def _is_heading(row: list[str]) -> bool:
    """Tell a title, column names or units from data, damaged or not."""
    first = next((cell for cell in row if cell), "")
    line = " ".join(row)
    # A long title may hold one decimal number, such as a program's version.
    most_numbers = 1 if max(len(row), len(line.split())) > 3 else 0
    is_text = len(re.findall(r"\d\.\d", line)) <= most_numbers
    return is_text and not re.match(r"[-+−–]?\.?\d|#", first) and not is_number(first)
