from . import analysis, simulation, units, workflows
from .baselines.coulomb import Coulomb
from .baselines.force_field.estimator import ForceField
from .data import Dataset, datasets, read, read_geometries
from .delta import DeltaModel
from .errors import DataError, ExtrapolationWarning
from .fitters.groups.estimator import GroupPIP
from .fitters.neural.estimator import NeuralNet
from .fitters.pip.estimator import PIP
from .molecule.molecule import Molecule
from .potential import Potential
from .storage.exporting import export
from .storage.files import load
from .storage.shipped import pretrained
from .workflows.labelling import label

__version__: str
__all__ = [
    "PIP",
    "Coulomb",
    "DataError",
    "Dataset",
    "DeltaModel",
    "ExtrapolationWarning",
    "ForceField",
    "GroupPIP",
    "Molecule",
    "NeuralNet",
    "Potential",
    "analysis",
    "datasets",
    "export",
    "label",
    "load",
    "pretrained",
    "read",
    "read_geometries",
    "simulation",
    "units",
    "workflows",
]
