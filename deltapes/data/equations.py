"""Reactions as chemists write them, such as ``OH + D2 -> HOD + D`` or ``Cl- + CH3Br``.

A molecule is a file, a name from ASE's G2 set, an atom, or a chain of up to three atoms such as
HNC. D and T stand for hydrogen's isotopes. A sign gives the charge, and a term symbol or a number
in brackets the multiplicity, as in ``O(1D)``.
"""

import re
import unicodedata
from contextlib import suppress
from pathlib import Path

import numpy as np
from ase import Atoms
from ase.data import covalent_radii, ground_state_magnetic_moments

from deltapes.arrays import Array, Indices
from deltapes.data.readers import read_geometries
from deltapes.errors import DataError
from deltapes.molecule import bonds
from deltapes.molecule.elements import formula, nuclei
from deltapes.molecule.names import isomers, named_molecule
from deltapes.molecule.reaction import Side
from deltapes.molecule.state import State, check_state, multiplicity_of, state_of

_ARROW = re.compile(r"(?<=\s)<?-->|<?[-=]>|[→⟶⇌⇄=]")
#: A plus that no other follows, as one does after the charge in ``H2+ + H2``.
_PLUS = re.compile(r"\+(?=\s*[^\s+(])")
_SPECIES = re.compile(r"(?P<name>.+?)(?P<sign>(?<!\s)[+-])?(?:\((?P<multiplicity>[1-9])[^()]*\))?")
_EXAMPLE = "as in 'OH + H2 -> H2O + H'"


def is_equation(text: object) -> bool:
    """Return whether something is a reaction's equation, and no molecule's name."""
    return isinstance(text, str) and bool(_ARROW.search(text)) and not Path(text[:200]).is_file()


def sides_of(equation: str) -> tuple[Side, Side | None]:
    """Return the reactants, and the products if the equation names any."""
    if not isinstance(equation, str) or len(equation) > 1000:
        raise DataError(f"expected a reaction, {_EXAMPLE}, not {str(equation)[:80]!r}")
    texts = _ARROW.split(equation)
    if len(texts) > 2:
        raise DataError(f"{equation!r} has several arrows: give one step, {_EXAMPLE}")
    reactants, *products = map(_side, texts)
    if len(reactants.names) > 2 or len(reactants.numbers) < 3:
        raise DataError(f"{reactants} must be one or two molecules, of at least three atoms in all")
    return reactants, products[0] if products else None


def _side(text: str) -> Side:
    names = []
    for entry in map(str.strip, _PLUS.split(text)):
        if not entry:
            raise DataError(f"a molecule is missing from {text.strip()!r}: write it {_EXAMPLE}")
        is_twice = re.fullmatch(r"2\s*[A-Z].*", entry) and not Path(entry).is_file()
        names += [entry[1:].strip()] * 2 if is_twice else [entry]
    return Side.of(names, list(map(_molecule, names)))


def _molecule(entry: str) -> Atoms:
    """Return one molecule, with its masses and its state."""
    if Path(entry[:200]).expanduser().is_file():
        images = read_geometries(Path(entry).expanduser())
        if len(images) > 1:
            raise DataError(f"{entry} holds {len(images):,} geometries: give one")
        return images[0]
    written = _SPECIES.fullmatch(unicodedata.normalize("NFKC", entry).replace("−", "-"))
    if written is None:
        raise DataError(f"{entry!r} is no molecule: write the reaction {_EXAMPLE}")
    neutral = _named(written["name"].strip())
    charge = {"+": 1, "-": -1}.get(written["sign"], state_of([neutral]).charge or 0)
    if written["multiplicity"]:
        multiplicity = int(written["multiplicity"])
    elif len(neutral) == 1:
        # An atomic ion is taken to have the state of the atom with as many electrons.
        multiplicity = 1 + int(ground_state_magnetic_moments[neutral.numbers[0] - charge])
    elif written["sign"]:
        multiplicity = 1 + int(neutral.numbers.sum() - charge) % 2
    else:
        multiplicity = multiplicity_of(neutral)
    state = State(charge, multiplicity)
    check_state(neutral, **state.info)
    return Atoms(neutral.numbers, neutral.positions, masses=neutral.get_masses(), info=state.info)


def _named(name: str) -> Atoms:
    try:
        return named_molecule(name)
    except DataError as unknown:
        with suppress(DataError):
            numbers, masses = nuclei(name)
            if (atoms := _spelled(name, numbers)) is not None:
                return _with_isotopes(atoms, numbers, masses)
        raise unknown from None


def _spelled(name: str, numbers: Indices) -> Atoms | None:
    """Return the molecule of a formula that the G2 set does not list as it is written."""
    plain = re.sub(r"[DT](?![a-z])", "H", name)
    with suppress(DataError):
        return named_molecule(plain)
    is_chain = len(numbers) == 3 and not re.search(r"\d", name) and numbers[1] > 1
    known = isomers(formula(numbers))
    if len(known) == 1 and not is_chain and (plain != name or len(numbers) == 2):
        return named_molecule(known[0])
    if is_chain or 1 <= len(numbers) <= 2:
        return _chain(numbers)
    # In XY2, as in HO2, a hydrogen can only be at an end, and anything else is in the middle.
    if len(numbers) == 3 and numbers[0] != numbers[1] == numbers[2]:
        return _chain(numbers if numbers[0] == 1 else numbers[[1, 0, 2]])
    return None


def _chain(numbers: Indices) -> Atoms:
    """Return up to three atoms in a bent row."""
    radii = covalent_radii[numbers]
    directions = np.array([[0, 0, 1], [0, np.sqrt(3) / 2, 1 / 2]])[: len(numbers) - 1]
    links = directions * (radii[1:] + radii[:-1])[:, None]
    return Atoms(numbers, np.vstack([np.zeros(3), links.cumsum(axis=0)]))


def _with_isotopes(atoms: Atoms, numbers: Indices, masses: Array) -> Atoms:
    """Give a molecule's atoms the masses of a formula's, unless it is unclear which is which."""
    order = np.argsort(numbers, kind="stable")[np.argsort(np.argsort(atoms.numbers, kind="stable"))]
    atoms.set_masses(masses[order])
    if len(atoms) > 3 and np.ptp(np.append(masses[numbers == 1], masses.min())):
        graph = bonds.stretches(atoms.numbers, atoms.positions) < bonds.BONDED
        colours = np.array(bonds.colours(atoms.numbers, graph))
        if len(set(colours[atoms.numbers == 1])) > 1:
            raise DataError("its hydrogens differ")
    return atoms
