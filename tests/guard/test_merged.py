from dataclasses import replace

import numpy as np
import pytest

import deltapes as dp
from deltapes.basis.monomials import some_of
from deltapes.core.sums import Sum
from deltapes.core.term import GUARDED, Result, Term
from deltapes.guard.merged import merged


@pytest.fixture(scope="module")
def ladder():
    """Four rungs in the same terms, and frames from the minimum to far past the data."""
    model = dp.pretrained("h2co-focal")
    spreads = np.geomspace(0.005, 0.4, 61)[:, None, None]
    x = np.random.default_rng(0).permutation(
        np.random.default_rng(0).normal(dp.analysis.minimize(model).positions, spreads)
    )
    return model._surface.term, model.molecule.numbers, x


def slowly(term, numbers, x):
    """Run each polynomial alone, add in numpy, and put each guard on its own sum."""
    if not term.children:
        return term.run(numbers, x)
    parts = [slowly(child, numbers, x) for child in term.children]
    total = Result(
        sum(part.energies for part in parts),
        sum(part.forces for part in parts),
        np.max([part.activity for part in parts], axis=0),
    )
    if hasattr(term, "reference"):
        term._finish.run(x, *total.arrays)
    return total


def assert_as_one_by_one(term, numbers, x):
    expected = slowly(term, numbers, x)
    for frames in [slice(None), *(slice(n, n + 1) for n in range(len(x)))]:
        found = term.run(numbers, x[frames])
        np.testing.assert_allclose(found.energies, expected.energies[frames], rtol=1e-12)
        np.testing.assert_allclose(found.forces, expected.forces[frames], rtol=1e-9, atol=1e-9)
        np.testing.assert_array_equal(found.activity, expected.activity[frames])
        np.testing.assert_allclose(term.energies(numbers, x[frames]), found.energies, rtol=1e-12)


def test_a_ladder_is_one_polynomial_and_keeps_every_guard(ladder):
    term, numbers, x = ladder
    assert term.routine(numbers, False).kernel is merged
    assert 0.1 < np.mean(term.run(numbers, x).activity == GUARDED) < 0.9
    assert_as_one_by_one(*ladder)
    assert_as_one_by_one(term.unguarded(), numbers, x)


def test_a_ladders_hessians_are_the_differences_of_its_forces(ladder):
    term, numbers, x = ladder
    for surface in term, term.unguarded():
        expected = Term.hessians(surface, numbers, x)
        errors = abs(surface.hessians(numbers, x) - expected).max(axis=(1, 2))
        assert (errors < 1e-4 * abs(expected).max(axis=(1, 2))).all()


def test_each_guard_alone_is_noticed(ladder):
    term, numbers, x = ladder
    x = x[term.run(numbers, x).activity == 0]
    for guard, _ in term.summands.guards:
        heights = guard.inner.energies(numbers, x) - guard.zero - guard.reference.energies(x)
        narrow = replace(guard, high=float(np.median(heights)) + 1e-9)

        def swapped(part, guard=guard, narrow=narrow):
            return narrow if part is guard else part.map(swapped)

        assert 0.3 < np.mean(swapped(term).run(numbers, x).activity == GUARDED) < 0.7
        assert_as_one_by_one(swapped(term), numbers, x)


def test_one_correction_may_be_added_twice(ladder):
    term, numbers, x = ladder
    twice = Sum((term.inner.baseline, term.inner.correction, term.inner.correction))
    assert_as_one_by_one(replace(term, inner=twice), numbers, x)


def test_fewer_terms_are_merged_and_other_terms_or_variables_are_not(ladder):
    term, numbers, x = ladder
    first, second = term.summands.terms[:2]
    kept = np.arange(0, len(second.basis), 3)
    fewer = replace(
        second, basis=some_of(second.basis, kept), coefficients=second.coefficients[kept]
    )
    shifted = replace(
        second, variables=replace(second.variables, mean=second.variables.mean + 0.01)
    )
    assert first.merged_with([fewer])
    assert fewer.merged_with([first]) is None
    assert first.merged_with([shifted]) is None
    for parts in (first, fewer), (fewer, first), (first, shifted):
        assert_as_one_by_one(replace(term, inner=Sum(parts)), numbers, x[:9])
