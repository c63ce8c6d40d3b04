import numpy as np
import pytest
from ase.build import molecule
from surfaces import Springs, labelled

import deltapes as dp
from deltapes import PIP, DeltaModel
from deltapes.fitting.checks import check_levels
from deltapes.fitting.checks.forces import Implied
from deltapes.units import BOHR, HARTREE, KCAL_PER_MOL

WITH_FORCES = [
    "ethanol-b3lyp",
    "ethanol-ccsdt",
    "rmd17-ethanol-train",
    "rmd17-aspirin-train",
    "formaldehyde-b3lyp",
    "formaldehyde-ccsdt",
    "methane",
    "n-methylacetamide",
    "butane",
    "dodecane",
    "h2plus-exact",
]


def check(data):
    PIP(1)._checked_task(data, None, True)


@pytest.mark.parametrize(
    ("factor", "message"),
    [
        (-1, r"point uphill \(slope -1.0.*gradients=True"),
        (BOHR, r"1.\d+ times.*eV/bohr"),
        (BOHR / HARTREE, "hartree/bohr"),
        (-BOHR / HARTREE, "uphill.*hartree/bohr"),
        (1 / KCAL_PER_MOL, "kcal/mol/Å"),
        (0, "are zero"),
    ],
)
def test_wrong_forces_are_named(factor, message):
    data = labelled(frames=30)
    data = data.replace(forces=factor * data.forces)
    with pytest.raises(dp.DataError, match=message):
        PIP(3).fit(data)
    assert len(PIP(1)._checked_task(data, None, False).target) == 30


def test_wrong_forces_are_fitted_if_the_checks_are_off():
    data = labelled(frames=30)
    assert PIP(3, check_labels=False).fit(data.replace(forces=-data.forces)).n_terms_ == 13


def test_positions_in_bohr_are_named():
    data = labelled("HCOOH").without_forces()
    with pytest.raises(dp.DataError, match="length_unit='bohr'"):
        PIP(2).fit(data.replace(positions=data.positions / BOHR))


@pytest.mark.parametrize("name", ["hydronium", "h2co-hcoh", "ochco-cation"])
def test_public_sets_of_energies_pass(name, public_data):
    data = dp.datasets.load(name)
    tasks = [PIP(1)._checked_task(part, None, True) for part in (data, data[:25], data[-25:])]
    assert all((task.weights == task.given).all() for task in tasks)


@pytest.fixture(scope="module")
def baseline():
    return PIP(3).fit(labelled())


def test_a_high_level_in_other_units_is_named(baseline):
    high = labelled(seed=1, stiffness=1.05)
    wrong = high.replace(energies=high.energies / KCAL_PER_MOL, forces=high.forces / KCAL_PER_MOL)
    with pytest.raises(dp.DataError, match=r"2\d.\d times.*energy_unit='kcal/mol'"):
        DeltaModel(baseline, PIP(2)).fit(wrong)


def test_either_level_may_be_the_one_in_other_units():
    low, high = labelled().replace(source="low.xyz"), labelled(stiffness=1.05)
    with pytest.raises(dp.DataError, match=r"101 times.*If it is in kJ/mol, read it with"):
        check_levels(high.replace(energies=96.5 * high.energies), low)
    with pytest.raises(dp.DataError, match=r"Is low\.xyz in kJ/mol\?"):
        check_levels(high, low.replace(energies=96.5 * low.energies))


def test_forces_imply_the_energies_although_one_frames_are_wrong():
    data = labelled(frames=30)
    forces = data.forces.copy()
    forces[np.argsort(data.energies)[10]] *= -5
    water = dp.Molecule.from_atoms(data.atoms(0))
    implied = Implied.by_forces(data.replace(forces=forces), water, data.energies)
    assert np.std(implied.energies - data.energies) < 1e-5 * np.std(data.energies)


def test_gradients_in_the_low_labels_are_named(baseline):
    low, high = labelled(), labelled(stiffness=1.05)
    with pytest.raises(dp.DataError, match="sign of gradients"):
        DeltaModel(baseline, PIP(2)).fit(high, low=low.replace(forces=-low.forces))


@pytest.mark.parametrize("stiffness", [None, 2.0, 5.0, 1 + 1e-7])
def test_any_baseline_may_have_any_slope(stiffness):
    baseline = dp.Coulomb() if stiffness is None else Springs(molecule("H2O"), stiffness)
    data = labelled()
    assert DeltaModel(baseline, PIP(5)).fit(data).evaluate(data).rmse < 5


@pytest.mark.parametrize("name", WITH_FORCES)
def test_public_sets_pass_and_their_spoiled_copies_do_not(name, public_data):
    data = dp.datasets.load(name)
    rng = np.random.default_rng(0)
    for part in [
        data,
        data[:25],
        data[-25:],
        *(data[rng.permutation(len(data))[:25]] for _ in range(3)),
    ]:
        check(part)
    for factor in (-1, BOHR):
        with pytest.raises(dp.DataError):
            check(data.replace(forces=factor * data.forces))


@pytest.mark.parametrize("frames", [5, 12])
def test_gradients_are_found_among_few_frames(frames):
    data = labelled(frames=frames)
    with pytest.raises(dp.DataError, match="point uphill"):
        check(data.replace(forces=-data.forces))


@pytest.mark.parametrize("name", ["H2O", "CH3OH"])
def test_the_low_levels_forces_beside_the_high_levels_energies_are_named(name):
    low = labelled(name, 100)
    high = labelled(name, 100, stiffness=1.08)
    model = DeltaModel(PIP(3, morse_range=1.5).fit(low), PIP(2))
    for given in (None, low):
        with pytest.raises(dp.DataError, match=r"forces .* are not those of its energies"):
            model.fit(high.replace(forces=low.forces), low=given)
        assert model.fit(high, low=given).provenance_.frames_with_forces == 100


def test_energies_that_are_merely_noisy_pass():
    data = labelled(frames=100)
    noise = np.random.default_rng(0).normal(0, 0.02, 100)
    model = PIP(4).fit(data.replace(energies=data.energies + noise))
    assert model.evaluate(data).rmse < 30


@pytest.mark.parametrize(("count", "zeroed"), [(10, 2), (30, 8), (30, 28)])
def test_forces_that_are_filled_with_zeros_are_all_named_and_taken_as_missing(count, zeroed):
    data = labelled("NH3", count)
    filled, missing = data.forces.copy(), data.forces.copy()
    filled[:zeroed] = 0
    missing[:zeroed] = np.nan
    names = ", ".join(map(str, range(zeroed)))
    with pytest.warns(UserWarning, match=f"forces of frames {names} of "):
        model = PIP(4).fit(data.replace(forces=filled))
    expected = PIP(4).fit(data.replace(forces=missing))
    np.testing.assert_array_equal(model.energy(data), expected.energy(data))


@pytest.mark.filterwarnings("error")
def test_the_zero_forces_of_a_minimum_stay():
    data, minimum = labelled(frames=30), labelled(frames=1, spread=0)
    minimum = minimum.replace(forces=0 * minimum.forces)
    arrays = [
        np.concatenate([getattr(each, name) for each in (data, minimum)])
        for name in ("positions", "energies", "forces")
    ]
    assert PIP(3).fit(dp.Dataset(data.numbers, *arrays)).provenance_.frames_with_forces == 31
