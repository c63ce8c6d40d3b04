"""The guard's kernels against its formulas, written out slowly."""

from itertools import combinations

import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from scipy.special import logsumexp
from surfaces import labelled

import deltapes as dp
from deltapes.core.term import GUARDED
from deltapes.units import WAVENUMBER

CLUSTER = Atoms("He2Ne2", [(1, 0, 0), (-1, 0, 0), (0, 1, 1.4), (0, -1, 1.4)])


def slow_reference(u, atoms):
    r = np.array([atoms.get_distance(*pair) for pair in combinations(range(len(atoms)), 2)])
    energy = 0.0
    for bond, (depth, rate, length) in zip(u.bonds, u.morse, strict=True):
        energy += depth * (1 - np.exp(-rate * (atoms.get_distance(*bond) - length))) ** 2
    for angle, (k, rest) in zip(u.angles, u.bends, strict=True):
        energy += k * (np.cos(np.radians(atoms.get_angle(*angle))) - rest) ** 2
    if len(u.metric):
        z = (-3 * np.exp(-u.rate * r) if u.rate else np.log(r)) @ u.metric
        levels = [a * np.sum((z - centre) ** 2) + b for *centre, a, b in u.wells.T]
        q = max(-0.02 * logsumexp(-np.array(levels) / 0.02), 0)
        energy += u.height * q**3 / (1 + q**3)
    for distance, (strength, reach) in zip(r, u.cores, strict=False):
        energy += strength * max(1 - distance / reach, 0) ** 3 / distance
    return energy


def slow_guard(guard, atoms):
    u = slow_reference(guard.reference, atoms)
    rest = guard.inner.energies(atoms.numbers, atoms.positions[None])[0] - guard.zero - u
    if rest < guard.low:
        rest = guard.low + guard.low_tail * np.tanh((rest - guard.low) / guard.low_tail)
    elif rest > guard.high:
        rest = guard.high + 1000 * WAVENUMBER * np.tanh((rest - guard.high) / (1000 * WAVENUMBER))
    t = np.clip(u / guard.start - 1, 0, 1)
    return guard.zero + u + (1 - 10 * t**3 + 15 * t**4 - 6 * t**5) * rest


@pytest.mark.parametrize("kind", ["bonded", "reactive", "logarithms", "correction"])
def test_the_kernels_follow_the_formulas(kind):
    atoms = CLUSTER if kind in ("reactive", "logarithms") else molecule("NH3")
    data, model = labelled(atoms, 400, spread=0.07), dp.PIP(4)
    if kind == "logarithms":
        model = dp.NeuralNet(4, "distances", symmetry=[], steps=20)
    model.fit(data)
    if kind == "correction":
        model = dp.DeltaModel(model, dp.PIP(3)).fit(labelled(atoms, 40, stiffness=1.2)).correction_
    guard, spreads = model.surface_.term, np.geomspace(0.02, 0.6, 150)[:, None, None]
    x = np.random.default_rng(0).normal(atoms.positions, spreads)
    result, bare = guard.run(atoms.numbers, x), guard.inner.run(atoms.numbers, x).energies
    expected = [slow_guard(guard, Atoms(atoms.numbers, each)) for each in x]
    np.testing.assert_allclose(result.energies, expected, rtol=0, atol=1e-8)
    acts = result.activity == GUARDED
    assert 0.05 < acts.mean() < 0.95
    assert (result.energies == bare)[~acts].all()
    assert (result.energies != bare)[acts].all()
