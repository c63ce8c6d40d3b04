"""From a molecule to its data: sampling geometries, and labelling them."""

from deltapes.workflows.labelling import label
from deltapes.workflows.pyscf import PySCF
from deltapes.workflows.sampling import sample_modes
from deltapes.workflows.store import LabelStore

__all__ = ["LabelStore", "PySCF", "label", "sample_modes"]
