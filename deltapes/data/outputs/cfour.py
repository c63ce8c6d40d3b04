"""Outputs of CFOUR, which states its result as the final electronic energy."""

import re

import numpy as np

from deltapes.arrays import Array
from deltapes.data.outputs import program, text
from deltapes.errors import DataError
from deltapes.units import BOHR

#: The control parameters that make another kind of job, with their values in an ordinary one.
_ORDINARY = {
    "EXCITE": "NONE",
    "VIBRATION": "NO",
    **dict.fromkeys(["ANHARMONIC", "DBOC", "EXTERN_POT"], "OFF"),
    **dict.fromkeys(["XFIELD", "YFIELD", "ZFIELD", "FINITE_PERT"], "0"),
}


def _read(content: str) -> list[program.Result]:
    """Return the result of a single point, with its forces if they were computed."""
    # The list is reversed, so that the first value of a parameter counts.
    parameters = dict(re.findall(r"(?m)^ +(\w+) +I[A-Z]+ +([^\s\[]+)", content)[::-1])
    for name, ordinary in _ORDINARY.items():
        if parameters.get(name, ordinary) != ordinary:
            raise DataError(program.uses(f"{name}={parameters[name]}"))
    energies = text.groups(rf"The final electronic energy is +({text.NUMBER})", content)
    tables = text.sections(r"Z-matrix +Atomic +Coordinates \(in bohr\)", content)
    if len(energies) > 1 or content.count("E(SCF)=") > 1:
        raise DataError(program.uses("more than one geometry, as an optimisation does"))
    if not energies or not tables:
        raise DataError("printed no geometry with its energy")
    without_dummies = re.sub(r"(?m)^ +X +\d+ .*\n", "", tables[0])
    numbers, positions = text.atoms(r" +[A-Z]+ +\d+ ", without_dummies)
    method = re.sub("^SCF$", "HF", parameters.get("CALCLEVEL", ""))
    drops_core = parameters.get("DROPMO", "NONE") != "NONE" or parameters.get("FROZEN_CORE") == "ON"
    frozen = program.FROZEN_CORE if drops_core and method != "HF" else ""
    result = program.Result(
        numbers,
        positions * BOHR,
        text.number(energies[0]),
        forces=_forces(content, positions),
        charge=text.integer(parameters.get("CHARGE", "")),
        multiplicity=text.integer(parameters.get("MULTIPLICTY", "")),
        level=program.level_name(method, parameters.get("BASIS", ""), frozen),
        core_treatment=None if method == "HF" else frozen or program.ALL_ELECTRON,
    )
    return [result]


def _forces(content: str, positions: Array) -> Array | None:
    """Return the forces in the order of the Z-matrix. CFOUR prints them grouped by symmetry."""
    tables = text.sections(r"Molecular gradient *$", content)
    if not tables:
        return None
    row = r"^ *[A-Z]+ *#[ \d]+?(?: +-?\d+\.\d+){3} *\n"
    gradient = text.first(f"((?:{row})+)", tables[-1]).splitlines()
    listed = text.first(r"(?s)Total number of coordinates:(.*?)\n\n\n *[A-Z]", content)
    places = np.array(text.groups(r" [xyz] +(-?\d+\.\d+)", listed), dtype=float)
    if len(gradient) == len(positions) and places.size == positions.size:
        apart = np.linalg.norm(positions[:, None] - places.reshape(-1, 3), axis=2)
        # Both tables print an atom's position alike to six decimals of a bohr.
        if apart.min(axis=1).max() < 1e-6:
            return -text.columns(gradient)[apart.argmin(axis=1)]
    raise DataError("printed a gradient that cannot be matched to its atoms")


PROGRAM = program.Program(
    "CFOUR",
    banner=r"CFOUR Coupled-Cluster techniques|--invoking executable--",
    farewell=r"The final electronic energy is +\S+ a\.u\.",
    read=_read,
    refused={
        program.UNFINISHED: r"finished with status +[1-9]",
        program.UNCONVERGED: r"(?i)(?:failed to|did not) converge",
    },
)
