"""MOVED."""

from deltapes.analysis.common import warn_of_missed_target  # noqa: F401
