"""A starting geometry from SMILES: the lowest conformer that RDKit and GFN2-xTB find."""

from contextlib import suppress
from typing import Any

import numpy as np
from ase import Atoms
from ase.calculators.calculator import CalculationFailed
from ase.optimize import BFGS

from deltapes.analysis.stationary import minimize
from deltapes.arrays import Array
from deltapes.errors import DataError
from deltapes.levels.defaults import FOUNDATION
from deltapes.levels.labelling import as_level
from deltapes.molecule.masses import isotopic_masses
from deltapes.molecule.molecule import Molecule
from deltapes.molecule.state import State
from deltapes.progress import progress
from deltapes.terms.calculator import in_state

#: So many conformers are drawn, and the lowest so many different ones are relaxed with xTB.
DRAWN, RELAXED = 100, 16
#: Nothing here could learn a larger molecule.
MOST_ATOMS = 60


def from_smiles(smiles: str) -> Atoms:
    """Return the lowest conformer, with its charge and with every unpaired electron parallel.

    The conformers come from ETKDG (Riniker and Landrum, J. Chem. Inf. Model. 55, 2562, 2015).
    """
    from rdkit import Chem, rdBase

    with rdBase.BlockLogs():
        molecule = Chem.AddHs(_parsed(smiles))
        if not 2 <= molecule.GetNumAtoms() <= MOST_ATOMS:
            raise DataError(f"the SMILES {smiles!r} must have 2 to {MOST_ATOMS} atoms")
        geometries = _conformers(molecule)
    if not geometries:
        raise DataError(f"RDKit finds no geometry for {smiles!r}: give an xyz file")
    members = molecule.GetAtoms()
    unpaired = sum(atom.GetNumRadicalElectrons() for atom in members)
    state = State(Chem.GetFormalCharge(molecule), 1 + unpaired)
    numbers = [atom.GetAtomicNum() for atom in members]
    starts = [Atoms(numbers, x, info=state.info) for x in geometries]
    energy, lowest = min(map(_relaxed, progress(starts, "conformers")), key=lambda pair: pair[0])
    if np.isfinite(energy):
        # A symmetric start may have stayed on a saddle.
        lowest.positions = minimize(as_level(FOUNDATION).calculator, lowest, fmax=1e-3).positions
    isotopes: dict[str | int, float | str] = {
        atom.GetIdx(): f"{atom.GetIsotope()}{atom.GetSymbol()}"
        for atom in members
        if atom.GetIsotope()
    }
    if isotopes:
        lowest.set_masses(isotopic_masses(lowest, isotopes))
    return lowest


def _parsed(smiles: str) -> Any:
    from rdkit import Chem

    # RDKit would take whatever follows a space for the molecule's name.
    is_word = isinstance(smiles, str) and len(smiles) < 1000 and len(smiles.split()) == 1
    molecule = Chem.MolFromSmiles(smiles.strip()) if is_word else None
    if molecule is None or not all(atom.GetAtomicNum() for atom in molecule.GetAtoms()):
        raise DataError(f"{str(smiles)[:80]!r} is no SMILES of a molecule")
    if len(Chem.GetMolFrags(molecule)) > 1:
        raise DataError(
            f"the SMILES {smiles!r} has several molecules: give a complex as an xyz file"
        )
    return molecule


def _conformers(molecule: Any) -> list[Array]:
    """Return the different conformers of a force field, the lowest first."""
    from rdkit.Chem import rdDistGeom, rdForceFieldHelpers

    options: Any = rdDistGeom.ETKDGv3()
    options.randomSeed = 1
    # Its torsions come from crystals, and would miss conformers of the gas.
    options.useExpTorsionAnglePrefs = False
    rdDistGeom.EmbedMultipleConfs(molecule, DRAWN, options)
    conformers = list(molecule.GetConformers())
    if not conformers or not rdForceFieldHelpers.MMFFHasAllMoleculeParams(molecule):
        return [conformer.GetPositions() for conformer in conformers[:RELAXED]]
    results = rdForceFieldHelpers.MMFFOptimizeMoleculeConfs(molecule, maxIters=2000)
    _, firsts = np.unique(np.round([energy for _, energy in results], 2), return_index=True)
    return [conformers[place].GetPositions() for place in firsts[:RELAXED]]


def _relaxed(start: Atoms) -> tuple[float, Atoms]:
    """Return a conformer's least energy and its minimum; no energy if its bonds do not last."""
    calculator = as_level(FOUNDATION).calculator
    atoms = in_state(start, State(**start.info), calculator)
    atoms.calc = calculator
    with suppress(CalculationFailed):
        BFGS(atoms, logfile=None).run(fmax=0.005, steps=300)
        if np.array_equal(Molecule.from_atoms(start).graphs, Molecule.from_atoms(atoms).graphs):
            return atoms.get_potential_energy(), Atoms(
                start.numbers, atoms.positions, info=start.info
            )
    return np.inf, start
