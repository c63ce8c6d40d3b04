"""Starting geometries by name, from ASE's G2 set."""

import re
from contextlib import suppress

from ase import Atoms
from ase.build import molecule
from ase.data import g2
from ase.formula import Formula

from deltapes.errors import DataError

G2: dict[str, dict[str, str]] = g2.data  # type: ignore[assignment]


def named_molecule(name: str) -> Atoms:
    """Return the molecule of a key such as "SH2", a formula "H2S" or a name "hydrogen sulfide".

    A formula counts only as the set writes it, since another order may mean an isomer.
    """
    with suppress(KeyError):
        return molecule(name)
    found = [key for key in G2 if _plain(name) in _aliases(key)]
    alike = isomers(name)
    if len(found) == 1 and len(alike) <= 1:
        return molecule(found[0])
    near = "; ".join(f"{key}, {_title(key)}" for key in alike or found)
    advice = f"one of these if you mean it: {near}" if near else "a name such as H2O or methanol"
    raise DataError(
        f"{name} is neither a file nor the name of one molecule in ASE's G2 set. Give an xyz file, "
        f"or {advice}"
    )


def _title(key: str) -> str:
    """Return the words that a description starts with, as in "Ammonia (NH3), C3v symm."."""
    return re.split(r" \(|[,.] ", G2[key]["description"])[0]


def _aliases(key: str) -> set[str]:
    """Return a molecule's title, and any formula that follows that in brackets."""
    formulas = re.findall(r"^[^(]* \((\w+)\)", G2[key]["description"])
    return set(map(_plain, [_title(key), *formulas]))


def _plain(name: str) -> str:
    return re.sub(r"[\s,_-]", "", name).casefold()


def isomers(formula: str) -> list[str]:
    """Return the keys of the molecules that have a formula's atoms."""
    with suppress(ValueError):
        counts = Formula(formula).count()
        return [key for key in G2 if Formula(G2[key]["symbols"]).count() == counts]
    return []
