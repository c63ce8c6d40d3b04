import numpy as np
import pytest
from ase.build import molecule
from hypothesis import given
from hypothesis import strategies as st
from surfaces import labelled

import deltapes as dp
from deltapes import PIP
from deltapes.basis.action import Action
from deltapes.basis.monomials import all_orbits
from deltapes.basis.search import best_leaders
from deltapes.fitting.linear.traits import Traits
from deltapes.fitting.pip.planning import affordable_terms
from deltapes.molecule.symmetry import elements
from deltapes.units import BOHR

pytestmark = pytest.mark.filterwarnings("ignore::deltapes.ExtrapolationWarning")


@pytest.fixture
def small_pools(monkeypatch):
    """Lets a small fit go through several pools and parts, as a large one does, and be quick."""
    for module in "planning", "selection":
        monkeypatch.setattr(f"deltapes.fitting.pip.{module}.POOLS", (300, 400, 12_000))
        monkeypatch.setattr(f"deltapes.fitting.pip.{module}.LEARNING_ROWS", 900)


@given(st.sampled_from(["H2O", "NH3", "CH3OH"]), st.integers(0, 1000), st.integers(2, 30))
def test_the_search_finds_the_best_of_all_orbit_sums(name, seed, count):
    shape = dp.Molecule.from_atoms(molecule(name))
    every, group = all_orbits(shape.pair_symmetry, 4), elements(shape.pair_symmetry)
    costs = np.append(np.random.default_rng(seed).uniform(1, 2, 99)[shape.pair_classes], 0)

    def score(leaders, sizes):
        return -costs[leaders].sum(axis=1)

    action = Action.permuting(group)
    found = action.sums(best_leaders(action, score, [count] * 4, count))
    expected = np.sort(score(every.leaders, None))[::-1][:count]
    np.testing.assert_allclose(np.sort(score(found.leaders, None))[::-1], expected)


def test_all_monomials_of_an_orbit_have_the_same_traits():
    data = labelled("CH3CH2OH", 10)
    shape = dp.Molecule.from_frames(data.numbers, data.positions)
    sums = all_orbits(shape.pair_symmetry, 3)
    traits = Traits(shape, data.positions, np.ones(10))
    own = traits.variances(sums.monomials, sums.sizes[1 + sums.orbit])
    leading = traits.variances(sums.leaders, sums.sizes)
    np.testing.assert_allclose(own.traits, leading.traits[1 + sums.orbit], atol=1e-12)
    np.testing.assert_allclose(own.base, leading.base[1 + sums.orbit], atol=1e-12)


def test_the_budget_holds_for_any_number_of_labels():
    for rows in 10 ** np.arange(8):
        assert affordable_terms(rows) <= 8000
        assert rows * affordable_terms(rows) ** 2 <= 4e12


@pytest.mark.usefixtures("small_pools")
def test_selected_terms_beat_a_full_basis_of_more_and_keep_the_symmetry(tmp_path):
    train, test = labelled("CH3CH2OH", 260, spread=0.08).split(100)
    model, full = PIP(8, max_terms=150).fit(train), PIP(2).fit(train)
    assert model.n_terms_ == 150
    assert model.degree_ > 3
    assert model.evaluate(test).force_mae < full.evaluate(test).force_mae / 10
    model.save(tmp_path / "selected.h5")
    for generator in model.molecule.symmetry:
        turned = dp.load(tmp_path / "selected.h5").energy(test.positions[:, generator])
        np.testing.assert_allclose(turned, model.energy(test), rtol=0, atol=1e-9)


@pytest.mark.usefixtures("small_pools")
def test_products_replace_selected_sums_unless_they_fit_far_worse():
    train, test = labelled("CH3CH2OH", 260, spread=0.08).split(100)
    with pytest.warns(UserWarning, match="150 terms are too few for products=True"):
        kept = PIP(8, max_terms=150, products=True).fit(train)
    assert kept.polynomial_.basis.terms.shape[1] == 1
    # Within this noise, nearly all of methane's 208 terms span the same functions in either form.
    (train, test), rng = labelled("CH4", 200).split(100), np.random.default_rng(0)
    train = train.replace(
        energies=rng.normal(train.energies, 1e-3), forces=rng.normal(train.forces, 5e-3)
    )
    sums, products = (PIP(5, max_terms=205, products=each).fit(train) for each in (False, True))
    assert len(products.polynomial_.basis.monomials) < len(sums.polynomial_.basis.monomials) / 2
    assert products.evaluate(test).force_mae < 1  # a fifth of the noise
    with pytest.raises(dp.DataError, match="leave out ridge"):
        PIP(ridge=0, products=True).fit(train)


@pytest.mark.usefixtures("small_pools")
def test_a_basis_that_is_small_enough_stays_whole():
    data = labelled()
    np.testing.assert_array_equal(
        PIP(4, max_terms=22).fit(data).energy(data), PIP(4).fit(data).energy(data)
    )
    assert [PIP(4, max_terms=most).fit(data).n_terms_ for most in (2, 5, 21)] == [2, 5, 21]


@pytest.mark.usefixtures("small_pools")
def test_energies_alone_and_frames_without_forces():
    train, test = labelled("NH3", 500).split(100)
    some = train.replace(forces=[f if i % 4 == 0 else None for i, f in enumerate(train.forces)])
    for data in (some, train.without_forces()):
        assert (
            PIP(7, max_terms=30).fit(data).evaluate(test).rmse
            < PIP(3).fit(data).evaluate(test).rmse
        )


def test_the_automatic_morse_range_finds_that_of_the_surface():
    r = np.linspace(0.6, 4, 60)
    positions = np.zeros((60, 2, 3))
    positions[:, 1, 0] = r
    data = dp.Dataset("HF", positions, 5 * (1 - np.exp(-(r - 1) / (4 * BOHR))) ** 2)
    model = PIP(2, morse_range="auto").fit(data)
    assert model.morse_range_ == pytest.approx(4 * BOHR)
    assert model.evaluate(data).rmse < 1e-3


def test_too_many_terms_or_permutations_are_refused():
    with pytest.raises(dp.DataError, match="at most 50,000"):
        PIP(9, max_terms=10**6).fit(labelled("CH3CH2OH"))
    with pytest.raises(dp.DataError, match="GroupPIP"):
        PIP(9, "full", max_terms=100).fit(labelled("C3H8"))
