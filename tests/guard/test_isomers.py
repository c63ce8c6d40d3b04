"""The guard leaves the minima of other isomers alone, and hides holes as before."""

from dataclasses import replace

import numpy as np
import pytest
from ase import Atoms
from surfaces import labelled, numerical_forces

import deltapes as dp
from deltapes.core.domain import OneMolecule
from deltapes.core.potential import Surface
from deltapes.guard.guarded import FLOOR, FLOOR_TAIL, Guarded
from deltapes.guard.reference import Reference
from deltapes.units import WAVENUMBER

pytestmark = pytest.mark.filterwarnings("ignore::deltapes.ExtrapolationWarning")
#: The distances from H to Cl in the two wells of ``TwoWells``, Å.
UPPER, LOWER = 1.9, 2.35


def hocl(far, oh=0.97, ocl=1.7):
    """Return the positions of O, H and Cl, with H and Cl this far apart."""
    far, oh, ocl = np.broadcast_arrays(far, oh, ocl)
    along = (oh**2 + ocl**2 - far**2) / (2 * ocl)
    x = np.zeros((*far.shape, 3, 3))
    x[..., 1, 0] = along
    x[..., 1, 1] = np.sqrt(oh**2 - along**2)
    x[..., 2, 0] = ocl
    return x


class TwoWells(dp.Potential):
    """A made-up HOCl with two bond angles, one lower by about ``gap``, and a collapse of O–H."""

    def __init__(self, gap=0.3):
        self.gap = gap

    def compute(self, numbers, positions):
        def energy(x):
            oh, ocl, far = np.sqrt(((x[:, [0, 0, 1]] - x[:, [1, 2, 2]]) ** 2).sum(axis=2)).T
            t = (2 * far - UPPER - LOWER) / (LOWER - UPPER)
            bonds = 20 * (oh - 0.97) ** 2 + 12 * (ocl - 1.7) ** 2
            collapse = -30 * np.exp(-((oh / 0.45) ** 6))
            return bonds + 0.8 * (t**2 - 1) ** 2 - self.gap * (3 * t - t**3) / 4 + collapse

        steps = 1e-20j * np.eye(9).reshape(9, 3, 3)
        slopes = np.array([energy(positions + step).imag * 1e20 for step in steps])
        return energy(positions), -slopes.T.reshape(positions.shape)


def frames(surface, far, count=40, spread=0.025, above=0.0):
    """Return labelled frames about a well, at least some eV above its minimum."""
    x = hocl(*np.random.default_rng(0).normal([far, 0.97, 1.7], spread, (20 * count, 3)).T)
    energies, forces = surface.compute(None, x)
    kept = np.flatnonzero(energies > surface.compute(None, hocl([far]))[0] + above)[:count]
    return dp.Dataset("OHCl", x[kept], energies[kept], forces[kept])


def both(first, second):
    names = "positions", "energies", "forces"
    parts = ([getattr(first, name), getattr(second, name)] for name in names)
    return dp.Dataset("OHCl", *map(np.concatenate, parts))


def depth(model):
    return model.energy(Atoms("OHCl", hocl(UPPER))) - model.energy(Atoms("OHCl", hocl(LOWER)))


def test_diazene_keeps_the_lower_isomer_of_its_calculator(tmp_path):
    xtb = pytest.importorskip("tblite.ase").TBLite(method="GFN2-xTB", verbosity=0, accuracy=0.01)
    isomers = [
        dp.analysis.minimize(xtb, Atoms("N2H2", [(0, 0, 0), (1.25, 0, 0), (-0.3, 1, 0), end]))
        for end in [(1.55, 1, 0), (1.55, -1, 0)]
    ]
    lower, upper = sorted(isomers, key=Atoms.get_potential_energy)
    geometries = dp.workflows.sample_modes(xtb, 10, 0.5, atoms=upper, torsions=0)
    data = dp.label(geometries, xtb, tmp_path / "upper.labels", workers=1)
    model = dp.DeltaModel(xtb, dp.PIP(1)).fit(data.replace(energies=data.energies - 2))
    right = xtb.get_potential_energy(upper) - xtb.get_potential_energy(lower)
    assert right > 500 * WAVENUMBER
    assert model.energy(upper) - model.energy(lower) == pytest.approx(right, abs=WAVENUMBER)


@pytest.fixture(scope="module")
def followed():
    data = frames(TwoWells(), UPPER)
    return dp.DeltaModel(TwoWells(), dp.PIP(1)).fit(data.replace(energies=data.energies + 1))


def test_the_floor_follows_a_calculator_into_an_isomer_but_not_into_a_collapse(followed, tmp_path):
    with pytest.warns(UserWarning, match="does not hold the baseline"):
        followed.save(tmp_path / "model.h5")
    for model in followed, dp.load(tmp_path / "model.h5", baseline=TwoWells()):
        assert depth(model) == pytest.approx(0.3, abs=1e-5)
        collapsed = hocl(1.8, oh=0.3)
        assert model.bare.energy(collapsed) < model.energy(hocl(UPPER)) - 10
        assert model.energy(collapsed) > model.energy(hocl(UPPER)) - 50 * WAVENUMBER


@pytest.fixture(scope="module")
def digging(followed):
    """A floor over a correction that falls steeply towards the other isomer."""
    data = frames(TwoWells(), UPPER, spread=0.1)
    far = np.linalg.norm(data.positions[:, 1] - data.positions[:, 2], axis=1)
    falling = dp.PIP(4, guard=False, check_labels=False).fit(
        dp.Dataset("OHCl", data.positions, 1 - 4 * (far - UPPER))
    )
    floor = followed.surface_.term
    inner = replace(floor.inner, correction=falling.surface_.term)
    return replace(followed.surface_, term=replace(floor, inner=inner))


def test_a_correction_alone_digs_no_deeper_than_the_baseline(digging):
    assert depth(digging.bare) > 1.5
    assert depth(digging) == pytest.approx(0.3, abs=50 * WAVENUMBER)


def test_the_forces_on_the_floor_are_its_gradient(followed, digging):
    deeper = replace(digging.term.inner, baseline=TwoWells(12)._surface.term)
    deep = replace(digging.term, inner=deeper)
    cases = [(followed, hocl(1.9, oh=oh)) for oh in (0.3, 0.45)]
    cases += [(digging, hocl(far)) for far in (1.93, 2.2, 2.29, 2.35)]
    # In a very deep isomer, the floor comes back as a bond breaks or two atoms collide.
    cases += [(replace(digging, term=deep), hocl(LOWER, oh, 1.9)) for oh in (0.62, 1.33, 1.38)]
    for model, x in cases:
        atoms = Atoms("OHCl", x)
        energy, forces = model.energy_and_forces(atoms)
        assert energy > model.bare.energy(atoms) + 1e-3
        np.testing.assert_allclose(forces, numerical_forces(model, atoms, 1e-6), atol=1e-5)


@pytest.fixture(scope="module")
def fitted_baseline():
    wells = (frames(TwoWells(0.04), far, 100, spread=0.04) for far in (UPPER, LOWER))
    return dp.PIP(6, check_labels=False).fit(both(*wells))


@pytest.mark.parametrize("order", [[0, 1, 2], [1, 2, 0]])
def test_a_fitted_baseline_hands_on_its_minima(fitted_baseline, order, tmp_path):
    # No search starts in the lower well: the molecule's own geometry is the upper one.
    molecule = replace(fitted_baseline.molecule, positions=hocl(UPPER))
    replace(fitted_baseline.surface_, domain=OneMolecule(molecule)).save(tmp_path / "low.h5")
    data = frames(TwoWells(0.04), UPPER)
    data = dp.Dataset(data.numbers[order], data.positions[:, order], data.energies + 1)
    model = dp.DeltaModel(dp.load(tmp_path / "low.h5"), dp.PIP(1)).fit(data)
    assert depth(model) == depth(model.bare) == pytest.approx(0.04, abs=0.002)


@pytest.mark.parametrize("order", [[0, 1, 2], [1, 2, 0]])
def test_a_baseline_that_keeps_only_its_lowest_energy_is_given_room_for_it(order):
    wells = (frames(TwoWells(), far, 100, spread=0.04) for far in (UPPER, LOWER))
    fit = dp.PIP(6, guard=False, check_labels=False).fit(both(*wells))
    bare, deepest = fit.surface_.term, fit.energy(Atoms("OHCl", hocl(LOWER)))
    floored = Guarded(bare, Reference(), deepest, FLOOR, 1e300, FLOOR_TAIL)
    molecule = replace(fit.molecule, positions=hocl(UPPER))
    data = frames(TwoWells(), UPPER)
    baseline = Surface(floored, OneMolecule(molecule)).on(data.atoms(0)[order])
    model = dp.DeltaModel(baseline, dp.PIP(1)).fit(data.replace(energies=data.energies + 1))
    assert depth(model) == pytest.approx(0.3, abs=0.005)


@pytest.mark.parametrize("baseline", ["calculator", "fitted"])
def test_an_isomer_whose_frames_are_all_hot_keeps_its_minimum(baseline, fitted_baseline):
    truth = TwoWells(0.1)
    data = both(frames(truth, UPPER, 200, 0.01), frames(truth, LOWER, 20, 0.05, above=0.2))
    assert data.energies[200:].min() > np.quantile(data.energies[:200], 0.9)
    molecule = replace(fitted_baseline.molecule, positions=hocl(UPPER))
    low = TwoWells(-0.04)
    if baseline == "fitted":
        wells = (frames(low, far, 100, spread=0.05) for far in (UPPER, LOWER))
        low = replace(
            dp.PIP(6, check_labels=False).fit(both(*wells)).surface_, domain=OneMolecule(molecule)
        )
    model = dp.DeltaModel(low, dp.PIP(5), check_labels=False).fit(data)
    assert depth(model) == depth(model.bare) == pytest.approx(0.1, abs=0.005)


def test_a_direct_fit_of_changing_bonds_keeps_a_hot_isomers_minimum(monkeypatch):
    monkeypatch.setattr(dp.Molecule, "keeps_its_bonds", False)
    truth = TwoWells(0.1)
    data = both(frames(truth, UPPER, 100, 0.01), frames(truth, LOWER, 60, 0.05, above=0.2))
    model = dp.PIP(6, check_labels=False).fit(data)
    assert depth(model) == depth(model.bare) == pytest.approx(0.1, abs=0.005)


@pytest.mark.parametrize("is_correction", [False, True])
def test_a_fit_that_is_certain_nowhere_gets_its_guard(is_correction, monkeypatch):
    """No displacement is determined, and rounding makes σ at the minimum differ in a batch."""
    model = dp.PIP(3)
    if is_correction:
        model = dp.DeltaModel(dp.PIP(4).fit(labelled(stiffness=0.9)), model)
    monkeypatch.setattr(
        "deltapes.terms.polynomial.Polynomial.variances",
        lambda self, numbers, x: np.full(len(x), 1.0 if len(x) == 1 else 2.0),
    )
    minimum = dp.analysis.minimize(model.fit(labelled()).bare)
    assert model.energy(minimum) == model.bare.energy(minimum)
    assert dp.analysis.find_holes(model, samples=500, minimisations=2).lowest > -50 * WAVENUMBER


def test_a_guard_is_extended_by_no_frames():
    term = dp.PIP(3).fit(labelled()).surface_.term
    assert term.extended(np.array([8, 1, 1]), np.empty((0, 3, 3))) is term
