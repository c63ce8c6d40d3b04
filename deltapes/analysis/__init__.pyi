from .anharmonic.bands import Band
from .anharmonic.spectra import Spectrum, spectrum
from .common import ConvergenceError
from .comparisons import gradient_errors, learning_curve
from .holes import find_holes
from .scans import torsion_scan
from .stationary import binding_energy, minimize, saddle
from .tunnel.splitting import Tunnelling, tunnelling
from .vibrations import NormalModes, frequencies, normal_modes, vibrational_levels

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
