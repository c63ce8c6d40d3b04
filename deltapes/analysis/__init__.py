"""The checks by which a surface is judged. Each takes a potential or an ASE calculator."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# Models import ``analysis.errors``, and some analyses import models, so names load on first use.
_HOMES = {
    "ConvergenceError": "stationary",
    "NormalModes": "vibrations",
    "frequencies": "vibrations",
    "gradient_errors": "gradients",
    "learning_curve": "learning",
    "minimize": "stationary",
    "normal_modes": "vibrations",
    "saddle": "stationary",
    "torsion_scan": "scans",
    "vibrational_levels": "levels",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from deltapes.analysis.gradients import gradient_errors as gradient_errors
    from deltapes.analysis.learning import learning_curve as learning_curve
    from deltapes.analysis.levels import vibrational_levels as vibrational_levels
    from deltapes.analysis.scans import torsion_scan as torsion_scan
    from deltapes.analysis.stationary import ConvergenceError as ConvergenceError
    from deltapes.analysis.stationary import minimize as minimize
    from deltapes.analysis.stationary import saddle as saddle
    from deltapes.analysis.vibrations import NormalModes as NormalModes
    from deltapes.analysis.vibrations import frequencies as frequencies
    from deltapes.analysis.vibrations import normal_modes as normal_modes


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
