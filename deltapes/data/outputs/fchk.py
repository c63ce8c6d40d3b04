"""Gaussian's formatted checkpoints, which hold a job's last geometry in atomic units.

The second line names the kind of job, the method and the basis. Each field after it has a name,
a type, and either one value or ``N=`` and the number of values on the lines below.
"""

import re

import numpy as np

from deltapes.arrays import Array
from deltapes.data.outputs import gaussian, program, text
from deltapes.errors import DataError
from deltapes.molecule.elements import atomic_numbers
from deltapes.units import BOHR

_WITH_GRADIENT = r"(?i:force|freq|[fp](opt|ts|saddle))"
_WITHOUT_GRADIENT = r"(?i:sp|stability|polar|nmr|volume)"
_NEEDS_LOG = "is a counterpoise or IRC job: read its log"
#: Fields that are zero or absent in an ordinary job.
_REFUSED_FIELDS = {
    "Number of point charges in /Mol/": program.FIELD,
    "External E-field": program.FIELD,
    "Number of translation vectors": gaussian.PERIODIC,
    "CIS Energy": program.EXCITED,
    "ETran scalars": program.EXCITED,
}


def _read(content: str) -> list[program.Result]:
    """Return the one result that a checkpoint holds."""
    heading = text.first(r"^(.*)\nNumber of atoms ", content)
    kind, method, basis = [*heading.split(), "", "", ""][:3]
    route = _route(content)
    _check_job(content, kind, method, route)
    atoms = int(_field("Number of atoms", content, 1)[0])
    numbers = _field("Atomic numbers", content, atoms)
    if not numbers.all() or not _field("Nuclear charges", content).all():
        raise DataError(program.GHOSTS)
    positions = _field("Current cartesian coordinates", content, 3 * atoms)
    energy = float(_field("Total Energy", content, 1)[0])
    is_correlated = _field("SCF Energy", content).tolist() != [energy]
    # Gaussian writes zeros for a gradient that it did not compute.
    gradient: Array = np.zeros(3 * atoms)
    if re.fullmatch(_WITH_GRADIENT, kind):
        gradient = _field("Cartesian Gradient", content, 3 * atoms)
    # Without a gradient, the dipole of a correlated job is that of its SCF.
    dipole = _field("Dipole Moment", content) if gradient.any() or not is_correlated else None
    # An optimisation leaves its guess of the force constants under the same name.
    constants = _field("Cartesian Force Constants", content)
    has_hessian = kind.lower() == "freq" and constants.size > 0
    result = program.Result(
        atomic_numbers(numbers.astype(int)),
        positions.reshape(atoms, 3) * BOHR,
        energy,
        forces=-gradient.reshape(atoms, 3) if gradient.any() else None,
        charge=int(_field("Charge", content, 1)[0]),
        multiplicity=int(_field("Multiplicity", content, 1)[0]),
        level=gaussian.level_of(method, basis, route),
        masses=_field("Real atomic weights", content),
        dipole=dipole if dipole is not None and dipole.size == 3 else None,
        hessian=program.from_triangle(constants, atoms) if has_hessian else None,
        core_treatment=gaussian.core_treatment(method) if is_correlated else None,
    )
    return [result]


def _route(content: str) -> str:
    """Return the keywords in lower case, or "" for the versions that do not store them."""
    lines = text.first(r"^Route +C +N= *\d+ *\n((?:(?!.{40} {3}[IRCL] {3}).*\n)*)", content)
    route = "".join(line.ljust(60) for line in lines.splitlines()).lower()
    # The frequency job after an optimisation has this keyword with or without a solvent.
    return re.sub(r"^#([pnt]\b)?|scrf=check", "", route)


def _check_job(content: str, kind: str, method: str, route: str) -> None:
    gaussian.check_route(route)
    if text.has(r"(?i)^[ru]?(cas|cis|td|eom|oniom|amber|uff|dreiding)", method):
        raise DataError(program.uses(f"the method {method}"))
    for name, problem in _REFUSED_FIELDS.items():
        if _field(name, content).any():
            raise DataError(problem)
    if gaussian.has_keyword(gaussian.COUNTERPOISE, route):
        raise DataError(_NEEDS_LOG)
    if not re.fullmatch(f"{_WITH_GRADIENT}|{_WITHOUT_GRADIENT}", kind):
        raise DataError(f"is of the kind {kind!r}, whose energy is uncertain here: read its log")


def _field(name: str, content: str, count: int | None = None) -> Array:
    """Return the numbers of a field. It may be absent and have none, unless a count is given."""
    pattern = rf"^{re.escape(name)} +([IR]) +(?:N= *(\d+))?(.*(?:\n[ -].*)*)"
    found = re.search(pattern, content, re.MULTILINE)
    words = found[3].split() if found else []
    if found:
        # A real number that is cut short has lost its exponent, or a digit of it.
        whole = r"-?\d+" if found[1] == "I" else r"-?\d*\.\d+[EeDd][-+]\d\d+"
        if len(words) != int(found[2] or 1) or not all(re.fullmatch(whole, w) for w in words):
            raise DataError(f"is damaged or cut off under {name!r}")
    if count not in (None, len(words)):
        raise DataError(f"has {len(words)} values under {name!r}, not {count}: is it cut off?")
    return np.array([text.number(word) for word in words])


PROGRAM = program.Program(
    "Gaussian .fchk",
    banner=r"\s*(?:.*\n){1,2}Number of atoms +I +\d",
    farewell=r"^Current cartesian coordinates",
    read=_read,
    refused={
        "was written by Psi4, which does not name its method here: read its output": (
            r"\AGenerated by Psi4"
        ),
        # The status is 1 after a whole job, and 2 after one step of several.
        program.UNFINISHED: r"^Job Status +I +(?![12]$)\S",
        _NEEDS_LOG: r"^IRC ",
    },
)
