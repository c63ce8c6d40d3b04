"""Labelled geometries: the ``Dataset``, the files it comes from, and the reference sets."""

from deltapes.data import datasets
from deltapes.data.dataset import Dataset
from deltapes.data.readers import read, read_geometries

__all__ = ["Dataset", "datasets", "read", "read_geometries"]
