"""The accuracy that the manual states, on the standard splits, where a test can afford it."""

import numpy as np
import pytest
from ase import Atoms

import deltapes as dp
from deltapes import PIP, DeltaModel
from deltapes.units import BOHR, WAVENUMBER

pytestmark = [
    pytest.mark.usefixtures("public_data"),
    pytest.mark.filterwarnings("ignore::deltapes.ExtrapolationWarning"),
]


def test_the_shipped_ethanol_models(ethanol):
    dft = dp.pretrained("ethanol-b3lyp")
    assert dft.n_terms_ == 14752
    assert dft.evaluate(dp.datasets.split("ethanol-b3lyp")[1]).rmse <= 51
    report = ethanol.evaluate(dp.datasets.split("ethanol-ccsdt")[1])
    assert report.rmse <= 4
    assert report.force_mae <= 1.8
    assert ethanol.surface_.term.merged is not None
    assert ethanol.baseline.evaluate(dp.datasets.split("ethanol-b3lyp")[1]).rmse <= 22
    assert report.baseline.rmse == pytest.approx(245, rel=0.05)


def test_small_corrections_to_ethanol(ethanol):
    train, test = dp.datasets.split("ethanol-ccsdt")
    model = DeltaModel(ethanol.baseline, PIP())
    assert model.fit(train[:10]).evaluate(test).rmse <= 38
    assert model.fit(train[:50].without_forces()).evaluate(test).rmse <= 58
    assert model.fit(train[:200].without_forces()).evaluate(test).rmse <= 31


def test_formaldehyde_from_25_points():
    low, _ = dp.datasets.split("formaldehyde-b3lyp")
    train, test = dp.datasets.split("formaldehyde-ccsdt")
    model = DeltaModel(PIP(7).fit(low), PIP(3))
    assert model.fit(train).evaluate(test).rmse <= 3
    assert model.fit(train, low=low[:25]).evaluate(test).rmse <= 3


def test_the_two_wells_of_ochco_are_equal():
    data = dp.datasets.load("ochco-cation")
    model = PIP(4).fit(data)
    well = data.positions[data.energies.argmin()]
    assert abs(model.energy(well) - model.energy(well[[1, 0, 3, 2, 4]])) < 1e-6 * WAVENUMBER
    unsymmetric = PIP(3, symmetry=[]).fit(data)
    assert (
        abs(unsymmetric.energy(well) - unsymmetric.energy(well[[1, 0, 3, 2, 4]])) > 100 * WAVENUMBER
    )


def test_methane_with_near_collisions():
    train, test = dp.datasets.load("methane")[::4].split()
    positions, energies = train.positions.copy(), train.energies.copy()
    positions[::100, 0] = positions[::100, 1] + 0.06
    energies[::100] += 1e6 * WAVENUMBER
    spoiled = train.replace(positions=positions, energies=energies)
    assert PIP(5).fit(spoiled).evaluate(test).rmse <= 2 * PIP(5).fit(train).evaluate(test).rmse


def curve(first, last):
    data = dp.datasets.load("h2plus-exact")
    r = np.linalg.norm(data.positions[:, 0] - data.positions[:, 1], axis=1) / BOHR
    return data[(r > first - 1e-6) & (r < last + 1e-6)]


@pytest.mark.parametrize("with_forces", [True, False])
def test_coulomb_under_a_polynomial_keeps_the_asymptote_of_h2plus(with_forces):
    data = curve(0.5, 20) if with_forces else curve(0.5, 20).without_forces()
    model = DeltaModel(dp.Coulomb(), PIP(10)).fit(data)
    assert model.evaluate(data).rmse <= PIP(10).fit(data).evaluate(data).rmse
    # An unscreened tail would be 8,800 cm⁻¹ off at the end.
    assert model.evaluate(curve(20, 100)).largest <= 15


@pytest.mark.parametrize("correction", [PIP(10), dp.NeuralNet()], ids=["pip", "network"])
def test_h2plus_never_falls_below_its_minimum(correction):
    data = curve(0.5, 6)
    model = DeltaModel(dp.Coulomb(), correction).fit(data)
    far = [Atoms("H2", [(0, 0, 0), (r, 0, 0)]) for r in np.linspace(6, 100, 300) * BOHR]
    assert model.energy(far).min() > data.energies.min()


def test_xtb_learns_the_charge_of_ochco_from_the_data():
    tblite = pytest.importorskip("tblite.ase")
    data = dp.datasets.load("ochco-cation").below(5000 * WAVENUMBER)[::60]
    report = DeltaModel(tblite.TBLite(verbosity=0), PIP(2)).fit(data).evaluate(data)
    cation = [tblite.TBLite(verbosity=0, charge=1).get_potential_energy(atoms) for atoms in data]
    assert report.baseline.rmse == pytest.approx(
        np.std(cation - data.energies) / WAVENUMBER, rel=1e-3
    )
