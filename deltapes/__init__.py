"""Δ-learning of potential energy surfaces: V = a cheap baseline + a small fitted correction."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from deltapes.errors import DataError, ExtrapolationWarning

# Each name is imported on first use: numba and scikit-learn take a second or two to load.
_HOMES = {
    "Coulomb": "baselines.coulomb",
    "Dataset": "data",
    "DeltaModel": "delta",
    "ForceField": "baselines.force_field.estimator",
    "Molecule": "molecule.molecule",
    "NeuralNet": "fitters.neural.estimator",
    "PIP": "fitters.pip.estimator",
    "Potential": "potential",
    "datasets": "data",
    "label": "workflows.labelling",
    "load": "storage.files",
    "pretrained": "storage.shipped",
    "read": "data",
    "read_geometries": "data",
}
_MODULES = ["analysis", "simulation", "units", "workflows"]
__all__ = ["DataError", "ExtrapolationWarning", *_HOMES, *_MODULES]

if TYPE_CHECKING:
    from deltapes import analysis, units
    from deltapes.baselines.coulomb import Coulomb
    from deltapes.data import Dataset, datasets, read, read_geometries
    from deltapes.delta import DeltaModel
    from deltapes.fitters.pip.estimator import PIP
    from deltapes.molecule.molecule import Molecule
    from deltapes.potential import Potential
    from deltapes.storage.files import load
    from deltapes.storage.shipped import pretrained


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
