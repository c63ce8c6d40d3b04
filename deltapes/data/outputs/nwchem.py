"""Outputs of NWChem, which runs a list of tasks and need not repeat its input."""

import re
from collections.abc import Iterator

import numpy as np

from deltapes.arrays import Array
from deltapes.data.outputs import program, text
from deltapes.data.outputs.program import Result, uses
from deltapes.errors import DataError
from deltapes.units import BOHR

_GEOMETRY = r"Output coordinates in"
_ATOM = r" +\d+ [A-Za-z]"
_ENERGY = (
    rf"^ *(?:Total (?!SCS)(\S+) energy *[=:]?|(\S+) total energy / hartree +=) *({text.NUMBER})"
)
_DIPOLE = r"^ +1 +1 0 0 #.*\n +1 +0 1 0 #.*\n +1 +0 0 1 #"
_BASIS = r'Summary of "ao basis" -> "ao basis".*\n(?:.*\n){3}((?:.*\S.*\n)+)'
#: The modules that leave the job an ordinary one for the ground state.
_MODULES = (
    r"Input|SCF|DFT|CPHF|Property|(?:DFT |Numerical )?Gradients?|MP2 .*"
    r"|Extensible Many-Electron Theory|Electrostatic Potential Fit"
)
#: Each module for correlation has its own way to report a frozen core.
_FROZEN_CORE = (
    r"(?:Frozen core +=|number of core|Alpha frozen cores :) +[1-9]"
    r"|Active occupied range: +(?!1 )\d"
)


def _read(content: str) -> Iterator[Result]:
    """Yield each task's result, or each step of its optimisation."""
    table = text.first(r"Atomic Mass *\n.*\n\s*\n((?:.*\S.*\n)+)", content)
    masses = dict(re.findall(rf"(\S+) +({text.NUMBER})", table))
    geometry = ""
    basis = ""
    for step in text.sections(rf"NWChem Input Module|{_GEOMETRY}", content):
        geometry = step if step.startswith(_GEOMETRY) else geometry
        names = text.groups(r"^ \S+ +(\S+) .*\d", text.last(_BASIS, step))
        basis = "+".join(sorted(set(names))) or basis
        if geometry and text.has(_ENERGY, step):
            yield _step(step, geometry, basis, masses)


def _step(step: str, geometry: str, basis: str, masses: dict[str, str]) -> Result:
    """Return one result. ``masses`` are under the tags that the geometry gives its atoms."""
    printed = [(found[1] or found[2], found[3]) for found in text.every(_ENERGY, step)]
    method = printed[-1][0]
    if method not in ("SCF", "DFT", "MP2", "CCSD", "CCSD(T)"):
        raise DataError(uses(f"the method {method}"))
    if method != "DFT" and any(name == "DFT" for name, _ in printed):
        raise DataError(uses("a double hybrid, or correlation on Kohn-Sham orbitals"))
    # Later energies are those of a line search or a numerical derivative, at other geometries.
    energy = next(value for name, value in printed if name == method)
    numbers, table = text.atoms(_ATOM, geometry, 4)
    to_bohr = text.number(text.first(rf"scale by +({text.NUMBER})", geometry))
    positions = table[:, 1:] * to_bohr * BOHR
    tags = [row.split()[1] for row in text.rows(_ATOM, geometry)]
    name = {"SCF": "HF", "DFT": _functional(step)}.get(method, method)
    frozen = program.FROZEN_CORE if text.has(_FROZEN_CORE, step) else ""
    is_scf = method in ("SCF", "DFT")
    return Result(
        numbers,
        positions,
        text.number(energy),
        forces=_forces(step, positions),
        charge=text.integer(text.first(r"^ +(?:charge +=|Charge +:) +(-?\d+)", step)),
        multiplicity=_multiplicity(step),
        level=program.level_name(name, basis, frozen),
        masses=np.array([text.number(masses[tag]) for tag in tags if tag in masses]),
        dipole=text.vector(_DIPOLE, text.sections(_ENERGY, step)[0]) if is_scf else None,
        core_treatment=None if is_scf else frozen or program.ALL_ELECTRON,
    )


def _forces(step: str, positions: Array) -> Array | None:
    tables = text.sections(r"ENERGY GRADIENTS", step)
    if not tables:
        return None
    places, gradient = np.hsplit(text.columns(text.rows(_ATOM, tables[0]), 6), 2)
    # The table repeats the positions, rounded to six decimals of a bohr.
    if len(places) != len(positions) or np.abs(places * BOHR - positions).max() > 1e-5:
        raise DataError(uses("gradients at displaced geometries, as numerical frequencies do"))
    return -gradient


def _multiplicity(step: str) -> int | None:
    if stated := text.first(r"Spin multiplicity: *(\d+)", step):
        return int(stated)
    if unpaired := text.first(r"open shells += +(\d+)", step):
        return int(unpaired) + 1
    alpha, beta = (text.first(rf"{spin} +electrons *= +(\d+)", step) for spin in ("alpha", "beta"))
    return int(alpha) - int(beta) + 1 if alpha and beta else None


def _functional(step: str) -> str:
    """Return the functional's name, or else its terms with their weights, and any dispersion."""
    table = text.first(r"XC Information\n.*\n((?:.*\S.*\n)+)", step)
    terms = [" ".join(line.replace("Functional", "").split()) for line in table.splitlines()]
    name = text.first(r"(\S+) Method XC", table) or " + ".join(terms)
    unnamed_dispersion = "-D" if "Dispersion correction" in step else ""
    return name + (text.first(r"DFT(-D\w+) Model", step) or unnamed_dispersion)


PROGRAM = program.Program(
    "NWChem",
    banner=r"Northwest Computational Chemistry Package",
    farewell=r"Total times +cpu:",
    read=_read,
    refused={
        uses("a counterpoise correction"): r"BSSE Module",
        program.FIELD: r"Bq Structure Information",
        program.SOLVENT: r"COSMO solvation",
        program.EXCITED: r"Excited-state calculation",
        uses("plane waves"): r"NWPW ",
        uses("configuration interaction"): r"(?i)selected ci\b",
        uses("several named geometries"): r'^ +Geometry "(?!geometry")[^"]*" -> ""',
        program.SEVERAL: r"(?s)Total times +cpu.*NWChem Input Module",
        uses("the {} module"): rf"^ +NWChem (?!(?:{_MODULES}) Module$)(.*) Module$",
        program.UNCONVERGED: (
            r"(?i)(?:calculation|scf) failed to converge|maximum iterations exceeded"
        ),
    },
)
