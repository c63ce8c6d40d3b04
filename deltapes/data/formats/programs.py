"""Outputs of Gaussian and ORCA.

ASE parses them, but takes whatever energy was printed last: from a CCSD(T) job that died, the
Hartree–Fock one. So a job must have ended normally before ASE sees it.
"""

import io
import re
from collections.abc import Iterator
from typing import Any

from ase import Atoms

from deltapes.data.formats.ase_files import collect
from deltapes.data.frame import Frame, frames_of
from deltapes.errors import DataError

_UNFINISHED = "the {} job did not end normally, so its energy may not be the one asked for"


def read_gaussian(content: str) -> list[Frame]:
    # ASE stops at the end of the first job, so linked jobs are handed over one by one.
    *jobs, rest = re.split(r"Normal termination of Gaussian.*", content)
    restarted = re.search(r"Link1:|Entering|Initial command|^ #", rest, re.MULTILINE)
    if not jobs or restarted or "Error termination" in content:
        raise DataError(_UNFINISHED.format("Gaussian"))
    frames = []
    for job in jobs:
        facts = _integers(
            job, charge=r"Charge =\s*(-?\d+) Mult", multiplicity=r"Multiplicity =\s*(\d+)"
        )
        archive = re.sub(r"\r?\n ", "", job).replace("|", "\\")
        if found := re.search(r"1\\1\\[^\\]*\\[^\\]*\\([^\\]+)\\([^\\]+)\\", archive):
            facts["level"] = f"{found[1]}/{found[2]}"
        frames += _labelled(job, "gaussian-out", facts)
        if "Forces (Hartrees/Bohr)" in job and not re.search("(Input|Z-Matrix) orientation", job):
            raise DataError(
                "its forces are in the input orientation but its geometry is not: "
                "run Gaussian with NoSymm or Geom=PrintInputOrient"
            )
    return frames


def read_orca(content: str) -> list[Frame]:
    if "ORCA TERMINATED NORMALLY" not in content.rpartition("* O   R   C   A *")[2]:
        raise DataError(_UNFINISHED.format("ORCA"))
    if re.search(r"JOB NUMBER +2", content):
        raise DataError("it holds several ORCA jobs, whose labels would mix: run one job a file")
    facts = _integers(
        content,
        charge=r"Total Charge +Charge +\.+ +(-?\d+)",
        multiplicity=r"Multiplicity +Mult +\.+ +(\d+)",
    )
    return _labelled(content, "orca-output", facts)


def _integers(content: str, **patterns: str) -> dict[str, Any]:
    matches = {name: re.search(pattern, content) for name, pattern in patterns.items()}
    return {name: int(match[1]) for name, match in matches.items() if match}


def _labelled(job: str, kind: str, facts: dict[str, Any]) -> list[Frame]:
    """Return a job's frames, without the geometry that an optimisation prints once more."""
    frames = [frame for frame in frames_of(collect(_images(job, kind))) if "energy" in frame.values]
    if not frames:
        raise DataError("the job printed no energy")
    for frame in frames:
        frame.values |= facts
    return frames


def _images(job: str, kind: str) -> Iterator[Atoms]:
    import ase.io

    yield from ase.io.iread(io.StringIO(job, newline=None), format=kind)
