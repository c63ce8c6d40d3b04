"""Counterpoise labels."""

import numpy as np
import pytest
from ase import Atoms
from levels.calculators import DIMER

from deltapes.units import HARTREE, WAVENUMBER
from deltapes.workflows import PySCF, label_clusters


@pytest.mark.parametrize("level", ["HF/3-21G", "MP2/3-21G", "PBE-D3(BJ)/STO-3G"])
def test_counterpoise_forces_are_the_slope_of_its_energies(tmp_path, level):
    pytest.importorskip("pyscf")
    move = np.random.default_rng(0).normal(0, 1e-3, (6, 3))
    frames = [Atoms(DIMER.numbers, DIMER.positions + sign * move) for sign in (1, -1)]
    data = label_clusters(frames, PySCF(level, grid=0), tmp_path / "a", workers=1)
    work = np.sum(data.forces.mean(axis=0) * (data.positions[1] - data.positions[0]))
    assert data.energies[0] - data.energies[1] == pytest.approx(work, rel=2e-3)
    assert data.level == f"{level}, 2-body with counterpoise"


def test_counterpoise_is_pyscf_s_own_with_ghost_atoms(tmp_path):
    pyscf = pytest.importorskip("pyscf")

    def energy(real):
        names = [s if n in real else f"X-{s}" for n, s in enumerate(DIMER.symbols)]
        atoms = list(zip(names, DIMER.positions, strict=True))
        return pyscf.M(atom=atoms, basis="3-21g", verbose=0).HF().run().e_tot * HARTREE

    corrected = label_clusters(DIMER[[3, 1, 0, 5, 2, 4]], "HF/3-21G", tmp_path / "a").energies[0]
    assert corrected == pytest.approx(
        energy(range(6)) - energy(range(3)) - energy(range(3, 6)), abs=1e-6
    )
    plain = label_clusters(DIMER, "HF/3-21G", tmp_path / "b", counterpoise=False).energies[0]
    assert plain < corrected - 0.1


def test_dispersion_leaves_out_the_ghosts(tmp_path):
    pytest.importorskip("pyscf")
    gains = [
        np.subtract(
            *(
                label_clusters(
                    DIMER, level, tmp_path / f"{n}-{on}", counterpoise=on, forces=False
                ).energies[0]
                for n, level in enumerate(["HF-D3BJ/STO-3G", "HF/STO-3G"])
            )
        )
        for on in (True, False)
    ]
    assert gains[0] == pytest.approx(gains[1], abs=1e-6) and gains[0] < -0.01


def test_a_method_with_its_own_counterpoise_is_not_corrected_twice(tmp_path):
    pytest.importorskip("pyscf.dispersion")
    data = label_clusters(
        DIMER, PySCF("r2SCAN-3c", grid=1, tolerance=1e-5), tmp_path / "a", forces=False
    )
    assert data.energies[0] / WAVENUMBER == pytest.approx(-1755, abs=10)
    assert data.level == "r2SCAN-3c, 2-body"


def test_density_fitting_hardly_changes_a_counterpoise_pair(tmp_path):
    pytest.importorskip("pyscf")
    level = "MP2/cc-pVDZ"
    pair = Atoms("H2HF", [(0.37, 0, 0), (-0.37, 0, 0), (0, 0, 2.0), (0, 0.1, 2.92)])
    exact = label_clusters(pair, level, tmp_path / "exact")
    fitted = label_clusters(pair, PySCF(level, density_fit=True), tmp_path / "fitted")
    assert 0 < abs(fitted.energies[0] - exact.energies[0]) < 5 * WAVENUMBER
    assert fitted.forces == pytest.approx(exact.forces, abs=2e-3)
