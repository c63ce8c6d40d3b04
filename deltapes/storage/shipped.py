"""The models that come with deltapes."""

from pathlib import Path
from typing import Any

from deltapes.errors import DataError
from deltapes.storage.model_files import load

FOLDER = Path(__file__).with_name("models")


def names() -> list[str]:
    """Return the names that ``pretrained`` accepts."""
    return sorted(path.stem for path in FOLDER.glob("*.h5"))


def pretrained(name: str) -> Any:
    """Return a shipped model, such as ``"ethanol-ccsdt"``. It prints what it was fitted to.

    >>> ethanol = dp.pretrained("ethanol-ccsdt")
    """
    if name not in names():
        raise DataError(f"there is no shipped model {name!r}: choose from {', '.join(names())}")
    return load(FOLDER / f"{name}.h5")
