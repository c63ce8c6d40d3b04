"""The molecule that is to be learned, as users give it, and the folder that is named for it."""

import re
from pathlib import Path
from typing import NamedTuple

from ase import Atoms

from deltapes.analysis.reaction.guess import guessed_path
from deltapes.arrays import Array
from deltapes.data.equations import is_equation, sides_of
from deltapes.data.readers import read_geometries
from deltapes.errors import DataError
from deltapes.files import marked_name
from deltapes.learning.conformers import from_smiles
from deltapes.levels.store import LabelStore
from deltapes.molecule.elements import formula
from deltapes.molecule.names import named_molecule
from deltapes.molecule.reaction import Reaction
from deltapes.molecule.state import state_of


class Subject(NamedTuple):
    """A geometry with its masses and state, its atoms' charges, and its default folder."""

    atoms: Atoms
    atomic_charges: Array
    folder: Path
    reaction: Reaction | None = None


def subject_of(
    given: Atoms | str | Path | None,
    smiles: str | None,
    charge: int | None,
    multiplicity: int | None,
) -> Subject:
    """Return the molecule of ``Atoms``, a file, a name or SMILES, in the state that is given."""
    if (given is None) == (smiles is None):
        raise DataError("give the molecule once: as a name, a file or Atoms, or as smiles=")
    if is_equation(given):
        raise DataError(f"{given} is a reaction, whose goal must be 'reaction'")
    if smiles is not None:
        atoms = from_smiles(smiles)
        folder = folder_of_smiles(smiles, atoms)
    elif isinstance(given, str | Path):
        atoms = _opened(given, charge, multiplicity)
        folder = folder_of_molecule(Path(given), atoms)
    elif isinstance(given, Atoms) and len(given) > 1:
        atoms = given
        folder = Path(f"{formula(atoms.numbers)}-labels")
    else:
        raise DataError(f"expected the ASE Atoms of a molecule, not {given!r}")
    if len(atoms) < 2:
        raise DataError(f"{given} is one atom, and no molecule")
    state = state_of([atoms], charge, multiplicity)
    masses = atoms.arrays.get("masses")
    start = Atoms(atoms.numbers, atoms.positions, masses=masses, pbc=atoms.pbc, info=state.info)
    return Subject(start, atoms.get_initial_charges(), folder)


def subject_of_reaction(
    equation: object, smiles: str | None, charge: int | None, multiplicity: int | None
) -> Subject:
    """Return the reaction of an equation, with a guess of its saddle."""
    if smiles is not None or not is_equation(equation):
        raise DataError("a reaction is learned from its equation, as in 'OH + H2 -> H2O + H'")
    reactants, products = sides_of(str(equation))
    assert products is not None
    if charge not in (None, reactants.charge):
        raise DataError(f"{reactants} has no charge of {charge}: write any ion as in Cl- or H3O+")
    reaction = Reaction.between(reactants, products, multiplicity)
    name = re.sub(r"[^\w+-]+", "_", str(reaction).replace(" -> ", "_to_").replace(" + ", "+"))
    saddle = reaction.atoms(guessed_path(reaction, 3)[1])
    return Subject(saddle, saddle.get_initial_charges(), Path(f"{name[-100:]}-labels"), reaction)


def folder_of_molecule(subject: Path, atoms: Atoms) -> Path:
    """Return the folder for a molecule's labels: ``HF-opt-labels`` for the file ``HF/opt.xyz``."""
    # Version 0.1 went by the file's name alone, and what it computed for this molecule is kept.
    by_name = Path(f"{subject.stem}-labels")
    if not Path(subject.name).exists():
        stored = (LabelStore(path).settings.get("atoms") for path in by_name.rglob("*.labels"))
        if "".join(atoms.symbols) in stored:
            return by_name
    parent = subject.parent.resolve()
    start = Path.cwd() if parent.is_relative_to(Path.cwd()) else parent.anchor
    return Path("-".join([*parent.relative_to(start).parts, by_name.name]))


def folder_of_smiles(smiles: str, atoms: Atoms) -> Path:
    """Return a folder that tells isomers apart. SMILES itself makes no name of a file."""
    return Path(f"{marked_name(formula(atoms.numbers), smiles.strip())}-labels")


def _opened(name: str | Path, charge: int | None, multiplicity: int | None) -> Atoms:
    if not Path(name).expanduser().is_file():
        return named_molecule(str(name))
    images = read_geometries(Path(name).expanduser(), charge=charge, multiplicity=multiplicity)
    if len(images) > 1:
        raise DataError(f"{name} holds {len(images):,} geometries: give one")
    return images[0]
