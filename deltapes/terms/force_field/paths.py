"""MOVED."""

from deltapes.terms.bonded_types import measure, path_name, symmetry_types  # noqa: F401
