"""File formats. Each gives frames as the file has them; none converts units or picks labels."""

import lzma
import re
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path

from deltapes.data import text
from deltapes.data.formats import ase_files, diatomic, hdf5, npz, programs, xyz
from deltapes.data.frame import Frame, located
from deltapes.errors import DataError

__all__ = ["read_frames"]

_TABLES = {".dat", ".txt", ".csv", ".tsv"}
_DAMAGED = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError)


def read_frames(path: Path, symbols: str | Iterable[str | int] | None = None) -> list[Frame]:
    """Return the frames of a file; ``symbols`` are the atoms of a diatomic's table."""
    with located(path):
        if path.is_dir():
            raise DataError(
                f"it is a folder: name its files with a pattern, as in {path / '*.out'}"
            )
        if path.stat().st_size == 0:
            raise DataError("the file is empty")
        try:
            frames = _dispatch(path, symbols)
        except _DAMAGED as error:
            raise DataError(f"the file is damaged or cut off ({error})") from None
        if not frames:
            raise DataError("there are no frames")
    for index, frame in enumerate(frames):
        frame.file, frame.index = str(path), index
    return frames


def _dispatch(path: Path, symbols: str | Iterable[str | int] | None) -> list[Frame]:
    match path.suffix.lower():
        case ".h5" | ".hdf5":
            return hdf5.read(path)
        case ".npz":
            return npz.read(path)
        case ".zip":
            return _read_archive(path, symbols)
        case ".traj" | ".db":
            return ase_files.read(path)
        case ".gz" | ".bz2" | ".xz":
            name, content = path.stem, ase_files.decompress(path)
        case _:
            name, content = path.name, path.read_bytes()
    frames = _read_text(name, text.decode(content), symbols)
    return ase_files.read(path) if frames is None else frames


def _read_text(
    name: str, content: str, symbols: str | Iterable[str | int] | None
) -> list[Frame] | None:
    """Return the frames, or None if the text is in none of the formats read here."""
    suffix = Path(name).suffix.lower()
    if suffix in (".xyz", ".extxyz"):
        return xyz.read(content)
    if re.search(r"Entering Gaussian System|Gaussian, Inc\.|Gaussian\(R\)", content):
        return programs.read_gaussian(content)
    if "* O   R   C   A *" in content:
        return programs.read_orca(content)
    if re.match(r"\s*\d+[ \t]*[\r\n]", content):
        return xyz.read(content)
    if symbols is not None or suffix in _TABLES:
        return diatomic.read(content, symbols)
    return None


def _read_archive(path: Path, symbols: str | Iterable[str | int] | None) -> list[Frame]:
    with zipfile.ZipFile(path) as archive:
        # Archives made on a Mac hold hidden files beside the real ones.
        names = [name for name in archive.namelist() if not re.search(r"(^|/)\.[^./]|/$", name)]
        if len(names) != 1:
            raise DataError(f"it holds {len(names)} files, not one: unpack it and read those")
        frames = _read_text(names[0], text.decode(archive.read(names[0])), symbols)
    if frames is None:
        raise DataError(f"{names[0]} cannot be read inside an archive: unpack it")
    return frames
