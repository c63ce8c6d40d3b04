"""MOVED."""

from deltapes.core.accuracy import Evaluation  # noqa: F401
