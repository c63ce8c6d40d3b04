"""Domains, their limits, and the n-body energies of clusters."""

import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from surfaces import LennardJones, labelled

import deltapes as dp
from deltapes.core.domain import Clusters
from deltapes.core.limits import Limits
from deltapes.core.many_body import are_totals, by_monomer, decomposed
from deltapes.molecule.clusters import Monomer

ARGON = (Monomer.from_frames(np.array([18]), np.zeros((1, 1, 3)), 0),)


def argon(atoms):
    positions = np.random.default_rng(0).normal(4 * np.eye(3)[:atoms] / 2**0.5, 0.2, (9, atoms, 3))
    return dp.Dataset([18] * atoms, positions, *LennardJones().compute(None, positions))


def test_a_pair_potential_has_two_body_energies_and_no_three_body_ones():
    for atoms, share in (2, 1), (3, 0):
        cluster, data = by_monomer(argon(atoms), ARGON)
        totals, n_body = decomposed(LennardJones()._surface.term, cluster, data)
        np.testing.assert_allclose(totals.energies, data.energies)
        np.testing.assert_allclose(totals.forces, data.forces)
        binding = data.energies - atoms * LennardJones.FREE_ATOM
        np.testing.assert_allclose(n_body.energies, share * binding, atol=1e-11)
        np.testing.assert_allclose(n_body.forces, share * data.forces, atol=1e-14)


def test_n_body_labels_become_totals_and_totals_stay():
    totals = argon(3)
    n_body = totals.replace(energies=np.linspace(0, 0.01, 9), forces=np.zeros(totals.shape))
    domain = Clusters(ARGON, 3)
    term = LennardJones()._surface.term
    assert domain.as_totals(totals, term) is totals
    converted = domain.as_totals(n_body, term)
    np.testing.assert_allclose(converted.energies - totals.energies, n_body.energies, atol=1e-11)
    np.testing.assert_allclose(converted.forces, totals.forces, atol=1e-14)


def test_totals_near_zero_are_told_by_the_strain_of_their_monomers():
    strains, binding = np.random.default_rng(0).normal(0, [0.3, 0.05], (9, 2)).T
    assert are_totals(argon(2).replace(energies=strains + binding), strains)
    assert not are_totals(argon(2).replace(energies=binding), strains)
    assert not are_totals(argon(2).replace(energies=binding), strains - 4000)
    with pytest.raises(dp.DataError, match="totals, but their zero lies 4,000"):
        are_totals(argon(2).replace(energies=strains + binding), strains - 4000)


def test_a_surface_on_other_atoms_has_their_bonds_symmetry_and_limits():
    model = dp.ForceField().fit(labelled("CH3OH", 12))
    atoms = molecule("CH3OH")[[3, 5, 0, 4, 1, 2]]
    narrowed = model.on(atoms).domain
    expected = dp.Molecule.from_atoms(atoms)
    np.testing.assert_array_equal(narrowed.molecule.numbers, atoms.numbers)
    np.testing.assert_array_equal(narrowed.molecule.bonds, expected.bonds)
    # The hydrogens of the methyl group are now atoms 1, 3 and 5.
    moved = np.flatnonzero((narrowed.molecule.symmetry != np.arange(6)).any(axis=0))
    assert moved.tolist() == [1, 3, 5]
    assert narrowed.limits.first_outside(atoms.positions[None]) == -1
    assert model.domain.limits.first_outside(atoms.positions[None]) == 0


@pytest.mark.parametrize(("frames", "share"), [(2, 1.2), (100, 0.3)])
def test_the_limits_leave_more_room_about_fewer_frames(frames, share):
    positions = np.multiply.outer(np.linspace(1, 1.5, frames), [[0, 0, 0], [0, 0, 1]])
    limits = Limits.from_frames(np.array([0]), positions)
    assert (*limits.shortest, *limits.longest) == pytest.approx((1.5**-share, 1.5 ** (1 + share)))
    beyond = [Atoms("H2", [(0, 0, 0), (0, 0, r)]).positions for r in (1.2, 1.501 * 1.5**share)]
    assert limits.first_outside(np.array(beyond)) == 1


def test_a_sum_holds_within_both_limits_and_a_correction_within_either():
    first, second = (dp.ForceField().fit(labelled("HF", 12, spread)) for spread in (0.02, 0.08))
    narrow, wide = first.domain.limits, second.domain.limits
    for limits, expected in [
        ((second + first).domain.limits, narrow),
        (first.domain.widened(wide).limits, wide),
    ]:
        assert (limits.shortest, limits.longest) == (expected.shortest, expected.longest)
