"""Equations as chemists write them, and the reactions that they stand for."""

import numpy as np
import pytest
from ase.build import molecule
from hypothesis import given, settings
from hypothesis import strategies as st

import deltapes as dp
from deltapes.analysis.reaction.guess import guessed_path
from deltapes.data.equations import is_equation, sides_of
from deltapes.molecule.geometry import angle_cosines, distances
from deltapes.molecule.parting import fragments_of
from deltapes.molecule.reaction import Reaction


def reaction(equation, multiplicity=None):
    return Reaction.between(*sides_of(equation), multiplicity)


@pytest.mark.parametrize(
    "equation",
    [
        "OH+H2->H2O+H",
        " OH + H₂ → H₂O + H ",
        "HO + H2 = H + H2O",
        "OH + H2 <=> water + H",
        "OH + H2 --> HOH + H",
    ],
)
def test_spellings_give_one_reaction(equation):
    found = reaction(equation)
    assert sorted(found.numbers) == [1, 1, 1, 8]
    assert sorted(found.changes[found.changes != 0]) == [-1, 1]
    assert found.state.info == {"charge": 0, "multiplicity": 2}


@pytest.mark.parametrize(
    ("equation", "changes", "charge", "multiplicity"),
    [
        ("H + H2 -> H2 + H", 2, 0, 2),
        ("HCN -> HNC", 2, 0, 1),
        ("O + H2 -> OH + H", 2, 0, 3),
        ("O(1D) + H2 -> H2O", 3, 0, 1),
        ("Cl- + CH3Cl -> CH3Cl + Cl-", 2, -1, 1),
        ("H2+ + He -> HeH+ + H", 2, 1, 2),
        ("H2CO -> H2 + CO", 3, 0, 1),
        ("2 OH -> H2O + O", 2, 0, 3),
        ("H + CD4 -> HD + CD3", 2, 0, 2),
    ],
)
def test_a_reaction_changes_the_fewest_bonds(equation, changes, charge, multiplicity):
    found = reaction(equation)
    assert np.count_nonzero(found.changes) == changes
    assert (found.state.charge, found.state.multiplicity) == (charge, multiplicity)
    np.testing.assert_array_equal(found.reactants.numbers, found.products.numbers)
    np.testing.assert_array_equal(found.reactants.masses, found.products.masses)


@pytest.mark.parametrize(
    ("equation", "message"),
    [
        ("OH + H2 -> H2O", "not balanced: H3O is not H2O"),
        ("OH + D2 -> H2O + D", "isotopes differ"),
        ("OH- + H2 -> H2O + H", "charges differ"),
        ("O + H2 -> H2O", "changes the spin, from a multiplicity of 3 to 1"),
        ("H + O2 -> OH + O", "multiplicity 2 or 4, each on a surface of its own"),
        ("CH3CH2OH -> C2H2 + H2O + H2", "no single step"),
        ("OH + -> H2O", r"OH \+ is neither"),
        ("+ H2O -> H2O", "is missing"),
        ("A -> B -> C", "several arrows"),
        ("H + H -> H2", "at least three atoms"),
        ("H + CH3OD -> H2 + CH2OD", "CH3OD is neither"),
        ("C6H6 + H -> C6H6 + H", "more than 12 atoms"),
        ("H2(2) + H -> H + H2", "cannot have multiplicity 2"),
    ],
)
def test_a_wrong_equation_names_its_fault(equation, message):
    with pytest.raises(dp.DataError, match=message):
        reaction(equation)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.text(alphabet="HOD2+-> ()1", max_size=14))
def test_any_text_is_an_equation_or_gets_a_message(text):
    try:
        reactants, _ = sides_of(text)
    except dp.DataError:
        return
    assert len(reactants.numbers) >= 3


def test_a_file_is_a_molecule_with_its_own_masses(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    water = molecule("H2O")
    water.set_masses([18.0, 1.008, 1.008])
    water.write("heavy=water.traj")
    water.write("water.traj")
    assert not is_equation("heavy=water.traj")
    assert sides_of("H + water.traj")[0].masses[1] == 18


@pytest.mark.parametrize(
    ("equation", "angle"),
    [("H + H2 -> H2 + H", (0, 1, 2)), ("Cl- + CH3Cl -> CH3Cl + Cl-", (0, 1, 2))],
)
def test_the_guessed_saddle_of_an_exchange_is_straight_and_even(equation, angle):
    path = guessed_path(reaction(equation))
    middle = path[len(path) // 2]
    assert angle_cosines(middle[None], np.array([angle])) < -0.99
    first, _, second = distances(middle[list(angle)])
    assert first == pytest.approx(second, abs=0.01)
    assert np.abs(np.diff(distances(path), axis=0)).max() < 0.6


def test_an_ion_stands_too_far_off_to_feel_a_dipole():
    for side in reaction("Cl- + CH3Cl -> CH3Cl + Cl-").sides:
        assert 14.4 * 0.4 / distances(side.positions).max() ** 2 < dp.units.WAVENUMBER


def test_fragments_are_numbered_from_the_first_atom():
    x = np.array(
        [
            [[0, 0, 0], [0, 0, 9], [0, 0, 4], [0, 0, 20]],
            [[0, 0, 0], [0, 0, 4], [0, 0, 8], [0, 0, 12]],
        ],
        float,
    )
    np.testing.assert_array_equal(fragments_of(x), [[0, 1, 0, 2], [0, 0, 0, 0]])
