"""MOVED."""

from deltapes.terms.bonded_types import CONVENTIONS, Layout, Parameters  # noqa: F401
