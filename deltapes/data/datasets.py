"""Reference data by name: a bundled example, and public sets that are fetched once.

Set ``DELTAPES_DATA`` to a folder that holds the public files, and nothing is downloaded or
written. ``datasets.toml`` lists each set's file, checksum, level of theory and credit.
"""

import hashlib
import os
import tomllib
from pathlib import Path
from typing import Any

import numpy as np

from deltapes.data.dataset import Dataset
from deltapes.data.readers import read
from deltapes.errors import DataError

__all__ = ["load", "names", "split"]

_FOLDER = Path(__file__).parent
_CATALOGUE = tomllib.loads((_FOLDER / "datasets.toml").read_text(encoding="utf-8"))

#: The number of training frames, the first test frame, and whether frames are shuffled first.
_SPLITS = {
    "ethanol-b3lyp": (8500, 8500, True),
    "ethanol-ccsdt": (800, 800, False),
    "formaldehyde-b3lyp": (3000, 3000, True),
    "formaldehyde-ccsdt": (25, 3000, True),
}
_PUBLISHED_SPLITS = ("rmd17-ethanol", "rmd17-aspirin")


def names() -> list[str]:
    """Return the names that ``load`` takes."""
    return list(_CATALOGUE)


def load(name: str) -> Dataset:
    """Return a reference set, with its charge, multiplicity, level of theory and credit."""
    if name not in names():
        raise DataError(f"there is no dataset {name!r}: choose from {', '.join(names())}")
    entry = _CATALOGUE[name]
    path = _public_file(entry) if "url" in entry else _FOLDER / "bundled" / entry["file"]
    data = read(path, **{"charge": 0, "multiplicity": 1} | entry["read"])
    data.credit = entry["credit"]
    if "dipole_factor" in entry:
        data.dipoles *= entry["dipole_factor"]
    return data


def split(name: str) -> tuple[Dataset, Dataset]:
    """Return a set's standard training and test frames, on which errors can be compared.

    ``ethanol-b3lyp`` has 8,500 and 2,511, and ``ethanol-ccsdt`` its first 800 and last 200.
    ``formaldehyde-b3lyp`` has 3,000 and ``formaldehyde-ccsdt`` 25, with the same 1,001 to test.
    All but ``ethanol-ccsdt`` are first shuffled by ``numpy.random.default_rng(0).permutation``.
    ``rmd17-ethanol`` and ``rmd17-aspirin`` have their published split.
    """
    if name in _PUBLISHED_SPLITS:
        return load(f"{name}-train"), load(f"{name}-test")
    if name not in _SPLITS:
        choices = ", ".join([*_SPLITS, *_PUBLISHED_SPLITS])
        raise DataError(f"{name!r} has no standard split: choose from {choices}")
    data = load(name)
    train, test, shuffled = _SPLITS[name]
    if shuffled:
        data = data[np.random.default_rng(0).permutation(len(data))]
    return data[:train], data[test:]


def _public_file(entry: dict[str, Any]) -> Path:
    """Return the verified copy of a public file: the user's own, or else one that is fetched."""
    name, url, checksum = entry["file"], entry["url"], entry["sha256"]
    if folder := os.environ.get("DELTAPES_DATA"):
        path = Path(folder, name).expanduser()
        if not path.is_file():
            raise DataError(f"DELTAPES_DATA lacks {name}: download {url} and save it as {path}")
        if hashlib.sha256(path.read_bytes()).hexdigest() != checksum:
            raise DataError(f"{path} is not the published file: download it again from {url}")
        return path

    import pooch

    path = Path(pooch.os_cache("deltapes"), name)
    try:
        return Path(pooch.retrieve(url, f"sha256:{checksum}", fname=name, path=path.parent))
    except (OSError, ValueError) as error:
        raise DataError(
            f"{name} could not be downloaded ({type(error).__name__}). Fetch {url} and save it "
            f"as {path}, or in a folder that the environment variable DELTAPES_DATA names."
        ) from error
