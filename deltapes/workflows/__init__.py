"""From a molecule to its surface: sampling, choosing, labelling and active learning."""

from deltapes.learning.ascent import Ascent
from deltapes.learning.choosing import choose
from deltapes.learning.clusters import sample_clusters
from deltapes.learning.distilling import distil
from deltapes.learning.learn import learn
from deltapes.learning.loop import Learning
from deltapes.learning.plans import Plan
from deltapes.learning.pools import learn_actively
from deltapes.learning.sampling import sample_dynamics, sample_modes
from deltapes.levels.clusters import label_clusters
from deltapes.levels.labelling import label
from deltapes.levels.level import AwaitedOutputs
from deltapes.levels.pyscf.calculator import PySCF
from deltapes.levels.store import LabelStore

__all__ = [
    "Ascent",
    "AwaitedOutputs",
    "LabelStore",
    "Learning",
    "Plan",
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
