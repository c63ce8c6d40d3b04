from . import analysis, simulation, units, workflows
from .core.potential import Potential
from .core.term import Term
from .data import Dataset, datasets, read, read_geometries
from .delta import DeltaModel
from .errors import DataError, ExtrapolationWarning
from .fitting.clusters.estimator import ManyBody
from .fitting.fitter import Fitter
from .fitting.force_field.estimator import ForceField
from .fitting.groups.estimator import GroupPIP
from .fitting.neural.estimator import NeuralNet
from .fitting.pip.estimator import PIP
from .learning.learn import learn
from .levels.labelling import label
from .molecule.molecule import Molecule
from .storage.exporting import export
from .storage.loading import load, pretrained
from .terms.coulomb import Coulomb

__version__: str
__all__ = [
    "PIP",
    "Coulomb",
    "DataError",
    "Dataset",
    "DeltaModel",
    "ExtrapolationWarning",
    "Fitter",
    "ForceField",
    "GroupPIP",
    "ManyBody",
    "Molecule",
    "NeuralNet",
    "Potential",
    "Term",
    "analysis",
    "datasets",
    "export",
    "label",
    "learn",
    "load",
    "pretrained",
    "read",
    "read_geometries",
    "simulation",
    "units",
    "workflows",
]
