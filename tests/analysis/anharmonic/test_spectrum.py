"""Spectra, against closed forms, a grid in other coordinates, and experiment."""

from dataclasses import replace

import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from ase.data import atomic_masses_common
from scipy import sparse
from scipy.sparse.linalg import eigsh
from surfaces import Springs, flowing_charges, labelled, with_dipoles

import deltapes as dp
from deltapes.analysis import spectrum
from deltapes.cli import main
from deltapes.core.dipole import Dipole
from deltapes.units import DEBYE, HBAR, WAVENUMBER

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


class Flowing(Dipole):
    def values(self, numbers, positions):
        return flowing_charges(numbers, positions)


def springs(name):
    """Return made-up springs with dipoles, whose bends are as stiff as a real molecule's."""
    surface = Springs(molecule(name))
    if name in ("CO2", "HCN"):
        surface.lengths[surface.lengths.argmax()] *= 1.6
    else:
        surface.depths[surface.depths < 1] = 14.0
    return replace(surface._surface, dipoles=(Flowing(),))


def water_frames(count, spread, seed=0):
    data = labelled("H2O", count, spread, seed)
    energies, forces = springs("H2O").energy_and_forces(data)
    return with_dipoles(data.replace(energies=energies, forces=forces))


@pytest.fixture(scope="module")
def water():
    return dp.PIP(6).fit(water_frames(200, 0.1))


def test_a_morse_oscillator_has_its_closed_forms():
    mass, length = 1 / (1 / atomic_masses_common[[1, 9]]).sum(), 0.92
    bond = {
        "length": length,
        "k": mass * (4000 * WAVENUMBER / HBAR) ** 2,
        "depth": 40000 * WAVENUMBER,
    }
    morse = dp.ForceField("morse", {"H-F": bond}, "k/2").for_molecule(molecule("HF"))
    constant = HBAR**2 / (2 * mass * length**2) / WAVENUMBER
    pekeris = 6 * ((100 * constant**3) ** 0.5 - constant**2) / 4000
    for method, tolerance in ("vpt2", 0.05), ("vci", 0.3):
        ir = spectrum(morse, molecule("HF"), method=method)
        assert [band.label for band in ir.bands] == ["ν1", "2ν1"]
        assert [band.wavenumber for band in ir.bands] == pytest.approx([3800, 7400], abs=tolerance)
        assert ir.zero_point_energy / WAVENUMBER == pytest.approx(1975, abs=tolerance)
        assert ir.rotational_constants == pytest.approx(
            [0, *[constant - pekeris / 2] * 2], abs=1e-4
        )
        assert ir.intensities is None and ir.errors is None and "no dipole surface" in str(ir)


def on_a_jacobi_grid(surface, atoms, levels):
    """Return the lowest J = 0 levels of a triatomic."""
    m, x = atoms.get_masses(), atoms.positions
    centre = m[:2] @ x[:2] / m[:2].sum()
    masses = m[0] * m[1] / m[:2].sum(), m[2] * m[:2].sum() / m.sum()
    lengths = np.linalg.norm([x[0] - x[1], x[2] - centre], axis=1)
    grids = [
        length + np.linspace(-0.45, 0.75, 22) / mass**0.25
        for length, mass in zip(lengths, masses, strict=True)
    ]
    cosines, weights = np.polynomial.legendre.leggauss(44)
    waves = np.polynomial.legendre.legvander(cosines, 43) * np.sqrt(
        np.outer(weights, np.arange(44) + 0.5)
    )
    turning = waves * np.arange(44) * np.arange(1, 45) @ waves.T
    r, far, cos = (each.ravel() for each in np.meshgrid(*grids, cosines, indexing="ij"))
    positions = np.zeros((len(r), 3, 3))
    positions[:, 0, 0], positions[:, 1, 0] = r * m[1] / m[:2].sum(), -r * m[0] / m[:2].sum()
    positions[:, 2, :2] = far[:, None] * np.c_[cos, np.sqrt(1 - cos**2)]
    heights = surface.compute(atoms.numbers, positions)[0] - surface.energy(atoms)
    steps = np.subtract.outer(np.arange(22), np.arange(22))
    sinc = np.where(steps, 2 * (-1.0) ** steps / np.maximum(steps**2, 1), np.pi**2 / 3)
    first, second = (
        sinc / (2 * mass * (g[1] - g[0]) ** 2) for g, mass in zip(grids, masses, strict=True)
    )
    inverse = (1 / (masses[0] * r**2) + 1 / (masses[1] * far**2))[::44] / 2
    kinetic = sparse.kron(sparse.kronsum(second, first), sparse.eye(44)) + sparse.kron(
        sparse.diags(inverse), turning
    )
    matrix = HBAR**2 * kinetic + sparse.diags(heights.clip(max=8))
    return np.sort(eigsh(matrix.tocsr(), levels, which="SA", tol=1e-7)[0]) / WAVENUMBER


@pytest.mark.parametrize(("name", "masses"), [("H2O", {2: "D"}), ("HCN", None)])
def test_vci_gives_the_levels_of_a_grid_in_jacobi_coordinates(name, masses):
    ir = spectrum(surface := springs(name), masses=masses, method="vci")
    exact = on_a_jacobi_grid(surface, ir.atoms, 5)
    assert ir.zero_point_energy / WAVENUMBER == pytest.approx(exact[0], abs=0.1)
    # A linear molecule's degenerate levels have angular momentum, and so no J = 0.
    ours = [band.wavenumber for band in ir.bands if band.degeneracy == 1]
    assert ours[:3] == pytest.approx(list(exact[1:4] - exact[0]), abs=0.5)


@pytest.mark.parametrize("name", ["H2O", "CO2", "NH3"])
def test_vpt2_meets_vci_to_second_order(name):
    """Masses 16 times as large halve the perturbation, so the relative gap falls 16-fold."""
    gaps = []
    for factor in 16, 256:
        masses = factor * molecule(name).get_masses()
        options = {"masses": masses, "quanta": 7, "coupling": 6 if name != "NH3" else 4, "up_to": 1}
        vci, vpt2 = (spectrum(springs(name), method=each, **options) for each in ("vci", "vpt2"))
        active = vci.intensities > 1e-6
        gaps.append(
            [
                np.abs(vpt2.fundamentals / vci.fundamentals - 1).max(),
                np.abs(vpt2.intensities[active] / vci.intensities[active] - 1).max(),
            ]
        )
    assert np.all(np.divide(*gaps) > 10) and np.max(gaps[1]) < 0.01


def test_the_rotational_constants_have_the_inertia_defect_of_darling_and_dennison():
    """For a planar triatomic, ``I_C − I_A − I_B`` is left to the Coriolis constants alone."""
    ir = spectrum(springs("H2O"), method="vpt2")
    harmonic = dp.analysis.normal_modes(springs("H2O"), ir.atoms)
    named = dict(
        zip(harmonic.labels, zip(harmonic.frequencies, harmonic.modes, strict=True), strict=True)
    )
    odd, odd_mode = named.pop("ν3")
    defect = 0.0
    for omega, mode in named.values():
        zeta = np.linalg.norm(ir.atoms.get_masses() @ np.cross(mode, odd_mode))
        defect += 4 * zeta**2 * (odd**3 - omega**3) / (omega * odd * (odd**2 - omega**2))
    changes = (ir.equilibrium_constants - ir.rotational_constants) / ir.equilibrium_constants**2
    assert changes @ [-1, -1, 1] == pytest.approx(defect, rel=1e-4)


def test_intensities_have_the_harmonic_limit():
    masses = np.array([2e4, 1e4])
    ir = spectrum(springs("HF"), masses=masses)
    r = ir.atoms.get_distance(0, 1) + np.array([-1e-4, 1e-4])
    ends = flowing_charges(ir.atoms.numbers, np.array([[[0, 0, 0], [0, 0, each]] for each in r]))
    slope = np.diff(ends[:, 2])[0] / 2e-4 / DEBYE
    assert ir.intensities[0] == pytest.approx(42.2561 * slope**2 * (1 / masses).sum(), rel=0.01)


@pytest.mark.parametrize(
    ("name", "labels", "dark"),
    [("CO2", "ν1 ν2 ν2 ν3", "ν1"), ("CH4", "ν1 ν2 ν2 ν3 ν3 ν3 ν4 ν4 ν4", "ν1 ν2 ν2")],
)
@pytest.mark.parametrize("method", ["vpt2", "vci"])
def test_symmetry_decides_degeneracy_and_activity_in_any_orientation(name, labels, dark, method):
    atoms = molecule(name)[::-1]
    atoms.rotate(40, (1, 2, 3))
    ir = spectrum(springs(name), atoms, 16 * atoms.get_masses(), method, quanta=6, coupling=3)
    names = np.array(ir.labels)
    assert " ".join(sorted(names)) == labels
    assert " ".join(sorted(names[ir.intensities < 1e-3])) == dark
    for band in (band for band in ir.bands if band.label in names):
        assert band.degeneracy == np.count_nonzero(own := names == band.label)
        assert np.ptp(ir.fundamentals[own]) < (0.01 if method == "vpt2" else 0.2)
        assert band.intensity == pytest.approx(ir.intensities[own].sum())


def test_the_default_masses_are_the_most_abundant_isotopes(water):
    assert spectrum(water).atoms.get_masses() == pytest.approx([15.9949, 1.007825, 1.007825], 1e-5)
    heavy = molecule("H2O")
    heavy.set_masses([15.999, 2.0141017778, 2.0141017778])
    ir = spectrum(water, heavy)
    assert ir.fundamentals == pytest.approx(
        spectrum(water, masses={"H": "D"}).fundamentals, abs=1e-3
    )
    assert ir.motions == {"ν1": "O–D stretch", "ν2": "bend", "ν3": "O–D stretch"}


def test_error_bars_cover_what_few_labels_leave_open():
    truth, scores = spectrum(springs("H2O"), method="vpt2"), []
    for seed in range(6):
        model = dp.PIP().fit(water_frames(9, 0.06, seed))
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("deltapes.analysis.anharmonic.spectra._warn_of", id)
            ir = spectrum(model, method="vpt2")
        scores += [*((ir.fundamentals - truth.fundamentals) / ir.errors)]
        assert all(band.intensity_error > 0 for band in ir.bands)
    assert 0.1 < np.sqrt(np.mean(np.square(scores))) < 3


def test_a_guard_that_moves_a_level_is_named_with_the_shift(water):
    narrow = replace(water.surface_, term=replace(water.surface_.term, start=0.7))
    with pytest.warns(UserWarning, match=r"doubtful: .*\(guard"):
        ir = spectrum(narrow)
    moved = abs(ir.fundamentals - spectrum(water).fundamentals)
    assert ir.marks[moved.argmax()]["guard"] == pytest.approx(moved.max(), rel=0.5)
    assert "guard: the level reaches" in str(ir)


def test_a_small_basis_is_marked(water):
    with pytest.warns(UserWarning, match="basis"):
        assert "basis" in spectrum(water, quanta=3).marks[-1]


def test_a_hole_is_marked_and_the_levels_do_not_fall_into_it():
    class Holed(Springs):
        def compute(self, numbers, positions):
            energies, forces = super().compute(numbers, positions)
            return energies - 50.0 * (
                np.linalg.norm(positions[:, 0] - positions[:, 1], axis=1) > 1.2
            ), forces

    with pytest.warns(UserWarning, match="hole"):
        ir = spectrum(Holed(molecule("HF")))
    assert ir.zero_point_energy == pytest.approx(
        spectrum(springs("HF")).zero_point_energy, rel=0.05
    )


def test_torsions_are_marked_by_vpt2_and_refused_by_vci(ethanol):
    with pytest.warns(UserWarning, match=r"ν21 \(torsion\)"):
        ir = spectrum(ethanol)
    assert [marks.get("torsion", 0) is None for marks in ir.marks] == [True] * 2 + [False] * 19
    assert ir.motions["ν1"] == "O–H stretch" and abs(ir.fundamentals[-1] - 3676) < 25
    with pytest.raises(dp.DataError, match="is a torsion"):
        spectrum(ethanol, method="vci")


def test_what_cannot_be_done_gets_a_clear_answer(water):
    with pytest.raises(dp.DataError, match="at a saddle"):
        spectrum(
            hydronium := dp.PIP(5).fit(dp.datasets.load("h3o-b3lyp")), dp.analysis.saddle(hydronium)
        )
    with pytest.warns(UserWarning, match=r"ν2 \(second well"):
        assert spectrum(hydronium).method == "VPT2"
    with pytest.raises(dp.DataError, match=r"VCI with .* needs .* of memory.*lower quanta="):
        spectrum(springs("CH4"), method="vci", quanta=40)
    with pytest.raises(dp.DataError, match="moves freely"):
        spectrum(Springs(Atoms("CO2", [(0, 0, 0), (1.2, 0, 0), (-1.2, 0, 0)])))
    for wrong in {"method": "vscf"}, {"quanta": 1}, {"up_to": -1}, {"coupling": 0}:
        with pytest.raises(dp.DataError, match=next(iter(wrong))):
            spectrum(water, **wrong)


def test_the_command_prints_and_draws(water, tmp_path, capsys):
    water.save(model := tmp_path / "water.h5")
    assert main(["spectrum", str(model), "--mass", "H=D", "--plot", str(tmp_path / "a.png")]) == 0
    assert f"{spectrum(water, masses={'H': 'D'}).fundamentals[0]:.1f}" in capsys.readouterr().out
    assert (tmp_path / "a.png").stat().st_size > 1000
    assert main(["spectrum", str(model), "--high", "MP2/cc-pVDZ"]) == 1
    assert "is a model already" in capsys.readouterr().err


def test_formaldehyde_from_25_frames_matches_experiment(public_data):
    """The bands, intensities and rotational constants are those of NIST's CCCBDB."""
    (low, _), (high, test) = (dp.datasets.split(f"formaldehyde-{n}") for n in ("b3lyp", "ccsdt"))
    model = dp.DeltaModel(dp.PIP(6).fit(low[:500]), dp.PIP()).fit(high)
    ir = spectrum(model)
    assert ir.labels == ["ν4", "ν6", "ν3", "ν2", "ν1", "ν5"] and not any(ir.marks)
    assert ir.fundamentals == pytest.approx([1167, 1249, 1500, 1746, 2782, 2843], abs=6)
    assert ir.fundamentals == pytest.approx(spectrum(model.bare, up_to=1).fundamentals, abs=0.3)
    assert ir.intensities == pytest.approx([6.5, 9.9, 11.2, 74.0, 75.5, 87.6], rel=0.25)
    assert ir.rotational_constants == pytest.approx([9.4055, 1.2954, 1.1343], rel=0.006)
    assert model.evaluate(test.below(0.6)).dipole_rmse < 0.003
