import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from surfaces import numerical_forces

import deltapes as dp
from deltapes.units import BOHR, HARTREE


def test_closed_form_for_any_molecule():
    assert dp.Coulomb().energy(Atoms("LiO", [(0, 0, 0), (2 * BOHR, 0, 0)])) == pytest.approx(
        12 * HARTREE
    )
    atoms = molecule("CH3OH")
    pairs = np.triu_indices(6, 1)
    expected = np.sum(
        np.outer(atoms.numbers, atoms.numbers)[pairs] / atoms.get_all_distances()[pairs]
    )
    assert dp.Coulomb().energy([atoms, atoms[::-1]]) == pytest.approx(expected * HARTREE * BOHR)


@pytest.mark.parametrize("coulomb", [dp.Coulomb(), dp.Coulomb(screening=0.5)], ids=repr)
def test_derivatives(coulomb):
    atoms = molecule("CH3OH")
    np.testing.assert_allclose(
        coulomb.energy_and_forces(atoms)[1], numerical_forces(coulomb, atoms), atol=1e-5
    )
    numerical = dp.Term.hessians(coulomb, atoms.numbers, atoms.positions[None])[0]
    np.testing.assert_allclose(coulomb.hessian(atoms), numerical, atol=1e-5)


def test_a_bare_array_has_no_elements():
    with pytest.raises(dp.DataError, match="pass Atoms"):
        dp.Coulomb().energy(np.eye(3))
