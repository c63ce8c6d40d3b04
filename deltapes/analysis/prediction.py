"""MOVED."""

from deltapes.analysis.common import Prediction, marked, warn_of_missed_target  # noqa: F401
