from .gradients import gradient_errors
from .holes import find_holes
from .learning import learning_curve
from .levels import vibrational_levels
from .scans import torsion_scan
from .stationary import ConvergenceError, minimize, saddle
from .vibrations import NormalModes, frequencies, normal_modes

__all__ = [
    "ConvergenceError",
    "NormalModes",
    "find_holes",
    "frequencies",
    "gradient_errors",
    "learning_curve",
    "minimize",
    "normal_modes",
    "saddle",
    "torsion_scan",
    "vibrational_levels",
]
