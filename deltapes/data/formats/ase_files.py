"""Trajectories, databases and whatever else ASE reads."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from ase import Atoms

from deltapes.data.frame import Frame, frames_of
from deltapes.errors import DataError


def read(path: Path) -> list[Frame]:
    return frames_of(collect(_images(path)))


def collect(images: Iterable[Atoms]) -> list[Atoms]:
    """Run one of ASE's readers, which fail with every kind of exception."""
    found = []
    try:
        for atoms in images:
            found.append(atoms)
    except DataError:
        raise
    except Exception as error:
        fault = f"{type(error).__name__}: {error}"
        raise DataError(f"frame {len(found)}: it is damaged or cut off ({fault})") from error
    return found


def decompress(path: Path) -> bytes:
    from ase.io.formats import open_with_compression

    with open_with_compression(str(path), "rb") as file:
        return file.read()


def _images(path: Path) -> Iterator[Atoms]:
    import ase.db
    import ase.io
    from ase.io.formats import UnknownFileTypeError, filetype, ioformats

    # ASE takes a name that starts with "mysql" or "postgres" for a server's address.
    name = str(path.absolute())
    try:
        kind = filetype(name)
    except UnknownFileTypeError:
        kind = ""
    if kind not in ioformats:
        raise DataError("its format is not recognised (a diatomic's table needs symbols=)")
    if kind not in ("db", "json"):
        yield from ase.io.iread(name, format=kind, do_not_split_by_at_sign=True)
        return
    for row in ase.db.connect(name, type=kind).select():
        atoms = row.toatoms()
        atoms.info |= {**row.key_value_pairs, **row.data}
        yield atoms
