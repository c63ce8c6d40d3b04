import pytest
from ase.build import molecule

import deltapes as dp
from deltapes.molecule.names import named_molecule


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("H2S", "SH2"),
        ("Hydrogen sulfide", "SH2"),
        ("methanol", "CH3OH"),
        ("OH", "OH"),
        ("h2o", "H2O"),
    ],
)
def test_a_molecule_is_found_by_its_usual_names(name, key):
    assert named_molecule(name) == molecule(key)


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("HNC", "if you mean it: HCN, Hydrogen cyanide"),
        ("C2H6O", "CH3CH2OH, Ethanol.*CH3OCH3"),
        ("CH2", "CH2_s1A1d"),
        ("C4H10", "isobutane"),
        ("caffeine", "Give an xyz file"),
    ],
)
def test_a_formula_is_never_taken_for_one_of_its_isomers(name, advice):
    with pytest.raises(dp.DataError, match=advice):
        named_molecule(name)
