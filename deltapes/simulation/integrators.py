"""MOVED."""

from deltapes.simulation.trajectories import dynamics  # noqa: F401
