"""Tunnelling, against a closed form, other ways to the same saddle, and symmetry."""

import ase.io
import numpy as np
import pytest
from ase.build import molecule
from surfaces import Springs, labelled

import deltapes as dp
from deltapes.analysis import saddle, tunnelling
from deltapes.analysis.harmonic import Harmonic
from deltapes.analysis.tunnel.instanton import Chain
from deltapes.cli import main
from deltapes.units import HBAR, WAVENUMBER

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(scope="module")
def hydronium():
    return dp.PIP(6).fit(dp.datasets.load("h3o-b3lyp"))


class DoubleWell(dp.Potential):
    """``V₀ (x² / x₀² − 1)²`` in the length of a bond, which is so long that it does not turn."""

    def __init__(self, height):
        self.height, self.half = height, 5 * height**0.5

    def compute(self, numbers, positions):
        bonds = positions[:, 1] - positions[:, 0]
        x = ((r := np.linalg.norm(bonds, axis=1)) - 2000) / self.half
        pulls = (4 * self.height * x * (x**2 - 1) / self.half / r)[:, None] * bonds
        return self.height * (x**2 - 1) ** 2, np.stack([pulls, -pulls], axis=1)


@pytest.mark.parametrize(("height", "closed_form"), [(1, 3.86145e-4), (2, 4.39235e-8)])
def test_the_instanton_of_a_quartic_double_well(height, closed_form):
    surface = DoubleWell(height)
    start, end = (np.outer([-1, 1], [1000 + sign * surface.half / 2, 0, 0]) for sign in (-1, 1))
    well = Harmonic(surface._surface.term, np.array([1, 1]), np.full(2, 2 * HBAR**2), start)
    chain, coupling, doubt = Chain.towards(well, end).limit()
    assert chain.action == pytest.approx(2 * (8 / 25) ** 0.5 * surface.half**2 / 3, rel=1e-3)
    assert 2 * coupling == pytest.approx(closed_form, rel=3e-3) and doubt < 0.02


def test_the_two_methods_meet_as_the_action_grows(hydronium, monkeypatch):
    monkeypatch.setattr("deltapes.analysis.tunnel.splitting.BUDGETS", (15, 18))
    light = tunnelling(hydronium)
    heavy = tunnelling(hydronium, masses={"H": "T"}, method="variational")
    assert (
        light.method == "variational" and not light.marks and heavy.splitting < light.splitting / 2
    )
    for each in light, heavy:
        assert 0.5 < (each.instanton / each.splitting - 1) * each.action < 2
    assert 0 < light.error < 0.01 * light.splitting


def test_a_molecule_that_turns_freely_has_one_splitting_for_any_length_of_chain(
    hydronium, monkeypatch
):
    short = tunnelling(hydronium, method="instanton")
    monkeypatch.setattr("deltapes.analysis.tunnel.instanton.DURATION", 32.0)
    assert tunnelling(hydronium, method="instanton").splitting == pytest.approx(
        short.splitting, rel=3e-3
    )


def test_the_wells_and_the_path_keep_the_caller_s_atom_order(hydronium):
    own = tunnelling(hydronium, method="instanton")
    other = tunnelling(hydronium, own.wells[1][[2, 0, 3, 1]], method="instanton")
    assert other.splitting == pytest.approx(own.splitting, rel=2e-3)
    assert other.saddle.get_chemical_symbols() == own.wells[1][[2, 0, 3, 1]].get_chemical_symbols()
    lowest = hydronium.energy(other.wells[0])
    np.testing.assert_allclose(hydronium.energy(other.path) - lowest, other.heights, atol=1e-9)
    assert "runs high" in str(other) and "low barrier" in other.marks


def test_a_saddle_between_equivalent_wells_needs_no_guess(hydronium):
    wells = tunnelling(hydronium, method="instanton").wells
    for found in saddle(hydronium), saddle(hydronium, *wells):
        assert np.linalg.svd(found.positions - found.positions.mean(axis=0))[1][2] < 1e-4
        assert np.count_nonzero(dp.analysis.frequencies(hydronium, found) < 0) == 1


@pytest.mark.filterwarnings("ignore:the splitting is doubtful .beads")
def test_ethanol_tunnels_by_its_methyl_group_and_not_to_its_nearest_image(ethanol, monkeypatch):
    limits = []

    def remembered(chain, limit=Chain.limit):
        limits.append(limit(chain))
        return limits[0]

    monkeypatch.setattr(Chain, "limit", remembered)
    # Neither the barrier nor the pattern needs a converged coupling.
    monkeypatch.setattr("deltapes.analysis.tunnel.instanton.MOST_BEADS", 128)
    result = tunnelling(ethanol, trans := dp.analysis.minimize(ethanol, molecule("CH3CH2OH")))
    scan = dp.analysis.torsion_scan(ethanol, trans, "C-C", angles=range(0, 121, 60), relax=True)
    assert result.barrier == pytest.approx(scan.barrier, abs=5 * WAVENUMBER)
    # Three wells in a ring give one level, and a degenerate pair 3θ above it.
    coupling = limits[0][1]
    assert result.levels / coupling == pytest.approx([0, 3, 3], abs=1e-8)
    assert result.splitting == pytest.approx(3 * coupling, rel=1e-8, abs=0)


def test_a_molecule_without_a_second_well_gets_a_clear_answer():
    with pytest.raises(dp.DataError, match="H2O has no second well: each exchange"):
        tunnelling(Springs(molecule("H2O")))
    with pytest.raises(dp.DataError, match="no second well that this surface reaches"):
        tunnelling(dp.PIP(3).fit(labelled("CH4")))
    with pytest.raises(dp.DataError, match="method must be"):
        tunnelling(Springs(molecule("H2O")), method="wkb")


def test_the_command_writes_the_path(hydronium, tmp_path, capsys):
    hydronium.save(model := tmp_path / "h3o.h5")
    files = ["--path", str(tmp_path / "path.xyz"), "--plot", str(tmp_path / "path.png")]
    assert main(["tunnel", str(model), "--method", "instanton", "--mass", "H=D", *files]) == 0
    assert "2 equivalent wells" in capsys.readouterr().out
    path = ase.io.read(tmp_path / "path.xyz", ":")
    assert len(path) > 30 and path[0].get_masses().min() > 2 and (tmp_path / "path.png").exists()
