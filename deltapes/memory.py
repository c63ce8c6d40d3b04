"""The one memory check: work that cannot fit is refused before it starts.

Otherwise the system would kill the process, with no message. Call ``require_memory`` before any
array whose size a user sets.
"""

import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from deltapes.errors import DataError

MEMBERSHIP, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
#: By controller (cgroup v2 has none): the files of the limit and the usage, and the prefix of the
#: statistics that include a group's children.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def available_memory() -> int:
    """Return the bytes that this process can still take.

    That is the least of what the machine has free, what the process's control groups leave (as
    SLURM and containers set them), and what ``ulimit -v`` and ``ulimit -d`` leave.
    """
    left = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        left += _left_by_cgroups()
        process = psutil.Process()
        used = process.memory_info()
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                left.append(limit - taken)
    return max(min(left), 0)


def require_memory(needed: float, what: str, advice: str) -> None:
    """Raise ``DataError`` unless ``needed`` bytes are available.

    The message reads "<what> needs 12.0 GB of memory, and 3.1 GB is available: <advice>".
    """
    if needed > (available := available_memory()):
        raise DataError(
            f"{what} needs {size_of(needed)} of memory, and {size_of(available)} is available: "
            f"{advice}"
        )


def require_room_for_atoms(count: int, atoms: int, advice: str) -> None:
    """Raise unless so many ASE ``Atoms``, with their labels, fit in the memory."""
    require_memory(atoms_bytes(count, atoms), f"a list of {count:,} geometries", advice)


def atoms_bytes(count: int, atoms: int) -> float:
    """Return the memory that so many ASE ``Atoms`` take, with their labels."""
    return count * (3000.0 + 200 * atoms)


def size_of(count: float) -> str:
    """Return a number of bytes in MB or GB."""
    if count > 1e18:
        return "over a billion GB"
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"


def _left_by_cgroups() -> Iterator[int]:
    """Yield what is left by each control group that holds this process, up to the root."""
    lines = MEMBERSHIP.read_text(encoding="utf-8").splitlines() if MEMBERSHIP.exists() else []
    for _, controller, name in (line.split(":", 2) for line in lines):
        if controller in _CGROUP_FILES:
            innermost = Path(name.lstrip("/"))
            for group in (innermost, *innermost.parents):
                # A group may be hidden, have no memory controller, or have the limit "max".
                with suppress(OSError, ValueError):
                    yield _left_by(CGROUPS / controller / group, *_CGROUP_FILES[controller])


def _left_by(group: Path, limit: str, usage: str, prefix: str) -> int:
    left = int((group / limit).read_bytes()) - int((group / usage).read_bytes())
    # The usage counts cached files, which the kernel drops when the memory is wanted.
    with suppress(OSError):
        statistics = (group / "memory.stat").read_text(encoding="ascii")
        left += sum(map(int, re.findall(rf"^{prefix}(?:in)?active_file (\d+)", statistics, re.M)))
    return left
