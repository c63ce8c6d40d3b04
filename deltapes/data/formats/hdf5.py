"""deltapes' own dataset file.

The root holds ``numbers``, ``positions``, ``energies`` and optionally ``forces``, in eV and Å.
Its attributes are ``format``, ``version`` and, where known, the dataset's facts.
"""

from pathlib import Path

import numpy as np

from deltapes.data.formats import npz
from deltapes.data.frame import ASE_UNITS, Frame
from deltapes.errors import DataError

FORMAT = "deltapes-dataset"
VERSION = 1


def read(path: Path) -> list[Frame]:
    import h5py

    try:
        with h5py.File(path, "r") as file:
            facts = dict(file.attrs)
            _check_format(np.bytes_(facts.pop("format", "")).decode(), facts.pop("version", 0))
            arrays = {name: array[()] for name, array in file.items()}
    except (OSError, KeyError, RuntimeError) as error:
        raise DataError(f"the file is damaged, or is not HDF5 ({error})") from None
    return npz.frames(arrays | {name: np.array(fact) for name, fact in facts.items()}, ASE_UNITS)


def _check_format(name: str, version: int) -> None:
    if name == "deltapes-model":
        raise DataError("it holds a model, not a dataset: open it with deltapes.load")
    if name != FORMAT:
        raise DataError("it is HDF5, but deltapes did not write it")
    if version > VERSION:
        raise DataError(
            f"its format is version {version}, and this deltapes reads up to {VERSION}: upgrade it"
        )
