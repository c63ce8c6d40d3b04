"""Which energy a Gaussian job asks for, from its route and the archive entry at its end."""

import re
from typing import NamedTuple

from deltapes.data.outputs import text
from deltapes.data.outputs.text import NUMBER, first, has

_KEYWORDS = {
    "a composite method (its energy holds the zero-point energy)": (
        r"(ro)?cbs-\w+|cbsextrap\w*|g[1-4](mp2)?(b3)?|w1(u|bd|ro)?"
    ),
    text.EXCITED: r"(r|u)?(td|tda|cis|eom\w*|zindo|sac-?ci)",
    "CASSCF": r"cas(scf)?",
    "ONIOM": r"oniom",
    "a force field": r"amber|uff|dreiding",
    "an external program": r"external",
    "dynamics": r"admp|bomd",
    text.FIELD: r"field|charge",
    text.GHOSTS: r"massage",
}
# The words before each correlated method's total energy.
_CORRELATED = {
    "MP2": r"EUMP2 ?=",
    "MP3": r"EUMP3=",
    "MP4DQ": r"UMP4\(DQ\)=",
    "MP4SDQ": r"UMP4\(SDQ\)=",
    "MP4SDTQ": r"UMP4\(SDTQ\)=",
    "MP5": r" MP5 =",
    **dict.fromkeys(["CCD", "CCSD", "QCISD"], r" E\(C(?:ORR|orr)\)="),
    "CCSD(T)": r"^ CCSD\(T\)= ",
    "QCISD(T)": r"^ QCISD\(T\)= ",
}
_DOUBLE_HYBRID = rf"^ E2\(\S+\) = *{NUMBER} +E\(\S+\) ="
_AFTER_SCF = r"EUMP2|MBPT\(2\)|E\(CORR\)|E\(CI\)|Excited State +\d|MCSCF"
_COUNTERPOISE = r"Counterpoise:? corrected energy ="
SCF = r"SCF Done: +E\(\S+\) ="


class Method(NamedTuple):
    """The level of a job, the words before its energies, and its archive's last energy."""

    level: str | None
    energy: str
    archived: float | None


def route_of(job: str) -> str:
    """Return the job's keywords in lower case. Gaussian wraps them even within a word."""
    route = first(r"^ -+\n (#.*(?:\n .*){0,20}?)\n -+$", job) or first(r"^ (#.*)", job)
    return re.sub(r"^#([pnt]\b)?|\n ", "", route.lower())


def has_keyword(pattern: str, route: str) -> bool:
    """Return whether the route holds a keyword, as opposed to an option of another keyword."""
    return has(rf"(?:^|[\s,/])(?:{pattern})(?![\w-])", re.sub(r"\([^()]*\)", " ", route))


def method_of(job: str, route: str) -> Method:
    """Return the job's method, or raise if its energy cannot be told with certainty."""
    for kind, pattern in _KEYWORDS.items():
        if has_keyword(pattern, route):
            raise text.unsupported(kind)
    archive = first(r"^ (1[\\|]1[\\|][^@]*)", job).replace("\n ", "").replace("|", "\\")
    name, basis = [*archive.split("\\")[4:6], "", ""][:2]
    name = name or _correlated_name(route) or first(r"SCF Done: +E\((\S+)\)", job)
    basis = basis or first(r"Standard basis: (\S+)", job)
    # R and U follow from the multiplicity. RO is a choice, unless the O starts a functional.
    name = re.sub(r"^(U|R(?!O)|R(?=O(3?LYP|PBE)))|-FC$", "", name.upper())
    key = re.sub(r"^RO|-(FU|RW)\w*$", "", name)
    if key in _CORRELATED:
        energy = _CORRELATED[key]
    elif has(_DOUBLE_HYBRID, job):
        energy, key = _DOUBLE_HYBRID, "MP2"
    elif has(_AFTER_SCF, job) or has(r"\\(MP2|CI\w+)=", archive):
        raise text.unsupported(f"the method of {route.strip()!r}")
    else:
        energy, key = SCF, "HF"
    stated = first(rf"\\{re.escape(key)}=(?:[^\\]*,)?({NUMBER})\\", archive)
    details = [first(r"(dkh|douglaskroll)", route), first(r"\b(scrf\S*)", route)]
    if has_keyword(r"counter\w*|cp", route):
        energy, stated = _COUNTERPOISE, ""
        details.append("counterpoise")
    if dispersion := first(r"\bemp\w*[=( ]+(\w+)", route):
        name += f"-{dispersion}"
    return Method(
        text.level(name, basis, *details),
        rf"{energy} *({NUMBER})",
        text.number(stated) if stated else None,
    )


def _correlated_name(route: str) -> str:
    """Return the archive's name for a correlated method, for jobs that write no archive entry."""
    found = re.search(r"(?:^|[\s,/])[ru]?(mp[2-5]|ccs?d|qcisd)([^\s/]*)", route)
    if not found:
        return ""
    name, options = found[1], re.findall(r"\w+", found[2])
    if name == "mp4":
        name += next((order for order in ("dq", "sdq") if order in options), "sdtq")
    elif "tq" in options:
        raise text.unsupported(f"the method {found[0].strip()}")
    elif "t" in options or "e4t" in options:
        name += "(t)"
    return name + "-fu" * ("full" in options)
