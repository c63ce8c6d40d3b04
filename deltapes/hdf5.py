"""Opening and writing deltapes' HDF5 files: models, datasets and checkpoints.

The root's attributes ``format`` and ``version`` say what a file holds. The HDF5 library is only
ever given Python's file objects. On a path it would lock the file, which many cluster disks
refuse, and it crashes when a disk fills up under it.
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from deltapes.errors import DataError
from deltapes.files import atomic_write
from deltapes.memory import require_memory

if TYPE_CHECKING:
    import h5py

MODEL, DATASET, CHECKPOINT = "deltapes-model", "deltapes-dataset", "deltapes-checkpoint"
_USES = {
    MODEL: "open it with deltapes.load",
    DATASET: "open it with deltapes.read",
    CHECKPOINT: "pass it to diffusion_monte_carlo as its checkpoint",
}
#: What h5py raises for a damaged file, and what a reader meets when parts are missing.
_DAMAGE = (OSError, LookupError, ValueError, TypeError, RuntimeError, OverflowError, AttributeError)


@contextmanager
def reading(path: str | Path, format: str, version: int) -> Iterator["h5py.File"]:
    """Yield an open file of this format, and of at most this version.

    Any other file raises a ``DataError`` that starts with the path, and so does a failure to
    read the file within the block.
    """
    with opening(path, _noun(format)) as file:
        if (stated := _stated_format(file)) not in _USES:
            raise DataError(f"it is HDF5, but deltapes did not write it as a {_noun(format)}")
        if stated != format:
            raise DataError(f"this is a {_noun(stated)}, not a {_noun(format)}: {_USES[stated]}")
        if (found := file.attrs["version"]) > version:
            raise DataError(
                f"it has format version {found}, and this deltapes reads up to {version}: "
                "upgrade it"
            )
        sizes: list[int] = []
        file.visititems(lambda _, node: sizes.append(getattr(node, "nbytes", 0)))
        require_memory(sum(sizes), "reading it", "use a larger machine")
        yield file


@contextmanager
def opening(path: str | Path, noun: str) -> Iterator["h5py.File"]:
    """Yield any HDF5 file, with the errors of ``reading``. ``noun`` says what it should hold."""
    import h5py

    with Path(path).open("rb") as stream:
        try:
            with h5py.File(stream, "r") as file:
                yield file
        except DataError as error:
            raise DataError(f"{path}: {error}") from None
        except _DAMAGE as error:
            raise DataError(f"{path} is damaged, or is not a {noun} file: {error}") from None


@contextmanager
def writing(path: str | Path, format: str, version: int) -> Iterator["h5py.File"]:
    """Yield an empty file with its header, which is written to ``path`` if the block succeeds."""
    import h5py

    with atomic_write(path) as draft:
        # From this layout on, HDF5 keeps checksums of its own structure too.
        with h5py.File(image := io.BytesIO(), "w", libver=("v110", "v110")) as file:
            # Datasets and checkpoints have a text attribute here, and models a fixed string.
            name = np.bytes_(format) if format == MODEL else format
            file.attrs.update(format=name, version=version)
            yield file
        draft.write_bytes(image.getbuffer())


def format_of(path: str | Path) -> str | None:
    """Return the format that a file states: "" if it states none, and None if it is not HDF5."""
    with Path(path).open("rb") as stream:
        if stream.read(8) != b"\x89HDF\r\n\x1a\n":
            return None
    try:
        with opening(path, "deltapes") as file:
            return _stated_format(file)
    except DataError:
        return ""


def _stated_format(file: "h5py.File") -> str:
    name = file.attrs.get("format", "")
    return name.decode() if isinstance(name, bytes) else str(name)


def _noun(format: str) -> str:
    return format.removeprefix("deltapes-")
