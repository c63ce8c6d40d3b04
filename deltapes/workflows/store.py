"""The file that keeps each point of a labelling run from the moment it is finished.

It is an SQLite database, so a write is whole or absent however the run ends. It holds the
settings as JSON, and a row for each geometry: waiting, labelled, or failed with its error.
"""

import hashlib
import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from deltapes.arrays import Array
from deltapes.data.dataset import Dataset
from deltapes.errors import DataError
from deltapes.report import Report
from deltapes.workflows.database import transaction

APPLICATION = int.from_bytes(b"dpes")
#: The statements that bring a store from each version to the next, beginning with an empty file.
_UPGRADES = [
    [
        f"PRAGMA application_id = {APPLICATION}",
        "CREATE TABLE settings (json TEXT NOT NULL)",
        """CREATE TABLE points (
            number INTEGER PRIMARY KEY, key TEXT UNIQUE NOT NULL, positions BLOB NOT NULL,
            energy REAL, forces BLOB, error TEXT
        )""",
    ],
    # The version of the store under which each label was computed, or last checked.
    ["ALTER TABLE points ADD COLUMN version INTEGER NOT NULL DEFAULT 1"],
    ["ALTER TABLE points ADD COLUMN dipole BLOB"],
]
VERSION = len(_UPGRADES)
#: Labels from before this version are checked before others join them.
CHECKED = 2

Settings = dict[str, Any]


class Outcome(NamedTuple):
    """What became of a geometry: its labels, or an error, or as yet neither."""

    energy: float | None = None
    forces: Array | None = None
    error: str | None = None
    dipole: Array | None = None


class Point(NamedTuple):
    """A geometry (atoms, 3) and what became of it."""

    positions: Array
    outcome: Outcome


class LabelStore(Report):
    """The file that ``label`` writes. It may be read while a run goes on."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()

    @property
    def settings(self) -> Settings:
        """The atoms, the electronic state, the calculator and its parameters."""
        with self._transaction() as database:
            return _settings(database)

    def points(self) -> dict[str, Point]:
        """Return every point under its key, in the order in which they were asked for."""
        with self._transaction() as database:
            database.row_factory = sqlite3.Row
            rows = database.execute("SELECT * FROM points ORDER BY number")
            return {row["key"]: _point(dict(row)) for row in rows}

    def failures(self) -> list[tuple[Array, str]]:
        """Return the positions and the error of each point that failed."""
        return [(x, outcome.error) for x, outcome in self.points().values() if outcome.error]

    def dataset(self, keys: Sequence[str] | None = None) -> Dataset:
        """Return the labelled frames: all of them, or those among ``keys``."""
        points, settings = self.points(), self.settings
        chosen = points.values() if keys is None else [points[key] for key in keys]
        labelled = [point for point in chosen if point.outcome.energy is not None]
        if not labelled:
            raise DataError(f"{self.path} holds no labels yet")
        positions, outcomes = zip(*labelled, strict=True)
        energies, forces, _, dipoles = zip(*outcomes, strict=True)
        facts = {name: settings.get(name) for name in ("charge", "multiplicity", "level")}
        if facts["level"] is None and isinstance(settings.get("method"), str):
            facts["level"] = settings["method"]
        forces = forces if settings["forces"] else None  # type: ignore[assignment]
        return Dataset(
            settings["atoms"],
            positions,
            energies,
            forces,
            dipoles=dipoles,
            **facts,
            source=self.path.name,
        )

    def request(self, settings: Settings, positions: Array) -> list[str]:
        """Add the geometries (frames, atoms, 3) that are new, and return the keys of all.

        Until it holds a label, a store starts afresh, so that a mistyped setting does not stick.
        """
        if not self.path.parent.is_dir():
            raise DataError(f"cannot write {self.path}: there is no folder {self.path.parent}")
        keys = list(map(key_of, positions))
        with self._transaction(write=True) as database:
            if not database.execute("SELECT 1 FROM points WHERE energy NOTNULL").fetchone():
                database.execute("UPDATE points SET error = NULL")
                if settings != _settings(database):
                    database.execute("DELETE FROM points")
                    database.execute("DELETE FROM settings")
                    database.execute("INSERT INTO settings VALUES (?)", [json.dumps(settings)])
            self._require(settings, _settings(database))
            rows = zip(keys, map(_blob, positions), strict=True)
            database.executemany("INSERT OR IGNORE INTO points (key, positions) VALUES (?,?)", rows)
        return keys

    def record(self, settings: Settings, key: str, outcome: Outcome) -> None:
        """Put an outcome on disk. A label that is there already stays."""
        energy, forces, error, dipole = outcome
        row = energy, _blob(forces), error, _blob(dipole), VERSION, key
        with self._transaction(write=True) as database:
            self._require(settings, _settings(database))
            database.execute(
                "UPDATE points SET energy=?, forces=?, error=?, dipole=?, version=? "
                "WHERE key=? AND energy ISNULL",
                row,
            )

    def unchecked(self) -> list[str]:
        """Return the keys of the labels that an earlier version computed, and none has checked."""
        query = "SELECT key FROM points WHERE energy NOTNULL AND version < ? ORDER BY number"
        with self._transaction(write=True) as database:
            return [key for (key,) in database.execute(query, [CHECKED])]

    def record_check(self, key: str, passed: bool) -> None:
        """Accept the label of an earlier version, or let its point wait for a new one."""
        change = f"version={VERSION}" if passed else "energy=NULL, forces=NULL"
        with self._transaction(write=True) as database:
            database.execute(
                f"UPDATE points SET {change} WHERE key=? AND version<?", [key, CHECKED]
            )

    def __str__(self) -> str:
        outcomes = [point.outcome for point in self.points().values()]
        labelled = sum(outcome.energy is not None for outcome in outcomes)
        errors = [outcome.error for outcome in outcomes if outcome.error]
        waiting = len(outcomes) - labelled - len(errors)
        head = f"{self.path}: {labelled:,} labelled, {len(errors):,} failed, {waiting:,} waiting"
        causes = (f"  {errors.count(error):,} × {error}" for error in dict.fromkeys(errors))
        return "\n".join([head, *causes])

    def _require(self, ours: Settings, stored: Settings) -> None:
        changes = [
            f"{name} was {stored.get(name)!r} and is now {ours.get(name)!r}"
            for name in stored | ours
            if stored.get(name) != ours.get(name)
        ]
        if changes:
            raise DataError(
                f"{self.path} was started with other settings: {'; '.join(changes)}. "
                "Go back to those, or give another path."
            )

    @contextmanager
    def _transaction(self, write: bool = False) -> Iterator[sqlite3.Connection]:
        if not write and not self.path.exists():
            raise DataError(f"{self.path}: there is no such file")
        try:
            with transaction(self.path, write) as database:
                is_new = write and not database.execute("SELECT 1 FROM sqlite_master").fetchone()
                application = database.execute("PRAGMA application_id").fetchone()[0]
                version = database.execute("PRAGMA user_version").fetchone()[0]
                if not is_new and application != APPLICATION:
                    raise sqlite3.DatabaseError("it is another kind of database")
                if version > VERSION:
                    raise sqlite3.DatabaseError("a newer deltapes wrote it")
                if write and version < VERSION:
                    for statement in chain(*_UPGRADES[version:]):
                        database.execute(statement)
                    database.execute(f"PRAGMA user_version = {VERSION}")
                yield database
        except sqlite3.DatabaseError as error:
            raise DataError(f"cannot use {self.path} as a store of labels: {error}") from None


def _settings(database: sqlite3.Connection) -> Settings:
    row = database.execute("SELECT json FROM settings").fetchone()
    return json.loads(row[0]) if row else {}


def key_of(positions: Array) -> str:
    """Name a geometry, to the 1e-8 Å that survive a trip through an xyz file."""
    return hashlib.sha256(np.rint(positions * 1e8).astype("<i8").tobytes()).hexdigest()


def _point(row: dict[str, Any]) -> Point:
    forces, dipole = row["forces"], row.get("dipole")
    labels = (
        row["energy"],
        forces and _vectors(forces),
        row["error"],
        dipole and _vectors(dipole)[0],
    )
    return Point(_vectors(row["positions"]), Outcome(*labels))


def _blob(vectors: Array | None) -> bytes | None:
    return None if vectors is None else np.asarray(vectors, "<f8").tobytes()


def _vectors(blob: bytes) -> Array:
    return np.frombuffer(blob, "<f8").reshape(-1, 3)
