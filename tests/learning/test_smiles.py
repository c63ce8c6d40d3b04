"""Molecules from SMILES."""

import numpy as np
import pytest
from ase.build import molecule

import deltapes as dp
from deltapes.learning.conformers import from_smiles
from deltapes.learning.subjects import subject_of
from deltapes.levels.labelling import as_level

pytest.importorskip("rdkit")
pytest.importorskip("tblite")


@pytest.mark.parametrize(
    ("smiles", "formula", "charge", "multiplicity"),
    [
        ("CO", "CH4O", 0, 1),
        ("[OH3+]", "H3O", 1, 1),
        ("[CH]=O", "CHO", 0, 2),
        ("[O][O]", "O2", 0, 3),
    ],
)
def test_the_atoms_have_the_state_that_is_written(smiles, formula, charge, multiplicity):
    atoms = from_smiles(smiles)
    assert atoms.get_chemical_formula() == formula
    assert atoms.info == {"charge": charge, "multiplicity": multiplicity}


def test_the_lowest_conformer_is_found():
    """Butane's is anti, and formic acid's has the hydroxyl's hydrogen beside the other oxygen."""
    assert from_smiles("CCCC").get_dihedral(0, 1, 2, 3) == pytest.approx(180, abs=3)
    distances = [
        np.sort(x.get_all_distances(), None) for x in (from_smiles("OC=O"), molecule("HCOOH"))
    ]
    np.testing.assert_allclose(*distances, atol=0.08)


def test_the_conformer_is_no_saddle():
    calculator = as_level("GFN2-xTB").calculator
    assert dp.analysis.frequencies(calculator, from_smiles("CC(C)=O")).min() > 0


def test_an_isotope_gets_its_mass():
    assert sorted(from_smiles("[2H]O").get_masses().round(3)) == [1.008, 2.014, 15.995]


def test_a_name_is_never_taken_for_smiles_and_isomers_get_a_folder_each():
    assert len(subject_of("CO", None, None, None).atoms) == 2
    folders = {subject_of(None, smiles, None, None).folder for smiles in ("CCO", "COC")}
    assert len(folders) == 2


@pytest.mark.parametrize(
    ("smiles", "message"),
    [
        ("C(", "no SMILES"),
        ("C O", "no SMILES"),
        ("*C", "no SMILES"),
        ("O.O", "several"),
        ("[He]", "2 to 60"),
        ("C" * 500, "2 to 60"),
    ],
)
def test_what_is_no_molecule_is_refused(smiles, message):
    with pytest.raises(dp.DataError, match=message):
        from_smiles(smiles)
