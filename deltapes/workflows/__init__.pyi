from .active import Learning, learn_actively
from .choosing import choose
from .clusters.labelling import label_clusters
from .clusters.sampling import sample_clusters
from .labelling import label
from .pyscf import PySCF
from .recipe import learn
from .sampling import sample_dynamics, sample_modes
from .store import LabelStore

__all__ = [
    "LabelStore",
    "Learning",
    "PySCF",
    "choose",
    "label",
    "label_clusters",
    "learn",
    "learn_actively",
    "sample_clusters",
    "sample_dynamics",
    "sample_modes",
]
