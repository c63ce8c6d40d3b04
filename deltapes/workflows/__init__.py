"""From a molecule to its surface: sampling, choosing, labelling and active learning."""

from deltapes.learning.choosing import choose
from deltapes.learning.clusters import sample_clusters
from deltapes.learning.distilling import distil
from deltapes.learning.loop import Learning
from deltapes.learning.recipes import learn, learn_actively
from deltapes.learning.sampling import sample_dynamics, sample_modes
from deltapes.levels.clusters import label_clusters
from deltapes.levels.labelling import label
from deltapes.levels.pyscf.calculator import PySCF
from deltapes.levels.store import LabelStore

__all__ = [
    "LabelStore",
    "Learning",
    "PySCF",
    "choose",
    "distil",
    "label",
    "label_clusters",
    "learn",
    "learn_actively",
    "sample_clusters",
    "sample_dynamics",
    "sample_modes",
]
