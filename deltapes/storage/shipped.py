"""MOVED."""

from deltapes.storage.loading import pretrained, shipped_names  # noqa: F401

names = shipped_names
