"""Outputs of Psi4, whose method is named in the input that the output repeats."""

import re

from ase.data import atomic_masses_common

from deltapes.data.outputs import text
from deltapes.data.outputs.result import Result
from deltapes.data.outputs.text import NUMBER, columns, every, first, has, last, rows, sections
from deltapes.errors import DataError
from deltapes.units import BOHR

_CALL = r"\b(?:energy|gradient|opt|optimize|hessian|freq\w*|prop\w*)\( *(?:name *= *)?([^,\n]*)"
_SCF = r"^    Total Energy = "
# The words before each method's total energy, in each of the modules that compute it.
_ENERGIES = {
    "hf": _SCF,
    "mp2": r"(?:^\t Total Energy +=|^\s*MP2 Total Energy \(a\.u\.\) +:)",
    "mp3": r"^\s*(?:\* MP3 total energy|(?:DF-)?MP3 Total Energy \(a\.u\.\)) *:",
    "ccsd": r"\* CCSD total energy *[=:]",
    "ccsd(t)": r"\* CCSD\(T\) total energy *[=:]?",
}
_DOUBLE_HYBRID = r"@Final double-hybrid DFT total energy +="
_DIPOLE = r"Dipole X +: +\S+ +\S+ #\n Dipole Y +: +\S+ +\S+ #\n Dipole Z +: +\S+ +\S+ #"
_REFUSED_INPUT = {
    "a counterpoise correction": r"bsse_type",
    "a basis set extrapolation or a composite method": r"\bcbs\b|/[\w-]*\[|\+ *d:",
    text.FIELD: r"perturb_h|extern|qmmm",
    text.EXCITED: r"tdscf|mom_start",
    text.SOLVENT: r"\b(pcm|ddx|pe)\b",
    "a guess in a smaller basis": r"basis_guess",
}


def read(content: str) -> list[Result]:
    """Return one result for each SCF of the job."""
    if content.count("==> Input File <==") > 1:
        raise text.unsupported(text.SEVERAL)
    given = first(r"(?s)==> Input File <==\s+-{20,}\n(.*?)^-{20,}", content)
    given = re.sub("#.*", "", given.lower())
    text.refuse(given, _REFUSED_INPUT)
    text.refuse(content, {text.NUMERICAL: r"Using finite-differences of"})
    if has(r"(?i)did not converge|failed to converge|not converged", content):
        raise DataError(text.UNCONVERGED)
    names = {first(r"""^['"]([^'"/]+)""", call[1]) for call in every(_CALL, given)}
    methods = {"hf" if name == "scf" else name for name in names}
    if len(methods) > 1:
        raise text.unsupported("several methods in one input")
    if not any(methods):
        raise text.unsupported("a method that its input does not name, as energy('mp2') would")
    method = methods.pop()
    return [_step(step, method) for step in sections(r"^ +SCF\n +by Justin", content)]


def _step(step: str, method: str) -> Result:
    functional = first(r"=> Composite Functional: (\S+)", step)
    if functional and (method == "hf" or _stem(method) == _stem(functional)):
        method, pattern = functional, _DOUBLE_HYBRID if "DF-MP2" in step else _SCF
    elif method in _ENERGIES and not functional:
        pattern = _ENERGIES[method]
    else:
        raise text.unsupported(f"the method {method}")
    energy = last(rf"{pattern} *({NUMBER})", step)
    state = re.search(r"Geometry \(in (\w+)\), charge = (-?\d+), multiplicity = (\d+)", step)
    if not energy or not state:
        raise DataError(f"printed no {method} energy at one of its geometries")
    atoms = rows(r" +[A-Za-z]\S* +[-\d*]", step[state.start() :])
    numbers, table = text.elements(atoms), columns(atoms, 4)
    gradients = sections(r"-Total [Gg]radient:", step)
    return Result(
        numbers,
        table[:, :3] * (BOHR if state[1] == "Bohr" else 1.0),
        text.number(energy),
        -columns(rows(r" +\d+ ", gradients[-1])) if gradients else None,
        int(state[2]),
        int(state[3]),
        text.level(method, first(r"Basis Set: (\S+)", step)),
        text.isotopes(table[:, 3], atomic_masses_common[numbers]),
        text.vector(_DIPOLE, step) if pattern == _SCF else None,
    )


def _stem(functional: str) -> str:
    """Return a functional's name without its dispersion correction, which has many spellings."""
    return re.sub(r"-d(\d.*)?$|\W", "", functional.lower())
