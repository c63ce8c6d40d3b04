"""MOVED."""

from deltapes.molecule.bonds import bonded_angles  # noqa: F401
from deltapes.molecule.geometry import angle_cosines  # noqa: F401
from deltapes.molecule.symmetry import angle_classes  # noqa: F401
