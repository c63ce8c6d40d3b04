"""MOVED."""

from deltapes.terms.bodies import Tail, shapes  # noqa: F401
