"""The comment line of an xyz frame, which tells the dialects apart.

MSA's starts with the energy in hartree. Extended xyz has ``key=value`` pairs. ORCA and xtb write
the energy in hartree within a sentence of their own. Any other comment is free text.
"""

import json
import re
from typing import Any, NamedTuple

from deltapes import units
from deltapes.data import text
from deltapes.data.block import ASE_UNITS, Units
from deltapes.data.keys import UNNAMED, is_label
from deltapes.data.stated_units import is_unit

MSA_UNITS = Units("hartree", "Å", "hartree/bohr")

_QUOTED = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\{[^}]*\}|\[[^]]*\]"""
#: A key, its value, and the word after them unless that is the next key.
_PAIR = re.compile(
    rf"""(?<![^\s,;])("[^"]*"|[^\s=,;"]+)\s*=\s*({_QUOTED}|\S+)(?:\s+([^\s=]+)(?![^\s=]|\s*=))?"""
)
_IN_HARTREE = re.compile(
    r"Coordinates from ORCA-job .* E +(\S+)$|^energy: +(\S+) +(?:gnorm: +\S+ +)?xtb:"
)
_SPELLINGS = {"properties": "Properties", "lattice": "Lattice", "pbc": "pbc"}


class Comment(NamedTuple):
    """What a comment line says.

    Attributes
    ----------
    values : the text of each value, under its key
    units : those of the dialect
    vectors : the key of any three columns after x y z that the comment does not name
    """

    values: dict[str, Any]
    units: Units
    vectors: str = UNNAMED


def parse(line: str) -> Comment:
    """Return what a comment line says."""
    line = line.strip("= \t\n")
    words = line.split(maxsplit=2)
    if words and text.is_number(words[0]):
        return _parse_msa(words)
    if "=" not in line:
        if found := _IN_HARTREE.search(line):
            return Comment({"energy": found[1] or found[2]}, Units("hartree", "Å"))
        return Comment(_pairs(line.replace(":", "=")), Units(length="Å"))
    values = _pairs(line)
    # Other programs write "E = ..." in hartree; only ASE's own keys imply eV.
    is_extended = "Properties" in values or "energy" in values
    return Comment(values, ASE_UNITS if is_extended else Units(length="Å"))


def _parse_msa(words: list[str]) -> Comment:
    """After the energy may come more numbers, a unit, or other words."""
    if len(words) == 2 and re.fullmatch(r"[-+]?\d [1-9]", " ".join(words)):
        return Comment({"integers": " ".join(words)}, MSA_UNITS, "gradients")
    if len(words) == 1 or text.is_number(words[1]):
        return Comment({"energy": words[0]}, MSA_UNITS, "gradients")
    unit = words[1] if is_unit(words[1], units.energy_unit) else None
    return Comment({"energy": words[0]}, MSA_UNITS._replace(energy=unit), "gradients")


def _pairs(line: str) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value, after in _PAIR.findall(line):
        if value[0] in "\"'{[" and len(value) > 1:
            value = re.sub(r"\\(.)", r"\1", value[1:-1]) if "\\" in value else value[1:-1]
            if value.startswith("_JSON "):
                value = json.loads(value.removeprefix("_JSON "))
        else:
            value = value.rstrip(",;")
        key = _SPELLINGS.get(key.lower(), key.strip('"'))
        if after and is_label(key) and is_unit(after := after.rstrip(",;"), units.energy_unit):
            values.setdefault("energy_unit", after)
        values[key] = value
    return values
