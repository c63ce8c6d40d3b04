"""MOVED."""

from deltapes.terms.bonded import BondedTerms  # noqa: F401
