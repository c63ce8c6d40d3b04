from .anharmonic.bands import Band
from .anharmonic.force_field import QuarticField
from .anharmonic.results import Spectrum
from .anharmonic.spectra import spectrum
from .anharmonic.temperature import HotBands
from .common import ConvergenceError
from .comparisons import gradient_errors, learning_curve
from .holes import find_holes
from .partition import Thermochemistry, thermochemistry
from .reaction.rates import Rates, rates
from .reaction.route import NoBarrierError
from .rotation.constants import Rotation
from .scans import torsion_scan
from .stationary import binding_energy, minimize, saddle
from .torsion.conformers import Conformer, Torsions, torsions
from .tunnel.splitting import Tunnelling, tunnelling
from .vibrations import NormalModes, frequencies, normal_modes, vibrational_levels

__all__ = [
    "Band",
    "Conformer",
    "ConvergenceError",
    "HotBands",
    "NoBarrierError",
    "NormalModes",
    "QuarticField",
    "Rates",
    "Rotation",
    "Spectrum",
    "Thermochemistry",
    "Torsions",
    "Tunnelling",
    "binding_energy",
    "find_holes",
    "frequencies",
    "gradient_errors",
    "learning_curve",
    "minimize",
    "normal_modes",
    "rates",
    "saddle",
    "spectrum",
    "thermochemistry",
    "torsion_scan",
    "torsions",
    "tunnelling",
    "vibrational_levels",
]
