"""MOVED."""

from deltapes.terms.bodies import Body  # noqa: F401
