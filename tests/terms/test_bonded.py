import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from hypothesis import given
from hypothesis import strategies as st
from surfaces import labelled, numerical_forces

import deltapes as dp
from deltapes.core.potential import Surface
from deltapes.terms.bonded import BondedTerms
from deltapes.terms.bonded_types import bonded_paths, symmetry_types


def random_terms(atoms, seed=0):
    rng = np.random.default_rng(seed)
    paths = bonded_paths(dp.Molecule.from_atoms(atoms).bonds)
    bonds, angles, dihedrals = (
        np.array([p for p in paths if len(p) == size], int).reshape(-1, size) for size in (2, 3, 4)
    )
    lengths, constants, rates = rng.uniform([1, 20, 1], [1.5, 40, 2], (len(bonds), 3)).T.copy()
    rates[::2] = 0
    rests, stiffness = rng.uniform([1.7, 2], [2.1, 5], (len(angles), 2)).T.copy()
    series = rng.normal(0, 0.1, (2, len(dihedrals), 3))
    tables = bonds, lengths, constants, rates, angles, rests, stiffness, dihedrals, *series
    return BondedTerms(*tables, offset=-4200.0)


def slow_energy(terms, atoms):
    """The docstring's formulas, on ASE's distances, angles and dihedrals."""
    energy = terms.offset
    for row, bond in enumerate(terms.bonds):
        k, rate = terms.bond_constants[row], terms.rates[row]
        x = atoms.get_distance(*bond) - terms.lengths[row]
        energy += k / (2 * rate**2) * (1 - np.exp(-rate * x)) ** 2 if rate else k * x**2 / 2
    for angle, rest, k in zip(terms.angles, terms.rest_angles, terms.angle_constants, strict=True):
        energy += k / 2 * (np.radians(atoms.get_angle(*angle)) - rest) ** 2
    for path, a, b in zip(terms.dihedrals, terms.cosines, terms.sines, strict=True):
        multiples = np.radians(atoms.get_dihedral(*path)) * np.arange(1, len(a) + 1)
        sines = np.sin(np.radians(atoms.get_angles([path[:3], path[1:]])))
        fading = np.prod(1 - np.maximum(0, 1 - 10 * sines**2) ** 3)
        energy += fading * (a @ np.cos(multiples) + b @ np.sin(multiples))
    return energy


@given(st.sampled_from(["CH3CH2OH", "C2H2", "CH3CN", "C3H6_D3h", "H2"]), st.integers(0, 99))
def test_the_kernel_is_the_formula_and_its_gradient(name, seed):
    atoms = molecule(name)
    terms = random_terms(atoms, seed)
    atoms.rattle(0.1, seed)
    energy, forces = Surface(terms).energy_and_forces(atoms)
    assert energy == pytest.approx(slow_energy(terms, atoms), abs=1e-10)
    assert forces == pytest.approx(numerical_forces(Surface(terms), atoms, 1e-5), abs=1e-5)


def test_a_batch_equals_its_frames_with_and_without_forces():
    atoms = molecule("CH3CH2OH")
    terms = random_terms(atoms)
    frames = atoms.positions + np.random.default_rng(0).normal(0, 0.5, (19, 9, 3))
    energies, forces = Surface(terms).compute(atoms.numbers, frames)
    assert terms.energies(atoms.numbers, frames) == pytest.approx(energies, abs=1e-10)
    for frame, energy, force in zip(frames, energies, forces, strict=True):
        alone = Atoms(atoms.numbers, frame)
        assert energy == pytest.approx(slow_energy(terms, alone), abs=1e-9)
        assert force == pytest.approx(Surface(terms).energy_and_forces(alone)[1])


@pytest.mark.parametrize("name", ["C2H2", "CH3CN"])
@pytest.mark.parametrize("bend", [0, 1e-15, 1e-12, 1e-8, 1e-4])
def test_forces_stay_bounded_at_straight_angles(name, bend):
    atoms = molecule(name)
    terms = random_terms(atoms)
    atoms.rotate(37, (1, 2, 3))
    atoms.rattle(bend)
    assert np.abs(Surface(terms).energy_and_forces(atoms)[1]).max() < 50


@pytest.mark.parametrize("order", [[0, 1, 2], [1, 0, 2]])
def test_a_force_field_lends_a_correction_no_range_in_any_atom_order(order):
    field = dp.ForceField().fit(labelled(spread=0.12))
    cold = labelled(frames=40, spread=0.01)
    model = dp.DeltaModel(field.on(cold.atoms(0)[order]), dp.PIP(2)).fit(cold)
    np.testing.assert_array_equal(
        model.domain.limits.longest, model.correction_.domain.limits.longest
    )


def test_too_few_atoms_are_refused():
    with pytest.raises(dp.DataError, match="needs 9 atoms"):
        Surface(random_terms(molecule("CH3CH2OH"))).energy(molecule("H2O"))


@pytest.mark.parametrize(
    ("name", "terms", "types"),
    [
        ("CH3CH2OH", [8, 13, 12], [5, 7, 4]),
        ("C6H6", [12, 18, 24], [2, 2, 3]),
        ("C3H6_D3h", [9, 18, 24], [2, 3, 2]),
    ],
)
def test_terms_and_types_are_counted_as_by_hand(name, terms, types):
    found = symmetry_types(dp.Molecule.from_atoms(molecule(name))).values()
    sizes = [[len(paths) for paths in found if len(paths[0]) == size] for size in (2, 3, 4)]
    assert list(map(sum, sizes)) == terms
    assert list(map(len, sizes)) == types
