import numpy as np
import pytest
from surfaces import labelled

import deltapes as dp
from deltapes import PIP
from deltapes.basis.derivatives import design_matrix
from deltapes.basis.monomials import orbit_basis, table
from deltapes.basis.program import compile_basis
from deltapes.basis.variables import Morse, Variables
from deltapes.fitting.pip.candidates import best_products
from deltapes.molecule.symmetry import elements
from deltapes.units import BOHR

pytestmark = pytest.mark.filterwarnings("ignore::deltapes.ExtrapolationWarning")


def test_candidates_come_in_the_order_of_their_gains_by_the_design_matrix():
    data, rng = labelled("NH3", 20), np.random.default_rng(0)
    molecule = dp.Molecule.from_frames(data.numbers, data.positions)
    group = elements(molecule.pair_symmetry)
    variables = Variables.from_frames(
        molecule.pair_classes, data.positions, np.ones(20), Morse(1.0)
    )
    factors, moves = rng.normal(size=(4, 20)), rng.normal(0, 0.1, (4, 20, 4, 3))
    parents = table([(), (0,), (0, 5), (3, 3, 4)], 3)
    ranked = list(
        dict.fromkeys(best_products(parents, group, variables, data.positions, factors, moves))
    )
    program, products = compile_basis(orbit_basis([(), *ranked], group), variables)
    rows = design_matrix(
        program, products, data.positions, moves.swapaxes(0, 1).copy(), np.ones(20)
    )[1:]
    dots = rows[:, :, 0] @ factors.T + rows[:, :, 1:].sum(axis=1)
    gains = dots[:, 0] ** 2 / np.mean(dots[:, 1:] ** 2, axis=1)
    assert len(gains) > 12
    assert (np.diff(gains) < 0).all()


def test_selected_terms_beat_a_full_basis_of_more_and_keep_the_symmetry(tmp_path):
    train, test = labelled("CH3CH2OH", 260, spread=0.08).split(100)
    model, full = PIP(8, max_terms=150).fit(train), PIP(2).fit(train)
    assert model.n_terms_ == 150
    assert model.polynomial_.basis.degrees.max() > 3
    assert model.evaluate(test).force_mae < full.evaluate(test).force_mae / 10
    model.save(tmp_path / "selected.h5")
    for generator in model.molecule.symmetry:
        turned = dp.load(tmp_path / "selected.h5").energy(test.positions[:, generator])
        np.testing.assert_allclose(turned, model.energy(test), rtol=0, atol=1e-9)


def test_a_basis_that_is_small_enough_stays_whole():
    data = labelled()
    np.testing.assert_array_equal(
        PIP(4, max_terms=22).fit(data).energy(data), PIP(4).fit(data).energy(data)
    )
    assert [PIP(4, max_terms=most).fit(data).n_terms_ for most in (2, 5, 21)] == [2, 5, 21]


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
    with pytest.raises(dp.DataError, match="GB of memory"):
        PIP(9, max_terms=10**6).fit(labelled("CH3CH2OH"))
    with pytest.raises(dp.DataError, match="GroupPIP"):
        PIP(9, "full", max_terms=100).fit(labelled("C3H8"))
