"""The comment line of an xyz frame, which tells the dialects apart.

MSA's starts with the energy in hartree. Extended xyz has ``key=value`` pairs. ORCA and xtb write
the energy in hartree within a sentence of their own. Any other comment is free text.
"""

import json
import re
from itertools import takewhile
from typing import Any, NamedTuple

from deltapes.data import text
from deltapes.data.block import ASE_UNITS, Options, Units
from deltapes.data.keys import AFTER_ENERGY, is_label
from deltapes.data.quantities import ENERGIES
from deltapes.errors import DataError
from deltapes.units import ENERGY, FORCE, LENGTH

_MSA_UNITS: Units = {ENERGY: "hartree", LENGTH: "Å", FORCE: "hartree/bohr"}
#: A value within quotes, braces or brackets. A matrix has brackets within its brackets.
_QUOTED = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\{[^}]*\}|\[(?:[^][]|\[[^]]*\])*\]"""
#: A key, its value, and the word after them unless that is the next key.
_PAIR = re.compile(
    rf"""(?<![^\s,;])("[^"]*"|[^\s=,;"]+)\s*=\s*({_QUOTED}|\S+)(?:\s+([^\s=]+)(?![^\s=]|\s*=))?"""
)
_IN_HARTREE = re.compile(
    r"Coordinates from ORCA-job .* E +(\S+)$|^energy: +(\S+) +(?:gnorm: +\S+ +)?xtb:"
)
_DECIMAL = r"[-+]?\d*\.\d+(?:[eE][-+]?\d+)?"
_SPELLINGS = {"properties": "Properties", "lattice": "Lattice", "pbc": "pbc"}

#: What a comment says: text under each key, or whatever a ``_JSON`` value holds.
Stated = dict[str, Any]


class Layout(NamedTuple):
    """What comments must share for their frames to be read together.

    Attributes
    ----------
    units : those of the dialect. Only MSA's has one for forces
    keys : each key, with its value if that says how to read the others
    """

    units: Units
    keys: list[tuple[str, str]]


class Parser:
    """Parses the comments of a file.

    Most differ from the one before in their decimal values alone. So each new layout leaves a
    pattern with a group for each of those, which is several times as fast as parsing.
    """

    def __init__(self, options: Options) -> None:
        self._options = options
        self._layout = Layout({}, [])
        self._stated: Stated = {}
        self._pattern = re.compile("(?!)")  # It matches no line.
        self._groups: dict[str, str] = {}

    def __call__(self, line: str) -> tuple[Layout, Stated]:
        if found := self._pattern.fullmatch(line):
            decimals = {key: found[group] for key, group in self._groups.items()}
            return self._layout, self._stated | decimals
        units, stated = _parse(line.strip("= \t\n"), self._options)
        fixed = {key for key in stated if key == "Properties" or "unit" in key.lower()}
        layout = Layout(units, [(key, str(stated[key]) if key in fixed else "") for key in stated])
        if layout != self._layout:
            self._learn(line, layout, stated)
        return layout, stated

    def _learn(self, line: str, layout: Layout, stated: Stated) -> None:
        self._layout = layout
        self._stated = stated
        self._groups = {}
        pattern = re.escape(line)
        for key, value in stated.items():
            if isinstance(value, str) and re.fullmatch(_DECIMAL, value) and line.count(value) == 1:
                self._groups[key] = f"n{line.index(value)}"
                pattern = pattern.replace(re.escape(value), f"(?P<{self._groups[key]}>{_DECIMAL})")
        self._pattern = re.compile(pattern)


def _parse(line: str, options: Options) -> tuple[Units, Stated]:
    words = line.split()
    if words and text.is_number(words[0]):
        return _parse_msa(words, options)
    if "=" not in line:
        if found := _IN_HARTREE.search(line):
            return {ENERGY: "hartree", LENGTH: "Å"}, {"energy": found[1] or found[2]}
        return {LENGTH: "Å"}, _pairs(line.replace(":", "="))
    stated = _pairs(line)
    # Other programs write "E = ..." in hartree; only ASE's own keys imply eV.
    is_extended = "Properties" in stated or "energy" in stated
    return ASE_UNITS if is_extended else {LENGTH: "Å"}, stated


def _parse_msa(words: list[str], options: Options) -> tuple[Units, Stated]:
    """After the first number may come more numbers, a unit, or other words.

    The first is surely the energy only before whole numbers, or before the three of a dipole.
    MB-Fit, for one, writes a binding energy and then an interaction energy. The caller then names
    the column.
    """
    # These may be a charge and a multiplicity. Only the whole file can tell.
    if len(words) == 2 and re.fullmatch(r"[-+]?\d [1-9]", " ".join(words)):
        return _MSA_UNITS, {"integers": " ".join(words)}
    numbers = list(takewhile(text.is_number, words))
    rest = " ".join(numbers[1:])
    key = options.key(ENERGIES) if options.labelled else "energy"
    if not key and len(numbers) != 4 and not re.fullmatch(r"[-+\d ]*", rest):
        choices = [f"energy_key='column{n}' for {word}" for n, word in enumerate(numbers, 1)]
        raise DataError(
            "it is unclear which number on its comment line is the energy: "
            f"pass {' or '.join(choices)}"
        )
    stated = {"energy": numbers[0]}
    if column := re.fullmatch(r"column([1-9]\d*)", key or ""):
        if int(column[1]) > len(numbers):
            raise DataError(f"its comment line has no {key}")
        stated = {column[0]: numbers[int(column[1]) - 1]}
    if rest:
        stated[AFTER_ENERGY] = rest
    elif len(words) > 1:
        return {**_MSA_UNITS, ENERGY: words[1] if ENERGY.knows(words[1]) else None}, stated
    return _MSA_UNITS, stated


def _pairs(line: str) -> Stated:
    """Return the value of each ``key=value``. A unit may follow an energy, as in ``E=-1.1 Ha``."""
    stated: Stated = {}
    for key, value, after in _PAIR.findall(line):
        if value[0] in "\"'{[" and len(value) > 1:
            value = re.sub(r"\\(.)", r"\1", value[1:-1]) if "\\" in value else value[1:-1]
            if value.startswith("_JSON "):
                value = json.loads(value.removeprefix("_JSON "))
        else:
            value = value.rstrip(",;")
        key = _SPELLINGS.get(key.lower(), key.strip('"'))
        if after and is_label(key) and ENERGY.knows(after.rstrip(",;")):
            stated.setdefault("energy_unit", after.rstrip(",;"))
        stated[key] = value
    return stated
