"""What a command's arguments name: models, data and geometries to open, and places to write."""

import glob
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from ase import Atoms

import deltapes as dp
from deltapes.cli.options import DataReading, Reading, flag, given
from deltapes.storage.loading import may_hold_model, shipped_names


def is_model(name: str) -> bool:
    """Return whether an argument is a shipped model, or a file that may hold one."""
    return name in shipped_names() or may_hold_model(Path(name))


def open_model(name: str) -> dp.Potential:
    """Return the model in a file, or else the shipped model of that name."""
    if name in shipped_names() and not Path(name).is_file():
        return dp.pretrained(name)
    return dp.load(name)


def is_reference_set(name: str) -> bool:
    """Return whether a name stands for a reference set. A file of that name comes first."""
    return name in dp.datasets.names() and not Path(name).is_file()


def open_data(names: list[str], reading: DataReading) -> dp.Dataset:
    """Return the frames of some files, or the reference set of that name."""
    if len(names) > 1 or not is_reference_set(names[0]):
        return dp.read(names, **given(reading))
    if given(reading):
        raise dp.DataError(
            f"{names[0]} is a reference set, which states its own units, charge and level: "
            f"leave out {', '.join(map(flag, given(reading)))}"
        )
    return dp.datasets.load(names[0])


def open_geometry(name: str | None, reading: Reading) -> Atoms | None:
    """Return the one geometry in a file, or None without a file."""
    if name is None:
        return None
    images = dp.read_geometries([name], **given(reading))
    if len(images) > 1:
        raise dp.DataError(f"{name} holds {len(images):,} geometries: give one")
    return images[0]


def check_output(
    path: Path | None,
    overwrite: bool,
    inputs: Iterable[str | Path | None],
    check_name: Callable[[Path], object] | None = None,
) -> None:
    """Refuse, before any work is done, a path that cannot be written or would lose a file.

    ``inputs`` are the command's other files: the names and patterns that it reads, and its other
    outputs. The path may not be one of them, even with ``overwrite``. ``check_name`` raises if the
    suffix is not that of a format for this output.
    """
    if path is None:
        return
    if check_name is not None:
        check_name(path)
    for name in filter(None, inputs):
        matches = glob.glob(str(name), recursive=True)  # noqa: PTH207
        if any(_is_same_file(path, Path(match)) for match in (name, *matches)):
            raise dp.DataError(
                f"cannot write {path}: this command also uses that file, as {name}. "
                "Choose another name"
            )
    if path.exists() and not overwrite:
        raise FileExistsError(f"{path} exists: choose another name, or pass --overwrite")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)) or path.is_dir():
        raise PermissionError(f"cannot write {path}: it is not a file in a writable folder")


def _is_same_file(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.samefile(second)
    return first.resolve() == second.resolve()
