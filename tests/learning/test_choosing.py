import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from surfaces import labelled

import deltapes as dp
from deltapes.learning.choosing import greedy
from deltapes.workflows import choose


def slow_greedy(rows, targets, count):
    """Invert the normal equations anew for every candidate."""
    chosen = []

    def variance(frame):
        a = rows[[*chosen, frame]].reshape(-1, rows.shape[2])
        return np.trace(targets @ np.linalg.inv(np.eye(a.shape[1]) + a.T @ a) @ targets.T)

    for _ in range(count):
        chosen.append(min(set(range(len(rows))) - set(chosen), key=variance))
    return chosen


@given(st.integers(0, 1000), st.integers(1, 4), st.integers(2, 12), st.integers(1, 15))
def test_the_updates_choose_as_the_full_inverse_does(seed, width, terms, targets):
    rng = np.random.default_rng(seed)
    rows, targets = 5 * rng.normal(size=(12, width, terms)), rng.normal(size=(targets, terms))
    assert list(greedy(rows.copy(), targets, 8)) == slow_greedy(rows, targets, 8)


@pytest.mark.parametrize("forces", [True, False])
def test_copies_of_a_frame_are_passed_over(forces):
    pool = labelled("NH3", 12)[np.arange(36) % 12]
    first = choose(dp.PIP(4), pool, 4, forces=forces)
    later = choose(dp.PIP(4), pool, 4, labelled=pool[first], forces=forces)
    assert len({*first % 12, *later % 12}) == 8


@pytest.mark.filterwarnings("ignore::deltapes.ExtrapolationWarning")
def test_chosen_frames_fit_better_than_random_ones():
    pool, test = labelled("H2O", 500, spread=0.08).without_forces().split(200)
    model, rng = dp.PIP(4, ridge=1e-9), np.random.default_rng(0)
    chosen = -model.fit(pool[choose(model, pool, 30, forces=False)]).score(test)
    random = [-model.fit(pool[rng.permutation(300)[:30]]).score(test) for _ in range(5)]
    assert chosen < np.median(random) / 2


@pytest.mark.parametrize("model", [dp.PIP(), dp.PIP(9, morse_range="auto", max_terms=20)])
def test_terms_that_are_yet_to_be_chosen_are_served_before_the_fit(model):
    pool = labelled("CH3OH", 4)[np.arange(12) % 4]
    assert len({*choose(model, pool, 4) % 4}) == 4


@pytest.mark.filterwarnings("ignore::deltapes.ExtrapolationWarning")
def test_a_fit_lends_its_posterior():
    pool, test = labelled("NH3", 700, spread=0.08).without_forces().split(300)
    model, known, rest = dp.PIP(guard=False), pool[:30], np.arange(30, 400)

    def error(more):
        return -model.fit(pool[np.r_[:30, more]]).score(test)

    chosen = rest[choose(model.fit(known), pool[rest], 40, labelled=known, forces=False)]
    assert error(chosen) < np.median([error(rest[n : n + 40]) for n in (0, 40, 80)]) / 1.5


def test_the_order_of_the_atoms_does_not_matter(methanol):
    model, pool = methanol
    turned = [atoms[::-1] for atoms in pool]
    assert list(choose(model, turned, 5)) == list(choose(model, pool, 5))


@pytest.mark.parametrize(
    ("model", "count", "message"),
    [
        (dp.PIP(2), 11, "11 frames from a pool of 10"),
        (dp.PIP(2), 0, "count must be"),
        (dp.PIP(0), 1, "degree must be"),
        (dp.ForceField(), 1, "chosen for a PIP"),
    ],
)
def test_bad_requests_are_named(model, count, message):
    with pytest.raises(dp.DataError, match=message):
        choose(model, labelled("H2O", 10), count)
