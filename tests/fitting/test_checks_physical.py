"""The checks that need no second level: forces that balance, and bonds of a plausible stiffness."""

import numpy as np
import pytest
from ase.build import molecule
from scipy.spatial.transform import Rotation
from surfaces import labelled

import deltapes as dp
from deltapes import PIP, DeltaModel
from deltapes.fitting.checks import RawLabels, check_balance, check_stiffness
from deltapes.units import ENERGIES, HARTREE

MIX_UPS = [
    ("eV", "hartree"),
    ("kcal/mol", "hartree"),
    ("kcal/mol", "eV"),
    ("kJ/mol", "eV"),
    ("meV", "eV"),
    ("cm-1", "eV"),
    ("hartree", "eV"),
]


def check(data, weights=None):
    """Return how many frames passed the checks of a fit."""
    return len(PIP(1)._checked_task(data, weights, True).target)


def misread(data, true, read):
    factor = ENERGIES[read] / ENERGIES[true]
    forces = None if data.forces is None else factor * data.forces
    return data.replace(energies=factor * data.energies, forces=forces)


def relative(data, zero=0.0):
    return data.replace(energies=data.energies - data.energies.min() + zero)


def curve(symbols, r, energies):
    return dp.Dataset(symbols, np.outer(r, [0, 0, 0, 0, 0, 1]).reshape(-1, 2, 3), energies)


def morse(symbols, r, depth, rate, length):
    return curve(symbols, r, depth * (1 - np.exp(-rate * (r - length))) ** 2)


def turned(data):
    return data.replace(forces=data.forces @ Rotation.from_rotvec([0.3, 1, 0.5]).as_matrix())


@pytest.fixture(scope="module")
def hydronium():
    return dp.datasets.load("h3o-b3lyp")[:200]


@pytest.mark.parametrize("fitter", [PIP(2), dp.NeuralNet(), dp.ForceField(), dp.GroupPIP(2)])
def test_every_fitter_checks_the_torque_and_the_stiffness(fitter):
    data = labelled("CH4")
    with pytest.raises(dp.DataError, match=r"torque.*another orientation"):
        fitter.fit(turned(data))
    with pytest.raises(dp.DataError, match="energy_unit='kcal/mol'"):
        fitter.fit(misread(data, "kcal/mol", "eV"))


def test_a_delta_model_checks_both_levels_unless_told_not_to():
    low, high = labelled("NH3"), labelled("NH3", stiffness=1.05)
    forces = low.forces.copy()
    forces[7, 0, 0] += 3
    pushed = low.replace(forces=forces, source="low.xyz")
    baseline = PIP(3).fit(low)
    with pytest.raises(dp.DataError, match=r"low\.xyz.*frame 7\."):
        DeltaModel(baseline, PIP(2)).fit(high, low=pushed)
    with pytest.raises(dp.DataError, match="torque"):
        DeltaModel(baseline, PIP(2)).fit(turned(high))
    unchecked = DeltaModel(baseline, PIP(2), check_labels=False).fit(high, low=pushed)
    assert unchecked.provenance_.frames == len(high)


def test_a_net_force_names_its_frame_unless_that_has_no_weight():
    data = labelled()
    forces = data.forces.copy()
    forces[:5] = np.nan
    forces[41, 1, 2] += 30
    data, weights = data.replace(forces=forces), np.ones(60)
    weights[10] = 0
    with pytest.raises(dp.DataError, match=r"30 eV/Å\) in 1 of 60 frames: frame 41\."):
        check(data, weights)
    weights[41] = 0
    assert check(data, weights) == 60


def test_forces_zeroed_on_a_fixed_atom_are_named():
    data = labelled("CH4")
    with pytest.raises(dp.DataError, match="fixed atoms"):
        check(data.replace(forces=data.forces * (np.arange(5) > 0)[:, None]))


@pytest.mark.parametrize("spread", [0, 0.05])
def test_the_noise_of_grids_and_rounding_passes_also_at_rest_and_far_from_the_origin(spread):
    data = labelled("CH3CH2OH", spread=spread)
    noise = np.random.default_rng(0).normal(0, 0.01, data.shape)
    noisy = data.replace(positions=data.positions + 100, forces=(data.forces + noise).round(2))
    assert check(noisy) == 60


@pytest.mark.parametrize(("true", "read"), MIX_UPS)
@pytest.mark.parametrize("zero", [-76.7 * HARTREE, -5.07 * HARTREE, 0])
def test_a_wrong_unit_is_named_whatever_the_zero(hydronium, true, read, zero):
    data = relative(hydronium, zero)
    assert check(data) == 200
    for each in (data, data.without_forces()):
        with pytest.raises(dp.DataError, match=f"{true} read as {read} .*energy_unit='{true}'"):
            check(misread(each, true, read))


@pytest.mark.parametrize(("true", "read"), MIX_UPS)
def test_a_diatomics_wrong_unit_is_named(true, read):
    data = morse("HF", np.linspace(0.6, 3, 40), 6.1, 2.2, 0.917)
    assert check(data) == 40
    with pytest.raises(dp.DataError, match=f"{true} read as {read}"):
        check(misread(data, true, read))


@pytest.mark.parametrize("energies", [(0.1, 1.2, 4.0), (0.3, 9.0, 70.0)])
def test_three_frames_in_kcal_per_mol_read_as_hartree_are_named(energies):
    water = molecule("H2O")
    positions = [water.positions * scale for scale in (1, 1.03, 1.06)]
    data = dp.Dataset(water.numbers, positions, np.array(energies) * ENERGIES["kcal/mol"])
    assert check(data) == 3
    with pytest.raises(dp.DataError, match="kcal/mol read as hartree"):
        check(misread(data, "kcal/mol", "hartree"))


def test_stiff_bonds_are_named_among_small_displacements():
    data = relative(labelled(spread=0.03).without_forces())
    with pytest.raises(dp.DataError, match=r"as stiff as typical ones.*kcal/mol read as eV"):
        check(misread(data, "kcal/mol", "eV"))


def test_soft_energies_are_refused_only_as_a_well_around_the_lowest_frames():
    r = np.linspace(0.8, 1.1, 30)
    with pytest.raises(dp.DataError, match="far too soft"):
        check(morse("HF", r, 5 / HARTREE, 2, 0.92))
    assert check(morse("HF", r[r > 0.92], 5 / HARTREE, 2, 0.85)) == 18


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("offset", [0, -7, -4200])
def test_a_difference_between_levels_passes(hydronium, sign, offset):
    difference = dp.datasets.load("h3o-ccsdt").energies - hydronium.energies
    assert check(hydronium.replace(energies=offset + sign * difference, forces=None)) == 200


@pytest.mark.parametrize("flexible", [0, 0.05])
@pytest.mark.parametrize("farthest", [2.6, 8])
def test_the_interaction_energy_of_a_dimer_passes(flexible, farthest):
    rng, water = np.random.default_rng(0), molecule("H2O").positions
    r = np.linspace(2.2, farthest, 100)
    first, second = (water @ Rotation.random(100, rng).as_matrix() for _ in range(2))
    second[..., 0] += r[:, None]
    positions = np.hstack([first, second]) + rng.normal(0, flexible, (100, 6, 3))
    apart = np.linalg.norm(positions[:, :3, None] - positions[:, None, 3:], axis=-1)
    charges = np.array([-0.834, 0.417, 0.417])
    energies = 14.4 * np.sum(np.outer(charges, charges) / apart, axis=(1, 2))
    energies += 0.0264 * ((3.15 / apart[:, 0, 0]) ** 12 - (3.15 / apart[:, 0, 0]) ** 6)
    assert check(dp.Dataset("OH2OH2", positions, energies)) == 100


@pytest.mark.parametrize(("name", "barrier"), [("C2H6", 0.12), ("C2H4", 4.0)])
def test_a_rigid_torsion_scan_passes(name, barrier):
    atoms, angles = molecule(name), np.linspace(0, np.pi / 2, 19)
    positions = np.tile(atoms.positions, (19, 1, 1))
    top = atoms.positions[:, 2] > 0
    turns = Rotation.from_rotvec(np.outer(angles, [0, 0, 1])).as_matrix()
    positions[:, top] = atoms.positions[top] @ turns
    assert check(dp.Dataset(atoms.numbers, positions, barrier * np.sin(angles) ** 2)) == 19


@pytest.mark.parametrize(
    ("symbols", "depth", "rate", "length"),
    [
        ("N2", 9.9, 2.69, 1.098),
        ("CO", 11.2, 2.3, 1.128),
        ("I2", 1.56, 1.86, 2.666),
        ("Li2", 1.06, 0.86, 2.673),
        ("Cs2", 0.45, 0.69, 4.65),
        ("Be2", 0.115, 1.3, 2.45),
        ("Ar2", 0.0123, 1.7, 3.76),
        ("He2", 0.00095, 2.1, 2.97),
    ],
)
def test_walls_weak_bonds_and_dissociation_pass(symbols, depth, rate, length):
    for span in [(0.3, 0.6), (0.8, 0.9), (0.4, 1.1), (0.9, 1.2), (1.2, 1.3), (0.7, 10)]:
        assert check(morse(symbols, length * np.linspace(*span, 30), depth, rate, length)) == 30


def test_a_few_absurd_frames_pass(hydronium):
    energies = hydronium.energies.copy()
    energies[:6] += [120, 500, 4, 3000, -4, -900]
    assert check(hydronium.replace(energies=energies, forces=None)) == 200


@pytest.mark.parametrize("name", dp.datasets.names())
def test_no_part_of_a_public_set_alarms(name, public_data):
    data, rng = dp.datasets.load(name), np.random.default_rng(0)
    molecule = dp.Molecule.from_atoms(data.atoms(0))

    def labels(part):
        return RawLabels(part, molecule, *np.ones((2, len(part)), dtype=bool))

    check_balance(labels(data))
    for size in (3, 5, 10, 25, 100) * 5:
        check_stiffness(labels(data[rng.permutation(len(data))[:size]]))
    with pytest.raises(dp.DataError, match="energy_unit="):
        check_stiffness(labels(misread(data, "kJ/mol", "eV")))


def test_four_body_energies_pass(public_data):
    data, rng = dp.read(public_data / "4b_data.xyz"), np.random.default_rng(0)
    for size in (3, 5, 10, 25, 100):
        assert check(data[rng.permutation(len(data))[:size]]) == size
