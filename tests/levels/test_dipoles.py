"""Dipoles from ``label``: each is the derivative of its level's own energy by a field."""

import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from ase.calculators.emt import EMT

import deltapes as dp
from deltapes.units import BOHR

pyscf = pytest.importorskip("pyscf")


def in_field(atoms, method, field):
    charge, spin = atoms.info["charge"], atoms.info["multiplicity"] - 1
    nuclei = list(zip(atoms.symbols, atoms.positions, strict=True))
    mol = pyscf.M(atom=nuclei, basis="6-31g", charge=charge, spin=spin, verbose=0)
    scf = mol.KS(xc=method) if method == "PBE" else mol.HF()
    core = scf.get_hcore() + np.tensordot(field, mol.intor("int1e_r"), 1)
    scf.get_hcore = lambda *_: core
    energy = scf.run(conv_tol=1e-12).e_tot
    if method == "MP2":
        energy = scf.MP2(frozen=1).run().e_tot
    elif method == "CCSD(T)":
        cluster = scf.CCSD(frozen=1).run(conv_tol=1e-10)
        energy = cluster.e_tot + cluster.ccsd_t()
    return energy - field @ (mol.atom_charges() @ mol.atom_coords())


@pytest.mark.parametrize(
    ("method", "charge", "multiplicity"),
    [
        ("PBE", 0, 1),
        ("HF", 1, 2),
        ("MP2", 0, 1),
        ("MP2", 1, 2),
        ("CCSD(T)", 0, 1),
        ("CCSD(T)", 1, 2),
    ],
)
def test_a_dipole_is_the_derivative_of_the_energy_by_a_field(
    tmp_path, method, charge, multiplicity
):
    info = {"charge": charge, "multiplicity": multiplicity}
    atoms = Atoms("OHH", [(0.3, 0.2, 1), (1.2, 0.4, 1.2), (0.1, 1.1, 0.7)], info=info)
    data = dp.label(atoms, f"{method}/6-31G", tmp_path / "a.labels", workers=1)
    field = np.array([2, 3, 6]) / 7 * 5e-4
    slope = (in_field(atoms, method, -field) - in_field(atoms, method, field)) / 1e-3
    assert data.dipoles[0] @ field / 5e-4 / BOHR == pytest.approx(slope, abs=3e-5)


def test_without_forces_a_dipole_is_kept_if_it_is_free_or_asked_for(tmp_path):
    def dipoles(level, name, **options):
        return dp.label(molecule("H2O"), level, tmp_path / name, workers=1, **options).dipoles

    assert dipoles("MP2/STO-3G", "a", forces=False) is None
    asked = dipoles("MP2/STO-3G", "b", forces=False, dipoles=True)
    np.testing.assert_allclose(asked, dipoles("MP2/STO-3G", "c"), atol=1e-7)
    assert 0.005 < np.abs(asked - dipoles("HF/STO-3G", "d", forces=False)).max() < 0.05
    assert dipoles(EMT(), "e") is None
    with pytest.raises(dp.DataError, match="EMT gives no dipoles"):
        dipoles(EMT(), "f", dipoles=True)
