"""MOVED."""

from deltapes.storage.loading import load, may_hold_model  # noqa: F401
