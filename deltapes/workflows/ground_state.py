"""MOVED."""

from deltapes.learning.sampling import sample_path  # noqa: F401
