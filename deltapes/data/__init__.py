"""Labelled geometries: the ``Dataset``, the files it comes from, and the reference sets.

``quantities.py`` is the table of the kinds of label, and everything else follows it. A file becomes
a dataset in three steps: a reader in ``formats/`` or ``outputs/`` gives its frames as they stand
(``block.py``), ``labels.py`` chooses their keys and converts their units, and ``assembly.py`` joins
them into one molecule at one level of theory.
"""

from deltapes.data import datasets
from deltapes.data.dataset import Dataset
from deltapes.data.readers import read, read_geometries

__all__ = ["Dataset", "datasets", "read", "read_geometries"]
