from .labelling import label
from .pyscf import PySCF
from .sampling import sample_modes
from .store import LabelStore

__all__ = ["LabelStore", "PySCF", "label", "sample_modes"]
