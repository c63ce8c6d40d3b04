from .anharmonic.bands import Band
from .anharmonic.result import Spectrum
from .binding import binding_energy
from .gradients import gradient_errors
from .holes import find_holes
from .learning import learning_curve
from .levels import vibrational_levels
from .saddles import saddle
from .scans import torsion_scan
from .spectra import spectrum
from .stationary import ConvergenceError, minimize
from .tunnel.result import Tunnelling
from .tunnel.splitting import tunnelling
from .vibrations import NormalModes, frequencies, normal_modes

__all__ = [
    "Band",
    "ConvergenceError",
    "NormalModes",
    "Spectrum",
    "Tunnelling",
    "binding_energy",
    "find_holes",
    "frequencies",
    "gradient_errors",
    "learning_curve",
    "minimize",
    "normal_modes",
    "saddle",
    "spectrum",
    "torsion_scan",
    "tunnelling",
    "vibrational_levels",
]
