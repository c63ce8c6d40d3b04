"""Writing a potential as a tree of typed HDF5 nodes, which ``storage/loading.py`` reads.

An object is a group with a ``type`` attribute. Its arrays are datasets, its parts are groups, and
its plain values are JSON in a ``values`` attribute. What appears twice is stored once and linked.
A change to what is stored needs a new ``VERSION``, and an upgrade in ``storage/upgrades.py``.
"""

import inspect
import json
from dataclasses import is_dataclass
from itertools import takewhile
from pathlib import Path

import h5py
import numpy as np

from deltapes import hdf5
from deltapes.core.evaluator import Parts
from deltapes.errors import DataError, warn
from deltapes.storable import Storable

VERSION = 6


def save(potential: object, surface: Parts, path: str | Path, note: str) -> None:
    """Write a potential, with a few geometries and their energies that ``load`` verifies."""
    if not isinstance(potential, Storable):
        raise DataError(
            f"{type(potential).__name__} is code, which a model file cannot hold. "
            "It can be the baseline of a DeltaModel that is saved."
        )
    writer = Writer()
    with hdf5.writing(path, hdf5.MODEL, VERSION) as file:
        writer.write(file, "potential", potential)
        names = [type(part).__name__ for part in writer.outside]
        file.attrs["outside"] = np.bytes_(json.dumps(names))
        file.attrs["note"] = np.bytes_(json.dumps(note or getattr(potential, "note", "")))
        if molecule := surface.domain.molecule:
            probes = np.random.default_rng(0).normal([molecule.positions] * 3, 0.03)
            writer.write(file, "probe_positions", probes)
            writer.write(file, "probe_energies", surface.term.energies(molecule.numbers, probes))
    if names:
        warn(
            f"{path} does not hold the baseline {' and '.join(names)}, which cannot be stored: "
            "pass it again, as deltapes.load(path, baseline=...)"
        )


class Writer:
    """Writes trees, and lists in ``outside`` the parts that only their owner can supply."""

    def __init__(self) -> None:
        self.outside: list[object] = []
        # The value is kept beside its node, so that no other can take its id.
        self._written: dict[int, tuple[object, h5py.HLObject]] = {}

    def write(self, parent: h5py.Group, name: str, value: object) -> None:
        """Write a value as a node of a group."""
        if id(value) in self._written:
            parent[name] = self._written[id(value)][1]
        elif isinstance(value, np.ndarray):
            checked = {"compression": "gzip", "shuffle": True, "fletcher32": True}
            parent.create_dataset(name, data=value, **(checked if value.size else {}))
        else:
            self._fill(parent.create_group(name), value)
        self._written[id(value)] = value, parent[name]

    def _fill(self, group: h5py.Group, value: object) -> None:
        kind, parts = self._describe(value)
        group.attrs["type"] = np.bytes_(kind)
        if kind.startswith("user."):
            group.attrs["bases"] = np.bytes_(json.dumps(_names_to_open_as(type(value))))
        plain = {}
        for key, part in parts.items():
            if part is None or isinstance(part, str | int | float | np.generic):
                plain[key] = part
            else:
                self.write(group, key, part)
        group.attrs["values"] = np.bytes_(json.dumps(plain, default=np.generic.item))

    def _describe(self, value: object) -> tuple[str, dict[str, object]]:
        """Return a value's stored type and its parts."""
        if isinstance(value, dict):
            return "dict", {"items": list(value.items())}
        if isinstance(value, tuple | list | range):
            kind = "list" if isinstance(value, list) else "tuple"
            return kind, {str(place): part for place, part in enumerate(value)}
        if isinstance(value, Storable):
            return value._stored_as, value._stored_parts()
        # A user's own potential, or an ASE calculator.
        if hasattr(value, "compute") or hasattr(value, "get_forces"):
            self.outside.append(value)
            return "outside", {"number": len(self.outside) - 1}
        raise DataError(f"{value!r} cannot be stored in a model file")


def _names_to_open_as(cls: type) -> list[str]:
    """Return a user's type, and then the fitters that it extends: their terms are the same."""
    bases = [base for base in cls.__mro__ if issubclass(base, Storable)]
    if is_dataclass(cls):
        bases = bases[:1]
    return [base._stored_as for base in takewhile(lambda b: not inspect.isabstract(b), bases)]
