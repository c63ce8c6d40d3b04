"""MOVED."""

from deltapes.core.minima import relax, trusted  # noqa: F401
