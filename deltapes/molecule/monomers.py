"""MOVED."""

from deltapes.molecule.clusters import *  # noqa: F403
