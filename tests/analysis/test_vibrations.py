import numpy as np
import pytest
from ase import Atoms, units
from ase.build import molecule
from ase.calculators.emt import EMT
from ase.vibrations import Vibrations
from surfaces import Springs

import deltapes as dp
from deltapes import analysis
from deltapes.units import WAVENUMBER


def wavenumber(k, mass):
    """Return sqrt(k / m) / 2πc, through SI units."""
    return np.sqrt(k * units._e * 1e20 / (mass * units._amu)) / (2 * np.pi * units._c * 100)


def morse(symbols, length, k, depth):
    atoms = Atoms(symbols, [[0, 0, 0], [0, 0, length]])
    values = {"-".join(atoms.symbols): {"length": length, "k": k, "depth": depth}}
    return dp.ForceField("morse", values, "k/2").for_molecule(atoms)


@pytest.mark.parametrize("masses", [None, {"H": 2.014, 0: 13.003, 3: 3.016}])
def test_modes_are_those_of_ases_vibrations(masses, tmp_path):
    model = Springs(molecule("CH3CH2OH"))
    atoms = analysis.minimize(model, molecule("CH3CH2OH")[::-1], fmax=1e-6)
    ours = analysis.normal_modes(model, atoms, masses)
    atoms.set_masses("most_common")
    if masses:
        atoms.set_masses([13.003, 2.014, 2.014, 3.016, 2.014, 2.014, 15.99491, 12.0, 12.0])
    vibrations = Vibrations(atoms, name=tmp_path / "ase", delta=0.002)
    vibrations.run()
    energies, modes = (each[6:] for each in vibrations.get_vibrations().get_energies_and_modes())
    assert ours.frequencies == pytest.approx(energies.real / units.invcm, abs=0.1)
    assert ours.zero_point_energy == pytest.approx(energies.real.sum() / 2, abs=1e-4)
    overlaps = np.einsum("iak,a,iak->i", ours.modes, atoms.get_masses(), modes)
    assert np.abs(overlaps) == pytest.approx(1, abs=1e-3)


def test_the_signs_of_modes_do_not_follow_the_eigensolver(monkeypatch):
    model = Springs(molecule("H2CF2"))
    atoms = analysis.minimize(model)
    modes = analysis.normal_modes(model, atoms).modes

    def with_other_signs(matrix, eigh=np.linalg.eigh):
        values, vectors = eigh(matrix)
        return values, vectors * (-1) ** np.arange(len(values))

    monkeypatch.setattr(np.linalg, "eigh", with_other_signs)
    np.testing.assert_allclose(analysis.normal_modes(model, atoms).modes, modes, atol=1e-12)


@pytest.mark.parametrize("angle", [180, 179.99])
def test_carbon_dioxide_has_four_modes(angle):
    values = {"C-O": {"length": 1.17, "k": 100.0}, "O-C-O": {"angle": 180.0, "k": 5.0}}
    x, z = 1.17 * np.sin(np.radians(angle)), 1.17 * np.cos(np.radians(angle))
    atoms = Atoms("CO2", [[0, 0, 0], [0, 0, 1.17], [x, 0, z]])
    atoms.rotate(50, (1, 2, 3))
    field = dp.ForceField("harmonic", values, "k/2").for_molecule(atoms)
    reduced = 1 / (1 / 15.99491 + 2 / 12)
    bend = wavenumber(2 * 5.0 / 1.17**2, reduced)
    expected = [bend, bend, wavenumber(100, 15.99491), wavenumber(100, reduced)]
    assert analysis.frequencies(field, atoms) == pytest.approx(expected, abs=0.05)


def test_an_ase_calculator_is_analysed_and_a_diatomic_has_one_mode():
    atoms = analysis.minimize(EMT(), molecule("N2"))
    r = atoms.get_distance(0, 1) + np.array([-1e-3, 0, 1e-3])
    energies = [EMT().get_potential_energy(Atoms("N2", [[0, 0, 0], [0, 0, each]])) for each in r]
    expected = wavenumber(np.diff(energies, 2) / 1e-6, 14.00307 / 2)
    assert analysis.frequencies(EMT(), atoms) == pytest.approx(expected, abs=0.1)


def test_an_imaginary_mode_is_negative_and_has_no_zero_point_energy():
    flat = molecule("NH3")
    model = Springs(flat)
    flat.positions[:, 2] = 0
    modes = analysis.normal_modes(model, analysis.saddle(model, flat))
    assert modes.frequencies[0] < 0 < modes.frequencies[1]
    assert modes.zero_point_energy == pytest.approx(modes.frequencies[1:].sum() * WAVENUMBER / 2)
    assert f"{-modes.frequencies[0]:.1f}i" in str(modes)


def test_bad_input_is_named():
    atoms = molecule("H2O")
    model = Springs(atoms)
    for masses in [1, 2], [16, 1, 0], {"D": 2}, {7: 2}:
        with pytest.raises(dp.DataError, match="masses"):
            analysis.frequencies(model, atoms, masses)
    with pytest.raises(dp.DataError, match="diatomics"):
        analysis.vibrational_levels(model)
    atoms.positions *= 1.05
    with pytest.warns(UserWarning, match="not the frequencies of a stationary point"):
        analysis.frequencies(model, atoms)


@pytest.mark.parametrize(
    ("symbols", "length", "k", "depth", "masses"),
    [
        ("H2", 0.74, 36.0, 4.75, [1.008, 1.008]),
        ("H2", 0.74, 36.0, 4.75, [1.008, 2.014]),
        ("HF", 0.92, 60.0, 6.1, [1.008, 18.998]),
        ("Cl2", 1.99, 20.0, 0.3, [34.969, 34.969]),
    ],
)
def test_morse_levels_are_the_closed_form(symbols, length, k, depth, masses):
    field = morse(symbols, length, k, depth)
    levels = analysis.vibrational_levels(field, masses=masses)
    omega, depth = wavenumber(k, np.prod(masses) / np.sum(masses)), depth / WAVENUMBER
    quanta = omega * np.arange(0.5, 2 * depth / omega)
    exact = quanta - quanta**2 / (4 * depth)
    assert analysis.frequencies(field, masses=masses) == pytest.approx([omega], abs=0.05)
    assert len(exact) - 1 <= len(levels.energies) <= len(exact)
    assert levels.energies / WAVENUMBER == pytest.approx(exact[: len(levels.energies)], abs=0.02)
    assert levels.length == pytest.approx(length, abs=1e-5)
    assert f"{exact[0]:,.1f}"[:-2] in str(levels)


def test_a_fitted_curve_gives_only_the_levels_within_its_data():
    truth = morse("HF", 0.92, 60.0, 6.1)
    x = np.multiply.outer(np.linspace(0.6, 1.6, 60), [[0, 0, 0], [0, 0, 1]])
    fitted = dp.PIP(10).fit(dp.Dataset("HF", x, *truth.energy_and_forces(x)))
    ours, exact = (analysis.vibrational_levels(each).energies for each in (fitted, truth))
    assert 3 < len(ours) < len(exact) / 2
    assert ours == pytest.approx(exact[: len(ours)], abs=WAVENUMBER)
    with pytest.raises(analysis.ConvergenceError, match="no level"):
        analysis.vibrational_levels(truth, longest=1.0)
