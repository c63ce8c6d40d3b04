"""The floor of a whole Δ-model, and surfaces whose fragments part."""

import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from surfaces import Springs, labelled

import deltapes as dp
from deltapes.units import WAVENUMBER

pytestmark = pytest.mark.filterwarnings("ignore::deltapes.ExtrapolationWarning")


class Pit(dp.Potential):
    """A bounded surface of H2 with a narrow, deep pit beside its well."""

    molecule = dp.Molecule.from_atoms(molecule("H2"))

    def compute(self, numbers, positions):
        arms = positions[:, 0] - positions[:, 1]
        r = np.linalg.norm(arms, axis=1)
        pit = -8 * np.exp(-(((r - 1.15) / 0.1) ** 2))
        pull = ((30 * (r - 0.74) - 200 * (r - 1.15) * pit) / r)[:, None] * arms
        return 15 * (r - 0.74) ** 2 + pit, np.stack([-pull, pull], axis=1)


@pytest.fixture(scope="module")
def over_a_pit():
    x = np.multiply.outer(np.linspace(0.62, 0.82, 30), [[0, 0, 0], [0, 0, 1.0]])
    energies, forces = Pit().compute(None, x)
    return dp.DeltaModel(Pit(), dp.PIP(4)).fit(dp.Dataset("H2", x, 1.05 * energies, 1.05 * forces))


def test_no_part_takes_the_sum_far_below_its_minimum(over_a_pit):
    holes = dp.analysis.find_holes(over_a_pit, samples=2000, minimisations=10)
    assert min(bare.min() for bare, _ in holes.searches.values()) < -20_000 * WAVENUMBER
    assert holes.lowest > -50 * WAVENUMBER


def test_walkers_that_gather_on_the_floor_stop_the_run(over_a_pit):
    with pytest.raises(dp.DataError, match="has a hole"):
        dp.simulation.diffusion_monte_carlo(over_a_pit, walkers=500, steps=2000)


def test_the_floor_spares_a_lower_conformer_that_the_correction_never_saw(ethanol):
    start = molecule("CH3CH2OH")
    start.set_dihedral(0, 1, 2, 3, 60)
    gauche = dp.analysis.minimize(baseline := ethanol.baseline, start)
    frames = [
        Atoms(gauche.numbers, x)
        for x in np.random.default_rng(0).normal(gauche.positions, 0.02, (20, 9, 3))
    ]
    data = dp.Dataset(
        gauche.numbers, [each.positions for each in frames], *ethanol.energy_and_forces(frames)
    )
    shifted = dp.DeltaModel(baseline, dp.PIP(1)).fit(data)
    for conformer in (gauche, molecule("CH3CH2OH")):
        minimum = dp.analysis.minimize(shifted.bare, conformer)
        assert shifted.energy(minimum) == shifted.bare.energy(minimum)


def test_the_floor_spares_a_lower_isomer_that_the_correction_never_saw(public_data):
    data = dp.datasets.load("h2co-hcoh")[::6]
    oxygen = np.flatnonzero(data.numbers == 8)[0]
    arms = data.positions[:, data.numbers == 1] - data.positions[:, [oxygen]]
    hydroxy = np.linalg.norm(arms, axis=-1).min(axis=1) < 1.1
    # The higher isomer is the commoner one, and so the molecule's own geometry.
    baseline = dp.PIP(6).fit(data[hydroxy | (np.arange(len(data)) % 4 == 0)])
    high = data[hydroxy].below(0.7)[:60]
    model = dp.DeltaModel(baseline, dp.PIP(1)).fit(high.replace(energies=high.energies - 3))
    formaldehyde = data.positions[data.energies.argmin()]
    assert model.energy(formaldehyde) < model.energy(high).min() - 1.5


def test_a_reactive_molecule_has_no_hole_and_keeps_its_fit(public_data):
    train, test = dp.datasets.load("h2co-hcoh")[::4].split()
    model = dp.PIP(6).fit(train)
    assert len(model.molecule.graphs) > 1
    assert np.mean(model.energy(test) == model.bare.energy(test)) > 0.995
    holes = dp.analysis.find_holes(model, train.below(0).atoms(0), samples=20_000, minimisations=20)
    assert min(bare.min() for bare, _ in holes.searches.values()) < -1e5 * WAVENUMBER
    assert holes.lowest > -50 * WAVENUMBER


def test_a_complex_levels_off_where_its_data_part():
    atoms = Atoms("HeH2", [(0, 0, -2.0), (0, 0, 0), (0, 0, 0.74)])
    data = labelled(atoms, 1500, spread=0.06)
    positions = data.positions.copy()
    positions[:, 0, 2] -= np.geomspace(1, 9, len(data)) - 1.2
    truth = Springs(atoms)
    model = dp.PIP(5).fit(dp.Dataset(atoms.numbers, positions, *truth.compute(None, positions)))
    far = atoms.positions - [(0, 0, 100), (0, 0, 0), (0, 0, 0)]
    assert model.energy(far) == model.bare.energy(far) == pytest.approx(truth.energy(far), abs=0.1)
