import copy
import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from threading import get_ident

import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from hypothesis import given
from hypothesis import strategies as st
from surfaces import Springs, labelled, numerical_forces

import deltapes as dp
from deltapes.units import WAVENUMBER


def test_every_kind_of_input_gives_the_same_numbers(methanol):
    model, data = methanol
    energies, forces = model.energy_and_forces(data.positions)
    for x in (data, list(data), data.positions.tolist(), np.asfortranarray(data.positions)):
        np.testing.assert_array_equal(model.energy_and_forces(x)[1], forces)
    frozen = data.positions[0].copy()
    frozen.flags.writeable = False
    for x in (data.atoms(0), data.positions[0], frozen):
        assert isinstance(model.energy(x), float)
        assert model.energy(x) == pytest.approx(energies[0], abs=1e-10)
        np.testing.assert_allclose(model.energy_and_forces(x)[1], forces[0], atol=1e-10)
    assert model.energy(data.positions[:0]).shape == (0,)


def test_forces_and_hessian_are_derivatives(methanol):
    model, data = methanol
    atoms = data.atoms(0)[[5, 1, 3, 0, 2, 4]]
    forces = model.energy_and_forces(atoms)[1]
    np.testing.assert_allclose(forces, numerical_forces(model, atoms), atol=1e-6)
    move, moved = np.random.default_rng(0).normal(0, 1e-6, (6, 3)), atoms.copy()
    moved.positions += move
    change = forces - model.energy_and_forces(moved)[1]
    np.testing.assert_allclose(model.hessian(atoms) @ move.ravel(), change.ravel(), atol=1e-8)
    assert model.hessian(data[:2]).shape == (2, 18, 18)


def test_ase_ethanol_has_other_atoms_bonded_and_still_the_right_energy(ethanol):
    atoms = molecule("CH3CH2OH")
    energy, forces = ethanol.energy_and_forces(atoms)
    order = [1, 0, 2, 4, 5, 6, 7, 8, 3]
    expected = ethanol.energy_and_forces(atoms.positions[order])
    assert list(atoms.numbers) == list(ethanol.molecule.numbers)
    assert energy == pytest.approx(expected[0], abs=1e-9)
    np.testing.assert_allclose(forces[order], expected[1], atol=1e-9)
    assert energy - ethanol.energy(dp.analysis.minimize(ethanol)) < 200 * WAVENUMBER


@pytest.mark.filterwarnings("ignore::deltapes.ExtrapolationWarning")
@given(order=st.permutations(range(9)), atom=st.sampled_from([3, 4, 6]), stretch=st.floats(0, 0.8))
def test_any_atom_order_of_a_stretched_frame(ethanol, order, atom, stretch):
    atoms = molecule("CH3CH2OH")
    anchor = {3: 2, 4: 1, 6: 0}[atom]
    atoms.positions[atom] += stretch * (atoms.positions[atom] - atoms.positions[anchor])
    energy, forces = ethanol.energy_and_forces(atoms[order])
    to_model = np.array([1, 0, 2, 4, 5, 6, 7, 8, 3])
    expected = ethanol.energy_and_forces(atoms.positions[to_model])
    assert energy == pytest.approx(expected[0], abs=1e-8)
    np.testing.assert_allclose(forces, expected[1][np.argsort(to_model)][order], atol=1e-7)


def test_what_is_not_the_molecule_is_refused(ethanol):
    periodic = molecule("CH3CH2OH", vacuum=5, pbc=True)
    for x, message in [
        (molecule("CH3OCH3"), "isomer of C2H6O"),
        (molecule("CH3CH2SH"), "C2H6O, but got C2H6S"),
        (molecule("H2O"), "C2H6O, but got H2O"),
        ([molecule("CH3CH2OH"), molecule("H2O")], "frame 1 is H2O"),
        (periodic, "periodic"),
        (np.zeros((8, 3)), r"\(9, 3\)"),
        ("ethanol.xyz", "expected Atoms"),
    ]:
        with pytest.raises(dp.DataError, match=message):
            ethanol.energy(x)


@pytest.mark.parametrize(
    ("value", "message"), [(np.nan, "not a finite"), (np.inf, "not a finite"), (None, "same place")]
)
def test_what_is_no_geometry_names_its_frame(methanol, value, message):
    model, data = methanol
    x = data.positions.copy()
    x[7, 2] = x[7, 3] if value is None else value
    for frames in (x, [Atoms(data.numbers, each) for each in x]):
        with pytest.raises(dp.DataError, match=f"frame 7: .*{message}"):
            model.energy(frames)


def test_the_kernels_never_see_another_number_of_atoms(methanol):
    model, data = methanol
    for potential in (model, model.bare):
        with pytest.raises(dp.DataError, match="shape"):
            potential.compute(data.numbers, data.positions[:, :3])


def test_double_precision_inside(methanol):
    model, data = methanol
    single = (data.positions + 100).astype(np.float32)
    assert model.energy(single).dtype == np.float64
    np.testing.assert_array_equal(model.energy(single), model.energy(single.astype(float)))
    np.testing.assert_allclose(
        model.energy(data.positions + 100), model.energy(data), rtol=0, atol=1e-9
    )
    whole = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0]])
    springs = Springs(molecule("H2O"))
    assert springs.energy(whole) == springs.energy(whole * 1.0)


def test_a_far_geometry_names_the_callers_atoms(methanol):
    model, data = methanol
    atoms = data.atoms(0)[::-1]
    atoms.set_distance(5, 0, 0.4, fix=0)
    with pytest.warns(dp.ExtrapolationWarning, match="C5 and H0 are closer than") as heard:
        model.energy(atoms)
    assert [warning.filename for warning in heard] == [__file__]


def test_a_sum_adds_operands_in_different_atom_orders(methanol):
    model, data = methanol
    other = dp.PIP(2).fit(labelled(molecule("CH3OH")[[3, 1, 5, 0, 2, 4]], spread=0.07))
    parts, atoms = [model, other, dp.Coulomb()], data.atoms(3)
    total = model + other + dp.Coulomb()
    assert total.energy(atoms) == pytest.approx(sum(p.energy(atoms) for p in parts), abs=1e-9)
    forces = sum(p.energy_and_forces(atoms)[1] for p in parts)
    np.testing.assert_allclose(total.energy_and_forces(atoms)[1], forces, atol=1e-9)
    np.testing.assert_allclose(
        total.hessian(atoms), sum(p.hessian(atoms) for p in parts), atol=1e-8
    )


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize(
    "method", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods()))
)
def test_a_used_model_crosses_to_workers(methanol, method, monkeypatch):
    monkeypatch.setenv("DELTAPES_NUM_THREADS", "2")
    model, data = methanol
    x = np.tile(data.positions, (20, 1, 1))
    expected, _ = model.energy(x), model.energy(x[0])
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        np.testing.assert_array_equal(pool.submit(model.energy, x).result(timeout=300), expected)
    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_array_equal(
            list(pool.map(copy.deepcopy(model).energy, [x] * 3))[2], expected
        )


def test_a_thread_warns_of_its_own_frames_alone(ethanol, monkeypatch):
    x = ethanol.molecule.positions + np.random.default_rng(0).normal(0, 0.17, (3000, 9, 3))
    calm, heard = np.tile(ethanol.molecule.positions, (3000, 1, 1)), []
    monkeypatch.setattr("deltapes.core.evaluator.warn", lambda *_: heard.append(get_ident()))

    def work(frames):
        for _ in range(20):
            ethanol.energy(frames)
        return get_ident()

    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        distorted, ordinary = first.submit(work, x), second.submit(work, calm)
        assert ordinary.result() != distorted.result()
    assert heard == [distorted.result()] * 20


def test_a_force_field_warns_far_from_its_data():
    field, atoms = dp.ForceField().fit(labelled()), molecule("H2O")
    field.energy(atoms)
    atoms.set_distance(0, 1, 3.0)
    with pytest.warns(dp.ExtrapolationWarning, match="O0 and H1"):
        field.energy(atoms)


@pytest.mark.parametrize("offset", [0.0, 7.0])
def test_bands_count_from_the_minimum_of_the_surface(offset):
    data = labelled(frames=400, spread=0.09)
    hot = data[
        (data.energies + 4200 > 5200 * WAVENUMBER) & (data.energies + 4200 < 9800 * WAVENUMBER)
    ]
    dft = dp.PIP(6).fit(data)
    for model in (dft, dp.DeltaModel(dft, dp.PIP(2)).fit(data)):
        report = model.evaluate(hot.replace(energies=hot.energies + offset))
        assert list(report.bands) == [(5000, 10_000)]
