"""Writing a file so that a failure leaves what was there before."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_write(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path to write to, which becomes ``path`` if the block succeeds.

    The temporary file has the same name, in a hidden folder beside ``path``: writers that go by
    the suffix work, the permissions are the usual ones, and stray lock files go with the folder.
    """
    path = Path(path)
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {path.parent}")
    if path.is_dir():
        raise IsADirectoryError(f"cannot write {path}: it is a folder")
    with tempfile.TemporaryDirectory(prefix=".writing-", dir=path.parent) as folder:
        draft = Path(folder, path.name)
        yield draft
        draft.replace(path)
