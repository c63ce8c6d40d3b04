"""A potential as a tree of typed HDF5 nodes.

An object is a group with a ``type`` attribute. Its arrays are datasets, its parts are groups,
and its plain values are JSON in a ``values`` attribute. What appears twice is stored once and
linked. Only the types named here are ever built from a file.
"""

import inspect
import json
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from importlib import import_module
from typing import Any

import h5py
import numpy as np
from sklearn.frozen import FrozenEstimator

from deltapes.baselines.calculator import as_potential
from deltapes.errors import DataError
from deltapes.potential import Potential
from deltapes.simulation.calculator import PotentialCalculator

#: The types that a file may hold, and their modules. Their names, and those of their
#: attributes, are the file format.
TYPES = {
    "Basis": "fitters.pip.basis",
    "BondedTerms": "baselines.force_field.terms",
    "Calculated": "baselines.calculator",
    "Committee": "fitters.committee",
    "Coulomb": "baselines.coulomb",
    "DeltaModel": "delta",
    "Errors": "analysis.errors",
    "ForceField": "baselines.force_field.estimator",
    "GroupPIP": "fitters.groups.estimator",
    "GroupSurface": "fitters.groups.surface",
    "Guarded": "guard.guarded",
    "Limits": "guard.limits",
    "Molecule": "molecule.molecule",
    "Network": "fitters.neural.network",
    "NeuralNet": "fitters.neural.estimator",
    "PIP": "fitters.pip.estimator",
    "Polynomial": "fitters.pip.polynomial",
    "Provenance": "model",
    "Reference": "guard.reference",
    "Reordered": "terms",
    "Sum": "terms",
    "Variables": "fitters.pip.variables",
}


def is_storable(value: Any) -> bool:
    """Return whether a value is of one of the ``TYPES`` itself, and not of a subclass."""
    return type(value).__module__ == f"deltapes.{TYPES.get(type(value).__name__)}"


class Writer:
    """Writes trees, and lists in ``outside`` the parts that only their owner can supply."""

    def __init__(self) -> None:
        self.outside: list[Any] = []
        self._written: dict[int, tuple[Any, h5py.HLObject]] = {}

    def write(self, parent: h5py.Group, name: str, value: Any) -> None:
        if isinstance(value, FrozenEstimator | PotentialCalculator):
            value = as_potential(value)
        if id(value) in self._written:
            parent[name] = self._written[id(value)][1]
            return
        if isinstance(value, np.ndarray):
            checked = {"compression": "gzip", "shuffle": True, "fletcher32": True}
            parent.create_dataset(name, data=value, **(checked if value.size else {}))
        else:
            kind, parts = self._describe(value)
            group = parent.create_group(name)
            plain = {key: part for key, part in parts.items() if _is_plain(part)}
            group.attrs["type"] = np.bytes_(kind)
            group.attrs["values"] = np.bytes_(json.dumps(plain, default=np.generic.item))
            for key in (key for key in parts if key not in plain):
                self.write(group, key, parts[key])
        self._written[id(value)] = value, parent[name]

    def _describe(self, value: Any) -> tuple[str, dict[str, Any]]:
        if isinstance(value, dict):
            return "dict", {"items": list(value.items())}
        if isinstance(value, tuple | list | range):
            kind = "list" if isinstance(value, list) else "tuple"
            return kind, {str(place): part for place, part in enumerate(value)}
        if is_storable(value):
            if is_dataclass(value):
                names = [field.name for field in fields(value) if field.init]
            else:
                names = [
                    name for name in vars(value) if not name.startswith("_") and name != "note"
                ]
            return type(value).__name__, {name: getattr(value, name) for name in names}
        if isinstance(value, Potential) or hasattr(value, "get_forces"):
            self.outside.append(value)
            return "outside", {"number": len(self.outside) - 1}
        raise DataError(f"{value!r} cannot be stored in a model file")


def reader(outside: list[Any]) -> Callable[[h5py.HLObject], Any]:
    """Return a function that builds a node's object, given the parts that were not stored."""
    built: dict[h5py.HLObject, Any] = {}

    def read(node: h5py.HLObject) -> Any:
        if node not in built:
            built[node] = node[()] if isinstance(node, h5py.Dataset) else build(node)
        return built[node]

    def build(group: h5py.Group) -> Any:
        kind = group.attrs["type"].decode()
        parts = json.loads(group.attrs["values"]) | {key: read(group[key]) for key in group}
        if kind == "dict":
            return dict(parts["items"])
        if kind in ("tuple", "list"):
            items = [parts[str(place)] for place in range(len(parts))]
            return items if kind == "list" else tuple(items)
        if kind == "outside":
            return outside[parts["number"]]
        if kind not in TYPES:
            raise DataError(f"it holds a {kind!r}, which this deltapes does not know: upgrade it")
        cls = getattr(import_module(f"deltapes.{TYPES[kind]}"), kind)
        settings = inspect.signature(cls).parameters
        value = cls(**{key: part for key, part in parts.items() if key in settings})
        vars(value).update({key: part for key, part in parts.items() if key not in settings})
        return value

    return read


def _is_plain(value: Any) -> bool:
    return value is None or isinstance(value, str | int | float | np.generic)
