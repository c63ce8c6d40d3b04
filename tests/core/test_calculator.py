import copy

import ase.io
import numpy as np
import pytest
from ase.build import molecule
from ase.constraints import FixAtoms
from ase.optimize import BFGS
from surfaces import Springs, labelled

import deltapes as dp


class Counting(Springs):
    calls = 0

    def compute(self, numbers, positions):
        self.calls += 1
        return super().compute(numbers, positions)


def test_energy_then_forces_cost_one_evaluation():
    atoms = molecule("H2O")
    atoms.calc = (counting := Counting(atoms)).calculator()
    assert atoms.get_potential_energy(force_consistent=True) == atoms.get_potential_energy()
    atoms.get_forces()
    assert counting.calls == 1
    assert set(atoms.calc.results) == {"energy", "free_energy", "forces"}
    atoms.positions[0, 2] += 0.1
    np.testing.assert_array_equal(
        atoms.get_forces(), Springs(molecule("H2O")).energy_and_forces(atoms)[1]
    )
    assert counting.calls == 2


def test_a_refit_is_seen_with_unmoved_atoms():
    model, atoms = dp.PIP(3).fit(labelled()), molecule("H2O")
    atoms.calc = model.calculator()
    before = atoms.get_potential_energy()
    model.fit(labelled(offset=-4210.0))
    assert atoms.get_potential_energy() == pytest.approx(before - 10)


def test_a_shared_calculator_follows_each_atoms(ethanol):
    calculator, rng = ethanol.calculator(), np.random.default_rng(0)
    base = molecule("CH3CH2OH")
    orders = [np.arange(9), [1, 0, 2, 4, 5, 6, 7, 8, 3], rng.permutation(9)]
    for atoms in [base[order] for order in orders * 2]:
        atoms.rattle(0.02, rng=rng)
        atoms.calc = calculator
        energy, forces = ethanol.energy_and_forces(atoms)
        assert atoms.get_properties(["energy"])["energy"] == pytest.approx(energy, abs=1e-9)
        np.testing.assert_allclose(atoms.get_forces(), forces, atol=1e-9)
        np.testing.assert_allclose(calculator.get_hessian(atoms), ethanol.hessian(atoms))


def test_other_atoms_are_refused_and_leave_no_stale_result(ethanol):
    calculator = ethanol.calculator()
    ether = molecule("CH3OCH3")[[0, 2, 1, 3, 4, 5, 6, 7, 8]]
    broken = molecule("CH3CH2OH")
    broken.positions[0, 0] = np.nan
    for atoms in (ether, molecule("CH3CH2SH"), molecule("CH3CH2OH", vacuum=4, pbc=True), broken):
        calculator.get_potential_energy(molecule("CH3CH2OH"))
        for _ in range(2):
            with pytest.raises(dp.DataError):
                calculator.get_potential_energy(atoms)


def test_an_optimiser_writes_a_small_trajectory(ethanol, tmp_path):
    atoms = molecule("CH3CH2OH", calculator=ethanol.calculator())
    atoms.set_constraint(FixAtoms([0]))
    with BFGS(atoms, trajectory=str(tmp_path / "a.traj"), logfile=None) as optimiser:
        assert optimiser.run(fmax=1e-3, steps=100)
    images = ase.io.read(tmp_path / "a.traj", ":")
    assert images[-1].get_potential_energy() == atoms.get_potential_energy()
    assert (tmp_path / "a.traj").stat().st_size < 2000 * len(images)
    assert copy.deepcopy(atoms).get_potential_energy() == pytest.approx(
        atoms.get_potential_energy()
    )


def test_a_dissociation_is_smooth_and_warns_once(ethanol):
    atoms, energies = molecule("CH3CH2OH", calculator=ethanol.calculator()), []
    with pytest.warns(dp.ExtrapolationWarning) as heard:
        for r in np.arange(1.0, 6, 0.02):
            atoms.set_distance(2, 3, r, fix=0)
            energies.append(atoms.get_potential_energy())
    assert [each.category for each in heard].count(dp.ExtrapolationWarning) == 1
    assert np.abs(np.diff(energies)).max() < 0.3
