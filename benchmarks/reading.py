"""Time and memory of reading 100,000 frames of ethanol: ``python benchmarks/reading.py [FOLDER]``.

Each reader runs in a process of its own, so the figures include the imports. Each is the best of
three. The yardstick is ASE's reader or, with FOLDER, a checkout of another version of deltapes.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from ase.build import molecule
from yardstick import show

FRAMES = 100_000
COMMENTS = {
    "MSA": "{:.8f}",
    "extended xyz": 'Properties=species:S:1:pos:R:3:forces:R:3 energy={:.8f} pbc="F F F"',
}


def write(path, comment):
    atoms, random = molecule("CH3CH2OH"), np.random.default_rng(0)
    lines = "".join(f"{symbol:2}" + "{:14.8f}" * 6 + "\n" for symbol in atoms.symbols)
    with path.open("w", encoding="ascii") as file:
        for _ in range(FRAMES):
            rows = random.normal(np.hstack([atoms.positions, 0 * atoms.positions]), 0.05)
            file.write(f"9\n{comment}\n{lines}".format(random.normal(-155, 0.01), *rows.ravel()))


def measure(code, path, folder):
    """Return the CPU seconds and the peak megabytes of a process that reads a file."""
    process = subprocess.Popen([sys.executable, "-c", f"import sys; {code}", path], cwd=folder)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{code} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def main(other=None):
    ours = "import deltapes; deltapes.read(sys.argv[1])"
    with tempfile.TemporaryDirectory() as folder:
        for name, comment in COMMENTS.items():
            write(path := Path(folder, "frames.xyz"), comment)
            readers = {"ours": (ours, Path(__file__).parents[1])}
            readers |= {"the other version": (ours, other)} if other else {}
            if name != "MSA" and not other:
                readers["ASE"] = "import ase.io; ase.io.read(sys.argv[1], ':')", folder
            rounds = [[measure(code, path, at) for code, at in readers.values()] for _ in range(3)]
            best = dict(zip(readers, np.min(rounds, axis=0), strict=True))
            seconds, megabytes = best.pop("ours")
            rows = [("CPU seconds", seconds, None), ("peak memory, MB", megabytes, None)]
            for rival, theirs in best.items():
                rows.append((f"time over {rival}'s", seconds / theirs[0], None))
                rows.append((f"memory over {rival}'s", megabytes / theirs[1], None))
            show(f"{FRAMES:,} frames of {name}", rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
