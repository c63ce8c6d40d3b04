"""The file of a label store: JSON entries, one a line, each of which can be checked and read alone.

A line begins with the CRC-32 of its JSON. The first line is a header that counts the entries, so
that a file which has lost its end is told from one whose last write was cut short.

Versions 1 to 3 were SQLite databases without checksums. They are read here, and never written.
"""

import errno
import hashlib
import json
import os
import shutil
import sqlite3
import tempfile
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from ase.symbols import string2symbols

from deltapes.arrays import Array
from deltapes.errors import DataError
from deltapes.files import atomic_write

FORMAT = "deltapes labels"
VERSION = 4
#: A lock that stands for so many seconds was left by a writer that was killed.
PATIENCE = 30
FULL_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

#: A JSON object, whose arrays are written as lists. Its "number" says which point it is about.
Entry = dict[str, Any]


class Header(NamedTuple):
    """How many entries were written, about how many points, and in which version of the format."""

    entries: int
    points: int
    version: int = VERSION
    format: str = FORMAT


class Journal(NamedTuple):
    """The header, unless it is damaged, and the entries that are whole."""

    header: Header | None
    entries: list[Entry]

    @property
    def is_damaged(self) -> bool:
        return self.header is None or len(self.entries) < self.header.entries

    @property
    def can_be_extended(self) -> bool:
        """Whether it is of this version, and holds just the entries that its header counts."""
        header = self.header
        return bool(header and header.version == VERSION and header.entries == len(self.entries))


def key_of(positions: Array) -> str:
    """Name a geometry, to the 1e-8 Å that survive a trip through an xyz file."""
    return hashlib.sha256(np.rint(positions * 1e8).astype("<i8").tobytes()).hexdigest()


def read(path: Path) -> Journal:
    """Return all that is whole in a file of any version."""
    with path.open("rb") as file:
        start = file.read(16)
    if not start:
        return Journal(Header(0, 0), [])
    if start == b"SQLite format 3\0":
        return _read_database(path)
    found = _read_lines(path)
    # Readers take no lock, so a header that was just being rewritten can look damaged.
    return _read_lines(path) if found.is_damaged else found


def first_entry(path: Path) -> Entry | None:
    """Return the first entry that is whole, without reading the rest."""
    with path.open("rb") as file:
        return next(_whole_entries(file), None)


def rewrite(path: Path, entries: Sequence[Entry]) -> None:
    """Replace the file, at one stroke, with one that has an entry for each point."""
    with atomic_write(path.resolve()) as draft:
        draft.write_bytes(_header_line(Header(0, 0)))
        append(draft, entries)
        if path.exists():
            shutil.copymode(path, draft)
    _rollback_file(path).unlink(missing_ok=True)


def append(path: Path, entries: Sequence[Entry]) -> None:
    """Put entries on the disk, and only then count them in the header."""
    with path.open("ab") as file:
        # The empty line keeps an entry apart from one before it that has lost its end.
        file.writelines(
            b"\n" + _line(json.dumps(entry, default=np.ndarray.tolist)) for entry in entries
        )
        file.flush()
        os.fsync(file.fileno())
    with path.open("r+b") as file:
        if header := _read_header(file):
            points = max([header.points, *(entry["number"] + 1 for entry in entries)])
            file.seek(0)
            file.write(_header_line(Header(header.entries + len(entries), points)))


@contextmanager
def turn_to_write(path: Path) -> Iterator[None]:
    """Keep other writers out, and report a full disk."""
    lock = Path(f"{path.resolve()}.lock")
    try:
        _acquire(lock)
        try:
            yield
        finally:
            with suppress(FileNotFoundError):
                lock.rmdir()
    except OSError as error:
        if error.errno not in FULL_DISK:
            raise
        raise OSError(
            f"cannot write {path}: the disk is full, or a quota is reached. The labels so far "
            "are safe: make room, and run again to resume"
        ) from None


def _acquire(lock: Path) -> None:
    """Wait for a lock. It is a folder, since the disks of many clusters cannot lock files."""
    first_seen: dict[float, float] = {}
    while True:
        with suppress(FileExistsError):
            return lock.mkdir()
        with suppress(FileNotFoundError):
            # The disk's clock may differ from this machine's, so its time only tells locks apart.
            since = first_seen.setdefault(lock.stat().st_mtime, time.monotonic())
            if time.monotonic() - since > PATIENCE:
                lock.rmdir()
        time.sleep(0.01)


def _read_lines(path: Path) -> Journal:
    with path.open("rb") as file:
        found = Journal(_read_header(file), list(_whole_entries(file)))
    if found.header is None and not found.entries:
        raise DataError("it is another kind of file, or is damaged throughout")
    return found


def _read_header(file: BinaryIO) -> Header | None:
    first = _parsed(file.readline())
    if first.get("format") != FORMAT:
        file.seek(0)
        return None
    if first["version"] > VERSION:
        raise DataError("a newer deltapes wrote it")
    return Header(**first)


def _whole_entries(file: BinaryIO) -> Iterator[Entry]:
    return (entry for entry in map(_parsed, file) if "number" in entry)


def _header_line(header: Header) -> bytes:
    """Return a line that is padded to one width, so that it can be rewritten in place."""
    return _line(json.dumps(header._asdict()).ljust(90))


def _line(text: str) -> bytes:
    data = text.encode("ascii")
    return b"%08x %s\n" % (zlib.crc32(data), data)


def _parsed(line: bytes) -> Entry:
    """Return the JSON object of a line, or an empty one if the checksum does not fit."""
    checksum, _, data = line.rstrip(b"\r\n").partition(b" ")
    return json.loads(data) if data and checksum == b"%08x" % zlib.crc32(data) else {}


def _rollback_file(path: Path) -> Path:
    """Return the file with which SQLite undoes the last write of a run that was killed."""
    return Path(f"{path.resolve()}-journal")


def _read_database(path: Path) -> Journal:
    """Return the rows that are sound as entries. SQLite reads a copy, and so needs no lock."""
    with tempfile.TemporaryDirectory(prefix="deltapes-") as folder:
        copy = shutil.copyfile(path, Path(folder, "labels"))
        with suppress(FileNotFoundError):
            shutil.copyfile(_rollback_file(path), _rollback_file(copy))
        try:
            with closing(sqlite3.connect(f"{copy.as_uri()}?nolock=1", uri=True)) as database:
                (application,) = database.execute("PRAGMA application_id").fetchone()
                if application == int.from_bytes(b"dpes"):
                    return _read_rows(database)
        except (sqlite3.Error, ValueError, TypeError, LookupError) as error:
            raise DataError(f"it is damaged, and its format allows no repair ({error})") from None
    raise DataError("it is another kind of database")


def _read_rows(database: sqlite3.Connection) -> Journal:
    settings = json.loads(database.execute("SELECT json FROM settings").fetchone()[0])
    if not {"calculator", "charge", "multiplicity", "forces"} <= set(settings):
        raise ValueError("a setting is missing")
    atoms = len(string2symbols(settings["atoms"]))
    database.row_factory = sqlite3.Row
    rows = database.execute("SELECT * FROM points").fetchall()
    entries = []
    for number, row in enumerate(rows):
        with suppress(ValueError, TypeError, KeyError):
            entries.append(_row_entry(dict(row), atoms) | {"number": number, "settings": settings})
    return Journal(Header(len(rows), len(rows), version=3), entries)


def _row_entry(row: Entry, atoms: int) -> Entry:
    """Return the fields of a row, or raise if they do not fit its key or the number of atoms."""
    energy = None if row["energy"] is None else float(row["energy"])
    entry: Entry = {"version": int(row.get("version", 1)), "energy": energy, "error": row["error"]}
    for name, shape in {"positions": (atoms, 3), "forces": (atoms, 3), "dipole": (3,)}.items():
        if row.get(name) is not None:
            entry[name] = np.frombuffer(row[name], "<f8").reshape(shape)
    if key_of(entry["positions"]) != row["key"]:
        raise ValueError("the positions have changed")
    return entry
