import copy
import pickle

import numpy as np
import pytest
from ase.build import molecule
from surfaces import labelled

import deltapes as dp
from deltapes.core.evaluator import Evaluator


@pytest.fixture(scope="module")
def water():
    return dp.pretrained("h2o-focal")


@pytest.fixture
def evaluations(monkeypatch):
    """The calls that have gone the long way."""
    calls, run = [], Evaluator.run
    monkeypatch.setattr(Evaluator, "run", lambda *a, **k: calls.append(1) or run(*a, **k))
    return calls


@pytest.mark.parametrize("name", ["ethanol-b3lyp", "h2co-focal", "h3-focal", "water"])
def test_ase_takes_one_call_in_any_atom_order(name, evaluations):
    model, rng = dp.pretrained(name), np.random.default_rng(0)
    start = model.domain.start()
    atoms = start[rng.permutation(len(start))]
    frames = [atoms.copy() for _ in range(3)]
    for frame in frames:
        frame.rattle(0.005, rng=rng)
    energies, forces = model.energy_and_forces(frames)
    evaluations.clear()
    atoms.calc = model.calculator()
    for frame, energy, force in zip(frames, energies, forces, strict=True):
        atoms.positions = frame.positions
        assert atoms.get_potential_energy() == pytest.approx(energy, abs=1e-9)
        np.testing.assert_allclose(atoms.get_forces(), force, atol=1e-9)
    assert not evaluations


@pytest.mark.parametrize("baseline", [dp.Coulomb, lambda: dp.ForceField().fit(labelled())])
def test_an_array_takes_one_call_on_any_baseline(baseline, evaluations):
    data = labelled(stiffness=1.1)
    model = dp.DeltaModel(baseline(), dp.PIP(3)).fit(data)
    x = data.positions[:2]
    energies, forces = model.energy_and_forces(x)
    evaluations.clear()
    assert model.energy(x[0]) == pytest.approx(energies[0], abs=1e-9)
    np.testing.assert_allclose(model.energy_and_forces(x[1])[1], forces[1], atol=1e-9)
    assert not evaluations


def test_an_array_may_have_any_layout_and_type(water):
    x = water.molecule.positions.astype(np.float32).astype(float)
    energy, forces = water.energy_and_forces(x)
    frozen = x.copy()
    frozen.setflags(write=False)
    strided = x.repeat(2, axis=1)[:, ::2]
    for given in np.asfortranarray(x), strided, frozen, x.astype(np.float32), x.astype(">f8"):
        assert water.energy(given) == pytest.approx(energy, abs=1e-10)
        np.testing.assert_allclose(water.energy_and_forces(given)[1], forces, atol=1e-10)


def test_what_is_unusual_is_still_said(water):
    x = water.molecule.positions
    with pytest.warns(dp.ExtrapolationWarning):
        water.energy(3 * x)
    for broken in x * np.nan, x * 0, x[:2]:
        with pytest.raises(dp.DataError):
            water.energy_and_forces(broken)


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
def test_a_copy_outlives_its_original(copied):
    model = dp.pretrained("h2o-focal")
    atoms = molecule("H2O", calculator=model.calculator())
    x = model.molecule.positions
    expected = model.energy(x), atoms.get_potential_energy()
    model, atoms = copied((model, atoms))
    atoms.translate([1, 0, 0])
    assert (model.energy(x), atoms.get_potential_energy()) == pytest.approx(expected, abs=1e-9)
