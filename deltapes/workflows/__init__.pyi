from .active import Learning, learn_actively
from .choosing import choose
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
    "learn",
    "learn_actively",
    "sample_dynamics",
    "sample_modes",
]
