"""What reports call molecules, modes and bands, and how they mark a model that missed a target."""

import copy
import warnings
from itertools import product

import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from surfaces import Springs, labelled

import deltapes as dp
from deltapes import analysis, simulation
from deltapes.cli import main
from deltapes.core.validation import Validation
from deltapes.molecule.masses import isotopic_formula, isotopic_masses
from deltapes.units import WAVENUMBER

pytestmark = [
    pytest.mark.filterwarnings("ignore:.* (is|are) doubtful:UserWarning"),
    pytest.mark.filterwarnings("ignore::deltapes.ExtrapolationWarning"),
]


def valence_field(name):
    """Return a harmonic force field about one of ASE's geometries of the shape AXₙ."""
    atoms = molecule(name)
    centre, end = atoms.get_chemical_symbols()[:2]
    values = {
        f"{centre}-{end}": {"length": atoms.get_distance(0, 1), "k": 40.0},
        f"{end}-{centre}-{end}": {"angle": atoms.get_angle(1, 0, 2), "k": 4.0},
    }
    return dp.ForceField("harmonic", values, "k/2").for_molecule(atoms)


@pytest.mark.parametrize(
    ("symbols", "masses", "charge", "name"),
    [
        ("OCH2", None, 0, "CH2O"),
        ("OCH2", {"H": "D"}, 0, "CD2O"),
        ("OCH2", {2: "T", "C": "13C"}, 0, "¹³CHTO"),
        ("OH3", {1: 2.014, "O": 18}, 1, "H2D¹⁸O⁺"),
        ("ClH", {"Cl": "37Cl"}, 0, "³⁷ClH"),
        ("SO4", None, -2, "O4S²⁻"),
        ("H2", {0: 0.113}, 0, "(H of 0.113 u)H"),
    ],
)
def test_a_formula_names_isotopes_and_the_charge(symbols, masses, charge, name):
    atoms = Atoms(symbols, info={"charge": charge})
    atoms.set_masses(isotopic_masses(atoms, masses))
    assert isotopic_formula(atoms) == name


def test_every_heading_names_the_isotopologue(tmp_path, capsys):
    ir = analysis.spectrum(Springs(molecule("H2CF2")), masses={"H": "D"}, method="vpt2")
    assert str(ir).startswith("CD2F2 by VPT2")
    valence_field("NH3").save(path := str(tmp_path / "ammonia.h5"))
    for line in "frequencies", "spectrum --method vpt2", "tunnel --method instanton":
        assert main([*line.split(), path, "--mass", "H=D"]) == 0
        assert capsys.readouterr().out.startswith("D3N ")
    with pytest.raises(dp.DataError, match="D2O has no second well"):
        analysis.tunnelling(valence_field("H2O"), masses={"H": "D"})


def test_an_ions_heading_has_its_models_charge():
    model = dp.PIP(3).fit(labelled("OH").replace(charge=-1))
    assert str(analysis.spectrum(model, molecule("OH")[::-1].copy(), method="vpt2"))[:3] == "HO⁻"


@pytest.mark.parametrize(
    ("name", "method"), [("NH2", "vci"), ("H2O", "vci"), ("NH3", "vpt2"), ("CO2", "vci")]
)
def test_no_two_bands_have_one_name(name, method):
    model = valence_field(name) if name == "CO2" else Springs(molecule(name))
    ir = analysis.spectrum(model, method=method, up_to=9000 if name != "CO2" else None, quanta=8)
    labels = [band.label for band in ir.bands]
    assert len(set(labels)) == len(labels)
    if name == "CO2":  # Two quanta of the bend have the angular momenta 0 and ±2.
        assert {band.degeneracy for band in ir.bands if band.label in ("2ν2", "2ν2′")} == {1, 2}
    elif name != "NH3":
        assert not any("′" in label for label in labels)


@pytest.mark.parametrize("name", ["H2O", "NH3", "CH4", "H2CF2", "C2H4"])
def test_frequencies_and_spectrum_agree_in_masses_and_numbers(name):
    model = Springs(molecule(name))
    turned = molecule(name)[::-1]
    turned.rotate(40, (1, 2, 3))
    for atoms, masses in product([None, analysis.minimize(model, turned)], [None, {1: 20.0}]):
        modes = analysis.normal_modes(model, atoms, masses)
        ir = analysis.spectrum(model, atoms, masses, "vpt2", resonances=False)
        order = np.argsort(ir.harmonic)
        assert modes.atoms.get_masses() == pytest.approx(ir.atoms.get_masses(), abs=1e-12)
        assert modes.frequencies == pytest.approx(ir.harmonic[order], abs=0.1)
        assert modes.labels == [ir.labels[mode] for mode in order]


def test_modes_have_their_textbook_numbers():
    water = analysis.normal_modes(dp.pretrained("h2o-ccsdt"))
    assert [row.split()[0] for row in str(water).splitlines()[1:4]] == ["ν2", "ν1", "ν3"]
    assert analysis.normal_modes(valence_field("CO2")).labels == ["ν2", "ν2", "ν1", "ν3"]


def test_levels_and_monte_carlo_take_the_same_masses():
    model, isotopes = Springs(molecule("HCl")), [34.968853, 1.007825]
    levels = analysis.vibrational_levels(model).energies
    assert levels == pytest.approx(analysis.vibrational_levels(model, masses=isotopes).energies)
    state = simulation.diffusion_monte_carlo(model, walkers=20, steps=20)
    assert state.minimum.get_masses() == pytest.approx(isotopes)


def test_a_checkpoint_with_the_standard_weights_goes_on(tmp_path):
    def run(steps, **options):
        model = Springs(molecule("HCl"))
        return simulation.diffusion_monte_carlo(model, walkers=20, steps=steps, **options).energies

    weights = molecule("HCl").get_masses()
    run(20, masses=weights, checkpoint=tmp_path / "walk.h5")
    np.testing.assert_array_equal(run(30, checkpoint=tmp_path / "walk.h5"), run(30, masses=weights))


MISSED = "missed its target of 5.00 cm⁻¹, with an RMSE of 211"
WALK = {"walkers": 30, "steps": 20}
REPORTS = {
    "NH3": [
        analysis.normal_modes,
        lambda model: analysis.spectrum(model, method="vpt2"),
        lambda model: analysis.tunnelling(model, method="instanton"),
        lambda model: simulation.diffusion_monte_carlo(model, **WALK),
        lambda model: simulation.dynamics(model, steps=2),
    ],
    "HCl": [analysis.vibrational_levels],
    "CH3CH2OH": [lambda model: analysis.torsion_scan(model, bond="C-C", angles=[0, 30, 60])],
}


def validated(model, rmse):
    model = copy.copy(model)
    model.validation_ = Validation(20, 30, rmse * WAVENUMBER, 5 * WAVENUMBER)
    return model


@pytest.mark.parametrize("name", REPORTS)
def test_every_report_of_a_model_that_missed_its_target_says_so(name, ethanol, tmp_path):
    model = ethanol
    if name != "CH3CH2OH":
        model = dp.DeltaModel(
            valence_field(name) if name == "NH3" else dp.PIP(6).fit(labelled(name, spread=0.1)),
            dp.PIP(1),
        )
        data = labelled(name)
        model.fit(dp.Dataset(data.numbers, data.positions, model.baseline.energy(data) + 1))
    validated(model, 211).save(tmp_path / "missed.h5")
    missed = dp.load(tmp_path / "missed.h5")
    for analyse in REPORTS[name]:
        with pytest.warns(UserWarning, match=MISSED) as heard:
            report = analyse(missed)
        assert sum(MISSED in str(each.message) for each in heard) == 1
        assert MISSED in str(report).splitlines()[-1]
        if hasattr(report, "plot"):
            assert "missed its target" in report.plot().get_suptitle()


def test_plain_numbers_warn_and_the_mark_follows_the_surface(water):
    missed = validated(water, 211)
    for model in missed, missed.bare, missed.calculator(), validated(water, 1) + missed:
        with pytest.warns(UserWarning, match=MISSED):
            analysis.frequencies(model)
    cluster = validated(dp.pretrained("water"), 211)
    with pytest.warns(UserWarning, match=MISSED):
        analysis.binding_energy(cluster)
    with warnings.catch_warnings(action="error"):
        for model in water, validated(water, 4.9), water + validated(water, 1):
            assert "Doubtful" not in str(analysis.normal_modes(model=model))


@pytest.fixture(scope="module")
def water():
    return dp.PIP(3).fit(labelled(spread=0.1))


@pytest.mark.parametrize(
    "line",
    [
        "frequencies m.h5",
        "spectrum m.h5 --method vpt2",
        "md m.h5 --steps 2",
        "dmc m.h5 --walkers 30 --steps 20",
        "predict m.h5 frames.xyz",
        "export m.h5 m.c",
    ],
)
def test_each_command_says_it_once(line, water, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    labelled().write("frames.xyz")
    validated(water, 211).save("m.h5")
    assert main(line.split()) == 0
    assert "".join(capsys.readouterr()).count(MISSED) == 1
