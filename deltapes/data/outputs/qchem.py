"""Outputs of Q-Chem, whose method is named in the input that the output repeats."""

import re
from collections.abc import Iterator

from deltapes.arrays import Array
from deltapes.data.outputs import program, text
from deltapes.data.outputs.program import Result, uses
from deltapes.errors import DataError
from deltapes.units import BOHR

#: The words before the total energy of an SCF, and of each correlated method.
_SCF = r"^ *Total energy (?:in the final basis set )?="
_CORRELATED = {
    "mp2": r"^ *MP2 +total energy =",
    "rimp2": r"^ *RI-MP2 TOTAL ENERGY +=",
    "ccsd": r"^ *CCSD total energy +=",
    "ccsd(t)": r"^ *CCSD\(T\) total energy +=",
}
#: The sections of the input that leave the job an ordinary one for the ground state.
_SECTIONS = "molecule|rem|comment|basis|aux_basis|ecp|opt|geom_opt|scan"
_WITH_FORCES = ("force", "opt", "optimization", "ts", "pes_scan")
_REFUSED_INPUT = {
    uses("the section ${}"): rf"^\s*\$(?!end|(?:{_SECTIONS})\b)(\w+)",
    program.EXCITED: r"cis_n_roots|\b(ee|ip|ea|sf|eom)_\w+|mom_start",
    program.SOLVENT: r"solvent_method",
    program.GHOSTS: r"^\s*(@|gh\b)",
    uses("fragments"): r"^\s*--\s*$",
}


def _read(content: str) -> Iterator[Result]:
    """Yield every step of the job."""
    given = re.sub(r"(?s:\$comment.*?\$end)|!.*", "", text.echoed_input("User input:", content))
    program.refuse(given, _REFUSED_INPUT)
    settings = text.first(r"(?s)\$rem(.*?)\$end", given)
    rem = dict(re.findall(r"(?m)^\s*(\w+)[ \t=]+(\S+)", settings))
    kind = rem.get("jobtype", rem.get("job_type", "sp"))
    if kind not in ("sp", "freq", "frequency", *_WITH_FORCES):
        raise DataError(uses(f"the job type {kind}"))
    steps = text.sections(r"Standard Nuclear Orientation", content)
    program.refuse("".join(steps), {program.NUMERICAL: r"(?i)finite[ -]difference"})
    method = _method(rem, "".join(steps))
    is_scf = method not in _CORRELATED
    level = _level(method, rem)
    # Q-Chem freezes the core by default since version 5, and then says so.
    frozen = rem.get("n_frozen_core", "fc" if "Core orbitals will be frozen" in content else "0")
    core = program.ALL_ELECTRON if frozen == "0" else program.FROZEN_CORE
    for step in (step for step in steps if text.has(_SCF, step)):
        energy = text.last(rf"{_CORRELATED.get(method, _SCF)} *({text.NUMBER})", step)
        if not energy or len(text.every(_SCF, step)) > 1:
            raise DataError(f"did not print one {method} energy at each of its geometries")
        forces = _forces(step, "SCF" if is_scf else method.upper().removeprefix("RI"))
        if forces is None and kind in _WITH_FORCES:
            raise DataError(uses(f"gradients of {method}"))
        numbers, positions = text.atoms(r" +\d+ +[A-Za-z]", step)
        debyes = text.vector(r"Dipole Moment \(Debye\)\s+X# +Y# +Z#", step)
        yield Result(
            numbers,
            positions * (BOHR if text.has(r"\A.*Bohr", step) else 1.0),
            text.number(energy),
            forces,
            charge=text.integer(text.first(r"\$molecule\s+(-?\d+)", given)),
            multiplicity=text.integer(text.first(r"\$molecule\s+-?\d+[ ,\t]+(\d+)", given)),
            level=level,
            dipole=debyes * program.DEBYE if is_scf and debyes is not None else None,
            core_treatment=None if is_scf else core,
        )


def _method(rem: dict[str, str], steps: str) -> str:
    """Return the method's name, if it is Hartree–Fock, a plain functional or in the table."""
    parts = [rem[key] for key in ("exchange", "correlation") if key in rem]
    method = rem.get("method") or "-".join(parts).removeprefix("hf-")
    has_scf = method == "hf" or text.has(r"^ *Exchange: ", steps)
    is_scf = has_scf and not text.has(r"MP2|CCMAN|(?i:excitation energ)", steps)
    if method not in _CORRELATED and not is_scf:
        raise DataError(uses(f"the method {method}"))
    return method


def _level(method: str, rem: dict[str, str]) -> str | None:
    dispersion = rem.get("dft_d", "false")
    is_all_electron = method in _CORRELATED and rem.get("n_frozen_core") == "0"
    return program.level_name(
        method if dispersion == "false" else f"{method}-{dispersion}",
        rem.get("basis", ""),
        program.ALL_ELECTRON if is_all_electron else "",
    )


def _forces(step: str, method: str) -> Array | None:
    """Return the forces from blocks of a few atoms each, with one row for each of x, y and z."""
    table = text.last(rf"Gradient of {re.escape(method)} Energy.*\n((?: +\d[ \d.*-]*\n)+)", step)
    lines = [line for line in table.splitlines() if not text.has(r"^[ \d]*$", line)]
    axes = [" ".join(lines[axis::3]) for axis in range(3)]
    return -text.columns(axes, len(re.findall(text.NUMBER, axes[0]))).T if lines else None


PROGRAM = program.Program(
    "Q-Chem",
    banner=r"Welcome to Q-Chem",
    farewell=r"Thank you very much for using Q-Chem",
    read=_read,
    refused={
        program.SEVERAL: r"User input:(?s:.*)User input:|Running Job +\d+ of +(?!1\b)\d",
        program.UNCONVERGED: r"SCF failed to converge|Q-Chem fatal error",
    },
)
