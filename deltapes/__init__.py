"""Δ-learning of potential energy surfaces: V = a cheap baseline + a small fitted correction."""

from importlib.metadata import version

import lazy_loader

__version__ = version(__name__)
# The names are in __init__.pyi, and load on first use: numba and SciPy take most of a second.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
