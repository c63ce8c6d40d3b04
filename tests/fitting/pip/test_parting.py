"""Fits to frames that hold parted fragments become the sum of the fragments' own surfaces."""

import numpy as np
import pytest
from ase import Atoms
from surfaces import Leps, numerical_forces

import deltapes as dp
from deltapes.data.equations import sides_of
from deltapes.learning.reactive import first_frames, slid
from deltapes.molecule.geometry import atom_pairs
from deltapes.molecule.reaction import Reaction, parted
from deltapes.units import WAVENUMBER


class Dimer(dp.Potential):
    """Two HF molecules: Morse bonds, and charges, repulsion and dispersion between them."""

    def __init__(self, charge=0.4, net=0.0):
        self.charges = np.array([charge + net, -charge, charge, -charge])

    def compute(self, numbers, positions):
        first, second = atom_pairs(4).T
        arms = positions[:, first] - positions[:, second]
        r = np.linalg.norm(arms, axis=2)
        z = r + 1e-20j
        across = (
            14.4 * self.charges[first] * self.charges[second] / z
            + 90 * np.exp(-3.5 * z)
            - 4 / (z**6 + 50)
        )
        pairs = np.where(first // 2 == second // 2, 6 * (1 - np.exp(2.2 * (0.93 - z))) ** 2, across)
        pulls = (pairs.imag / 1e-20 / r)[..., None] * arms
        return pairs.real.sum(axis=1), (np.eye(4)[second] - np.eye(4)[first]).T @ pulls


SIDE, _ = sides_of("HF + HF")
SIDE = SIDE.reordered(np.array([1, 0, 3, 2]))


def labels(potential, frames, numbers=SIDE.numbers):
    return dp.Dataset(numbers, frames, *potential.compute(numbers, frames))


def slides(count, gaps=(1.8, 9), seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal([slid(SIDE, gap, rng) for gap in np.geomspace(*gaps, count)], 0.04)


def coupling(model):
    """Return the most by which one bond's stretch changes the energy of the other's, at 60 Å."""
    first, second = parted(
        np.random.default_rng(0).normal([[SIDE.positions] * 50] * 2, 0.05), SIDE.parts, 60
    )
    own = (SIDE.parts == 0)[:, None]
    frames = first, second, np.where(own, first, second), np.where(own, second, first)
    return abs(np.dot([1, 1, -1, -1], [model.energy(x) for x in frames])).max()


@pytest.fixture(scope="module")
def baseline():
    return dp.PIP(6).fit(labels(Dimer(), slides(120)))


@pytest.mark.parametrize(
    "settings", [{"degree": 5, "ridge": 1e-9}, {"max_terms": 150, "degree": 8}]
)
def test_plain_and_selected_fits_part_exactly(settings):
    assert coupling(dp.PIP(**settings).fit(labels(Dimer(), slides(80)))) < 0.01 * WAVENUMBER


def test_a_correction_without_parted_frames_parts_as_its_baseline_does(baseline):
    model = dp.DeltaModel(baseline, dp.PIP()).fit(labels(Dimer(0.37), slides(15, (1.8, 3), 1)))
    assert max(coupling(baseline), coupling(model)) < 0.01 * WAVENUMBER
    far = slides(30, (10, 12), 2)
    invented = model.correction_.energy(far) - model.correction_.energy(parted(far, SIDE.parts))
    assert abs(invented).max() < 5 * WAVENUMBER


def test_all_pairs_keep_msas_basis():
    data = labels(Dimer(), slides(60))
    assert dp.PIP(4, variables="pairs").fit(data).n_terms_ == 75 > dp.PIP(4).fit(data).n_terms_


@pytest.mark.parametrize("net", [0.0, 1.0])
def test_the_long_range_is_the_true_one_far_beyond_the_data(net):
    truth = Dimer(net=net)
    numbers = np.array([3, 9, 1, 17]) if net else SIDE.numbers
    model = dp.PIP(5, check_labels=False).fit(
        labels(truth, slides(120), numbers).replace(charge=int(net))
    )
    far = slides(40, (12, 25), 3)
    ours, true = (
        p.compute(numbers, far)[0] - p.compute(numbers, parted(far, SIDE.parts, 500))[0]
        for p in (model, truth)
    )
    assert np.linalg.norm(ours - true) < 0.05 * np.linalg.norm(true)


@pytest.mark.parametrize("gap", [2.2, 3.0, 4.4, 7.0])
def test_forces_and_hessians_are_derivatives_through_the_switch(baseline, gap):
    atoms = Atoms(SIDE.numbers, slides(1, (gap, gap))[0])
    forces = baseline.energy_and_forces(atoms)[1]
    np.testing.assert_allclose(forces, numerical_forces(baseline, atoms), atol=2e-6)
    step = np.random.default_rng(0).normal(0, 1e-5, forces.shape)
    change = baseline.energy_and_forces(atoms.positions + step)[1] - forces
    np.testing.assert_allclose(-baseline.hessian(atoms) @ step.ravel(), change.ravel(), atol=2e-7)


def test_like_molecules_trade_places_and_a_file_keeps_it_all(baseline, tmp_path):
    baseline.save(tmp_path / "dimer.h5")
    frames = slides(10, seed=4)
    traded = dp.load(tmp_path / "dimer.h5").energy(frames[:, [2, 3, 0, 1]])
    np.testing.assert_allclose(traded, baseline.energy(frames), atol=1e-9)


@pytest.mark.filterwarnings("ignore:.*too few", "ignore:.*never")
@pytest.mark.parametrize("seed", range(6))
def test_ten_clean_frames_of_a_reaction_raise_no_alarm(seed):
    reaction = Reaction.between(*sides_of("H + H2 -> H2 + H"))
    data = labels(Leps(), first_frames(reaction, 10, np.random.default_rng(seed)), reaction.numbers)
    assert not len(dp.PIP().fit(data).outliers_)
