"""MOVED."""

from deltapes.fitting.checks.energies import mixed_zeros  # noqa: F401
