"""deltapes' own dataset file.

The root holds ``numbers``, ``positions``, ``energies`` and optionally ``forces``, ``dipoles`` and
``masses``, in eV, Å, e·Å and u. Its attributes are ``format``, ``version`` and the known facts.
"""

from pathlib import Path

import numpy as np

from deltapes import hdf5
from deltapes.data.block import ASE_UNITS, Block
from deltapes.data.formats import npz

VERSION = 1


def read(path: Path) -> list[Block]:
    with hdf5.reading(path, hdf5.DATASET, VERSION) as file:
        facts = {name: np.array(fact) for name, fact in file.attrs.items()}
        return npz.blocks(facts | {name: array[()] for name, array in file.items()}, ASE_UNITS)
