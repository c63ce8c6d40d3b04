"""Δ-learning of potential energy surfaces: V = a cheap baseline + a small fitted correction."""

import os
from importlib.metadata import version

import lazy_loader

# NumPy and SciPy each bring an OpenBLAS, whose idle threads spin for 2²⁶ cycles or more, and take
# the cores from the other's. Each reads this shorter wait as it is first imported.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")

__version__ = version(__name__)
# The names are in __init__.pyi, and load on first use: numba and SciPy take most of a second.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
