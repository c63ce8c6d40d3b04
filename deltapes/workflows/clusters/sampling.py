"""MOVED."""

from deltapes.learning.clusters import lowest_minimum  # noqa: F401
