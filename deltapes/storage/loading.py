"""Reading the model files that ``core/saving.py`` writes, and the shipped ones.

Only ``Storable`` types are ever built from a file, so opening one runs no code of its author's.
"""

import inspect
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from deltapes import hdf5
from deltapes.core.calculator import PotentialCalculator
from deltapes.core.saving import VERSION
from deltapes.delta import DeltaModel
from deltapes.errors import DataError
from deltapes.fitting.clusters.estimator import ManyBody
from deltapes.fitting.force_field.estimator import ForceField
from deltapes.fitting.groups.estimator import GroupPIP
from deltapes.fitting.neural.estimator import NeuralNet
from deltapes.fitting.pip.estimator import PIP
from deltapes.storable import TYPES
from deltapes.storage.upgrades import upgraded

SHIPPED = Path(__file__).with_name("models")
#: Importing these registers every stored type.
MODELS = DeltaModel, ForceField, GroupPIP, ManyBody, NeuralNet, PIP


def load(path: str | Path, baseline: Any = None) -> Any:
    """Read a model file.

    ``baseline`` is the calculator or the user's own potential that the file could not hold, or
    a list if there were several.

    >>> model = dp.load("ethanol.h5")
    """
    path = Path(path)
    if not path.is_file():
        raise FileNotFoundError(f"there is no model file {path}")
    given = [] if baseline is None else baseline if isinstance(baseline, list) else [baseline]
    given = [part.potential if isinstance(part, PotentialCalculator) else part for part in given]
    with hdf5.reading(path, hdf5.MODEL, VERSION) as file:
        lacking = json.loads(file.attrs["outside"])
        if given and not lacking:
            raise DataError("it holds its own baseline, so load it without baseline=")
        if len(given) != len(lacking):
            raise DataError(
                f"its baseline {' and '.join(lacking)} could not be stored: "
                "pass it as deltapes.load(path, baseline=...)"
            )
        potential = Reader(given, file.attrs["version"]).read(file["potential"])
        vars(potential)["note"] = json.loads(file.attrs["note"])
        probes = [file[name][()] for name in file if name.startswith("probe_")]
    if probes:
        stored, positions = probes
        energies = potential._surface.term.energies(potential.molecule.numbers, positions)
        miss = np.abs(energies - stored).max()
        # A calculator's own convergence limits how well it repeats its energies (eV).
        if not miss <= (1e-4 if given else 1e-7):
            cause = "the baseline is not the one it was saved with" if given else "it is damaged"
            raise DataError(f"{path} misses its stored energies by {miss:.2g} eV: {cause}")
    return potential


def pretrained(name: str) -> Any:
    """Return a shipped model, such as ``"ethanol-ccsdt"``. It prints what it was fitted to.

    >>> ethanol = dp.pretrained("ethanol-ccsdt")
    """
    if name not in shipped_names():
        raise DataError(
            f"there is no shipped model {name!r}: choose from {', '.join(shipped_names())}"
        )
    return load(SHIPPED / f"{name}.h5")


def shipped_names() -> list[str]:
    """Return the names that ``pretrained`` accepts."""
    return sorted(path.stem for path in SHIPPED.glob("*.h5"))


def may_hold_model(path: Path) -> bool:
    """Return whether a file is HDF5 that does not call itself a dataset."""
    return path.is_file() and hdf5.format_of(path) not in (None, hdf5.DATASET)


@dataclass
class Reader:
    """Builds the objects of a file of some format version, given the parts that it lacks."""

    outside: list[object]
    version: int
    _built: dict[h5py.HLObject, Any] = field(default_factory=dict)

    def read(self, node: h5py.HLObject) -> Any:
        """Return a node's object; the same one for every link to it."""
        if node not in self._built:
            self._built[node] = node[()] if isinstance(node, h5py.Dataset) else self._build(node)
        return self._built[node]

    def _build(self, group: h5py.Group) -> Any:
        kind = group.attrs["type"].decode()
        parts = json.loads(group.attrs["values"]) | {key: self.read(group[key]) for key in group}
        if kind == "dict":
            return dict(parts["items"])
        if kind in ("tuple", "list"):
            items = [parts[str(place)] for place in range(len(parts))]
            return items if kind == "list" else tuple(items)
        if kind == "outside":
            return self.outside[parts["number"]]
        kind, parts = upgraded(kind, parts, self.version)
        names = json.loads(group.attrs.get("bases", "[]")) or [kind]
        known = [TYPES[name] for name in names if name in TYPES]
        if not known:
            advice = "import the module that defines it" if "bases" in group.attrs else "upgrade it"
            raise DataError(f"it holds a {kind!r}, which this deltapes does not know: {advice}")
        settings = inspect.signature(known[0]).parameters
        value = known[0](**{key: part for key, part in parts.items() if key in settings})
        vars(value).update({key: part for key, part in parts.items() if key not in settings})
        return value
