"""The text of a file, compressed or not, within a limit of size."""

import bz2
import gzip
import io
import json
import lzma
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TextIO

from deltapes.errors import DataError
from deltapes.memory import require_memory

#: The most bytes that one file may hold, unpacked.
LARGEST = 2 * 10**9

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


@contextmanager
def open_text(path: Path) -> Iterator[tuple[str, TextIO]]:
    """Yield the name and the text of a file, or of the one file that it holds.

    The text is UTF-8 or UTF-16. A stray byte is harmless in a comment, and an error in a number.
    """
    with ExitStack() as stack:
        name, file = _open(path, stack)
        encoding = json.detect_encoding(file.read(4))
        file.seek(0)
        yield name, io.TextIOWrapper(file, encoding, errors="replace")


def _open(path: Path, stack: ExitStack) -> tuple[str, Any]:
    suffix = path.suffix.lower()
    if suffix == ".zip":
        archive = stack.enter_context(zipfile.ZipFile(path))
        # Archives made on a Mac hold hidden files beside the real ones.
        names = [name for name in archive.namelist() if not re.search(r"(^|/)\.[^./]|/$", name)]
        if len(names) != 1:
            raise DataError(f"it holds {len(names)} files, not one: unpack it and read those")
        check_size(archive.getinfo(names[0]).file_size)
        return names[0], stack.enter_context(archive.open(names[0]))
    if suffix not in _OPENERS:
        check_size(path.stat().st_size)
        return path.name, stack.enter_context(path.open("rb"))
    file = stack.enter_context(_OPENERS[suffix](path))
    # These formats do not state their size. Seeking counts the bytes without keeping them.
    check_size(file.seek(LARGEST + 1))
    file.seek(0)
    return path.stem, file


def check_size(size: int) -> None:
    """Refuse contents of so many bytes, if they are past the limit or the memory."""
    if size > LARGEST:
        raise DataError(
            f"unpacked, it is larger than the limit of {LARGEST / 1e9:g} GB a file: split it"
        )
    require_memory(3 * size, "reading it", "split it, and read a part")
