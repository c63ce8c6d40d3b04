"""MOVED."""

from deltapes.fitting.task import damping  # noqa: F401
