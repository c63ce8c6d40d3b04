"""Rate constants against closed forms, ASE's thermochemistry and detailed balance."""

import numpy as np
import pytest
from ase import Atoms, units
from ase.build import molecule
from ase.thermochemistry import IdealGasThermo
from surfaces import Leps

import deltapes as dp
from deltapes.analysis.harmonic import Harmonic
from deltapes.analysis.reaction.channels import reaction_of
from deltapes.analysis.reaction.route import Route
from deltapes.analysis.reaction.statistics import electronic_factor, statistical_factor
from deltapes.analysis.reaction.theory import Channel
from deltapes.analysis.reaction.variational import transmission
from deltapes.analysis.tunnel.ring import Ring
from deltapes.data.equations import sides_of
from deltapes.molecule.state import State
from deltapes.units import HBAR, WAVENUMBER

#: A symmetric Eckart barrier with 2πV₀/ħω = 12, for a mass of 1.
HEIGHT = 0.4
QUANTUM = 2 * np.pi * HEIGHT / 12
WIDTH = np.sqrt(2 * HEIGHT) * HBAR / QUANTUM
TEMPERATURES = np.array([200.0, 300.0, 1000.0])


@pytest.fixture(scope="module")
def exchange():
    return dp.analysis.rates(Leps(), "H + H2", TEMPERATURES)


def test_tunnelling_through_an_eckart_barrier_is_near_the_exact_one():
    kT = QUANTUM / np.array([2, 4, 6, 8, 10, 12])
    s = np.linspace(-8, 8, 400) * WIDTH
    logs, weights = transmission(s, HEIGHT / np.cosh(s / WIDTH) ** 2, np.ones(len(s)), 0.0, kT)
    energies = np.linspace(1e-6, 6, 100_000) * HEIGHT
    rise = np.cosh(24 * np.sqrt(energies / HEIGHT))
    exact = (rise - 1) / (rise + np.cosh(np.sqrt(24**2 - np.pi**2)))
    averages = np.trapezoid(exact * np.exp(-energies / kT[:, None]), energies) / kT
    np.testing.assert_allclose(np.exp(logs), averages, rtol=0.2)
    spreads = weights @ s**2
    assert (np.diff(spreads) > 0).all()


def test_a_vanishing_effective_mass_leaves_the_transmission_finite():
    s = np.linspace(-3, 3, 40) * WIDTH
    for seed in range(10):
        masses = np.random.default_rng(seed).choice([0, 1e-300, 0.3, 1], len(s))
        found = transmission(s, HEIGHT / np.cosh(s / WIDTH) ** 2, masses, 0.0, np.array([0.02]))
        assert all(np.isfinite(each).all() for each in found)


class Eckart(dp.Potential):
    """The barrier in the bond of a diatomic that is too long for its rotation to matter."""

    def compute(self, numbers, positions):
        arm = positions[:, 1] - positions[:, 0]
        r = np.linalg.norm(arm, axis=1)
        u = (r - 300) / WIDTH
        energies = HEIGHT / np.cosh(u) ** 2
        push = (2 * energies * np.tanh(u) / WIDTH / r)[:, None] * arm
        return energies, np.stack([-push, push], axis=1)


@pytest.mark.parametrize("coldness", [7.0, 9.0, 12.0])
def test_the_instanton_of_an_eckart_barrier_is_its_closed_form(coldness):
    kT = QUANTUM / coldness
    x = np.array([[0, 0, -150.0], [0, 0, 150]])
    saddle = Harmonic(Eckart()._surface.term, np.array([1, 1]), np.full(2, 2.0), x)
    swing = WIDTH * np.arccosh(coldness / 2 / np.pi) * np.cos(np.pi * (np.arange(16) + 0.5) / 16)
    beads = x * (1 + swing / 300)[:, None, None]
    _, factor = Ring(saddle, beads, 1.0).at(kT).limit_of_factor()
    # The action is W = 24 (1 − √(E / V₀)), and the orbit's energy has −dW/dE = 1 / kT.
    energy = HEIGHT * (2 * np.pi / coldness) ** 2
    action = 24 * (1 - np.sqrt(energy / HEIGHT))
    curvature = 6 / np.sqrt(HEIGHT * energy**3)
    exact = np.sqrt(2 * np.pi / curvature) / kT * np.exp((HEIGHT - energy) / kT - action)
    assert np.exp(factor) == pytest.approx(exact, rel=0.01)


def test_the_barrier_is_that_of_the_collinear_closed_form(exchange):
    r = np.linspace(0.85, 1.0, 2001)
    heights = Leps().energies(np.column_stack([r, r, 2 * r])) + Leps.DEPTH
    assert exchange.barrier == pytest.approx(heights.min(), abs=1e-6)
    assert exchange.reaction_energy == pytest.approx(0, abs=1e-8)
    assert exchange.heights.max() == pytest.approx(exchange.barrier)
    assert exchange.errors is None
    assert exchange.unit == "cm³/s"


def test_conventional_theory_is_eyrings_with_ases_free_energies(exchange):
    def gibbs(atoms, quanta, geometry, symmetry, spin):
        atoms.set_masses([1.007825] * len(atoms))
        gas = IdealGasThermo(quanta, geometry, atoms=atoms, symmetrynumber=symmetry, spin=spin)
        return gas.get_gibbs_energy(1000.0, 1e5, verbose=False)

    stretch = HBAR * Leps.RATE * np.sqrt(4 * Leps.DEPTH / 1.007825)
    quanta = exchange.frequencies[1:] * WAVENUMBER
    # ASE wants all of a linear molecule's modes. A frozen one adds only its zero-point energy.
    top = gibbs(exchange.saddle.copy(), [*quanta, 20.0], "linear", 1, 0.5) - 10.0
    hydrogen = gibbs(Atoms("H2", [[0, 0, 0], [0, 0, Leps.LENGTH]]), [stretch], "linear", 2, 0)
    rise = exchange.barrier + top - hydrogen - gibbs(Atoms("H"), [], "monatomic", 1, 0.5)
    kT = units.kB * 1000
    volume = 1e6 * units._k * 1000 / 1e5
    eyring = units._k * 1000 / units._hplanck * volume * np.exp(-rise / kT)
    # ASE's rotors are classical, which raises the rate by B / 3kT.
    assert exchange.theories["TST"][-1] == pytest.approx(eyring / 1.025, rel=0.01)


def test_the_theories_rank_as_they_must(exchange):
    tst, cvt, sct, instanton = exchange.theories.values()
    assert (cvt <= tst).all()
    assert (sct > cvt).all()
    assert np.isnan(instanton[-1])
    assert exchange.constants[0] == pytest.approx(instanton[0], rel=1e-9, abs=0)
    assert exchange.constants[-1] == pytest.approx(sct[-1], rel=1e-9, abs=0)


def test_forward_and_back_rates_keep_detailed_balance():
    forth = dp.analysis.rates(Leps(), "D + H2 -> HD + H", TEMPERATURES)
    back = dp.analysis.rates(Leps(), "H + HD -> H2 + D", TEMPERATURES)
    kT = units.kB * TEMPERATURES
    h, d = 1.007825, 2.014102

    def partition(first, second, atom, symmetry):
        mass = first * second / (first + second)
        quantum = HBAR * Leps.RATE * np.sqrt(2 * Leps.DEPTH / mass)
        j = np.arange(60)[:, None]
        rotor = (
            (2 * j + 1) * np.exp(-j * (j + 1) * HBAR**2 / (2 * mass * Leps.LENGTH**2 * kT))
        ).sum(0)
        return ((first + second) * atom) ** 1.5 * rotor / symmetry / np.sinh(quantum / (2 * kT))

    equilibrium = partition(h, d, h, 1) / partition(h, h, d, 2)
    np.testing.assert_allclose(forth.constants / back.constants, equilibrium, rtol=0.02)
    assert (forth.statistical_factor, back.statistical_factor) == (2, 1)


def test_reactants_alone_sum_their_isotopic_channels():
    whole, *channels = (
        dp.analysis.rates(Leps(), f"H + HD{products}", 500).constants
        for products in ("", " -> H2 + D", " -> HD + H")
    )
    np.testing.assert_allclose(whole, np.sum(channels, axis=0), rtol=1e-4)


def test_statistical_factors_count_the_equivalent_atoms_and_mirror_images():
    methane = molecule("CH4").positions
    attacked = np.vstack([2.1 * methane[1], methane * [[1], [1.3], [1], [1], [1]]])
    reactants, _ = sides_of("H + CH4")
    assert statistical_factor(reactants, attacked) == 4
    attacked[0] += [0.3, 0.1, -0.05]
    assert statistical_factor(reactants, attacked) == 24
    planar = np.array([[0, 0, 0], [1.0, 0, 0], [2.3, 0.2, 0], [2.6, 1.1, 0]])[[0, 1, 2, 3]]
    assert statistical_factor(sides_of("OH + OH")[0], planar) == 1


def test_fine_structure_counts_from_its_mean():
    kT = np.array([0.025, 100.0])
    gap = 404.1 * WAVENUMBER
    fluorine = 2 / (4 + 2 * np.exp(-gap / kT)) * np.exp(-gap / 3 / kT)
    np.testing.assert_allclose(electronic_factor(sides_of("F + H2")[0], State(0, 2), kT), fluorine)
    np.testing.assert_allclose(electronic_factor(sides_of("H + H2")[0], State(0, 2), kT), 1)


def test_a_given_degeneracy_scales_the_rates(exchange):
    halved = dp.analysis.rates(Leps(), "H + H2", TEMPERATURES, degeneracy=0.5)
    np.testing.assert_allclose(halved.constants, exchange.constants / 2, rtol=1e-6)


def test_a_reaction_without_a_barrier_has_no_transition_state_rate():
    with pytest.raises(dp.analysis.NoBarrierError, match=r"no barrier.*collisions"):
        dp.analysis.rates(Leps(sato=0.4), "H + H2")


def test_a_reaction_has_no_tunnelling_splitting():
    start = Atoms("H3", [[0, 0, 0], [0, 0, 0.74], [0, 0, 3.6]])
    with pytest.raises(dp.DataError, match="is a reaction"):
        dp.analysis.tunnelling(Leps(dispersion=6.0), start)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "name the reaction"),
        (("H + HCl",), r"'H \+ HCl -> H2 \+ Cl'"),
        (("HCN",), "name the products"),
        (("H + H2", []), "1 to 1,000 temperatures"),
        (("H + H2", [300, -5]), "a temperature must be"),
        (("H + H2", "300"), "a temperature must be"),
        (("H + H2", 50), "lowest rotational levels"),
    ],
)
def test_bad_input_gets_a_message(arguments, message):
    with pytest.raises(dp.DataError, match=message):
        dp.analysis.rates(Leps(), *arguments)


def test_the_report_its_table_and_its_plot(exchange, tmp_path):
    assert "H + H2 -> H2 + H" in str(exchange)
    assert list(exchange.to_pandas()["k (cm³/s)"]) == list(exchange.constants)
    arrhenius = exchange.plot(tmp_path / "rates.png").axes[0]
    np.testing.assert_allclose(arrhenius.lines[0].get_xdata(), 1000 / TEMPERATURES)


def test_samples_about_a_saddle_keep_near_their_energy(exchange):
    modes = dp.analysis.normal_modes(Leps(), exchange.saddle)
    heights = Leps().energy(dp.workflows.sample_modes(modes, 200, 1.0)) - Leps().energy(
        exchange.saddle
    )
    assert 0.7 < heights.max() < 2.5


def test_an_error_bars_functional_is_the_rates_first_order_change():
    kT = units.kB * TEMPERATURES
    reaction, _ = reaction_of(Leps(), "D + H2")
    changed = Leps(0.1405)
    changed.RATE = 1.945
    before, after = (
        Channel(Route(p, reaction), reaction.reactants.masses, kT) for p in (Leps(), changed)
    )

    def change(x):
        return np.subtract(*(p.compute(reaction.numbers, x)[0] for p in (changed, Leps())))[:, None]

    predicted = [-before.shift(place)(change).item() / kT[place] for place in range(3)]
    np.testing.assert_allclose(predicted, after.best - before.best, rtol=0.15)
