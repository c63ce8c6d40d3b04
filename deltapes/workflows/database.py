"""Transactions on an SQLite file, also on a disk that is full or whose locks fail."""

import errno
import sqlite3
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

#: How long to wait for another process, in seconds. A transaction takes a small part of that.
PATIENCE = 60
#: Closing a file drops every lock that the process has on it, so threads must take turns.
_TURNS = threading.Lock()
_NO_ROOM = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_FSYNC)


@contextmanager
def transaction(path: Path, write: bool) -> Iterator[sqlite3.Connection]:
    """Give a connection whose changes are kept whole or not at all."""
    with _TURNS:
        address = path.absolute().as_uri()
        if not _locks_work(path, write):
            # SQLite then locks by making a folder, which a killed process may have left behind.
            address += "?vfs=unix-dotfile"
            with suppress(OSError):
                if (
                    time.time() - (lock := Path(f"{path.resolve()}.lock")).stat().st_mtime
                    > PATIENCE
                ):
                    lock.rmdir()
        try:
            with closing(sqlite3.connect(address, PATIENCE, uri=True)) as database, database:
                database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                yield database
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode not in _NO_ROOM:
                raise
            if not path.stat().st_size:
                path.unlink()
            raise OSError(
                f"cannot write {path}: the disk is full, or a quota is reached. The labels so far "
                "are safe: make room, and run again to resume"
            ) from None


def _locks_work(path: Path, write: bool) -> bool:
    """Return whether the file can be locked. Many cluster file systems are mounted without that."""
    if sys.platform == "win32":
        return True
    import fcntl

    with path.open("a+b" if write else "rb") as file:
        try:
            fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return error.errno in (errno.EAGAIN, errno.EACCES)  # Another process holds a lock.
    return True
