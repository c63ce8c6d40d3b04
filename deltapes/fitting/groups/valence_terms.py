"""Choosing the terms of all kinds of group in valence variables, by one prior.

The pool of terms grows as one molecule's does (``valence/growth.py``). Its candidates are measured
through their design matrix, since a family has no one set of variables.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from deltapes.arrays import Array, Indices
from deltapes.basis.monomials import Basis, apart_from, joined, some_of
from deltapes.fitting.groups.design import Family, FamilyTerms, GroupTerms
from deltapes.fitting.groups.pieces import Piece
from deltapes.fitting.linear.climbing import climb
from deltapes.fitting.linear.fit import Features, audit_first
from deltapes.fitting.linear.noise import Variances
from deltapes.fitting.linear.posterior import Posterior
from deltapes.fitting.linear.sharing import Sharing
from deltapes.fitting.valence.growth import CHOICE, PROBES, merits, worth_beside
from deltapes.fitting.valence.polynomials import log_scales
from deltapes.progress import progress

#: The first pool, over the number of terms that are wanted. θ is learned on so many rows.
FIRST_POOL, LEARNING_ROWS = 0.5, 4000
#: Each round's steps of learning, its rows for each wanted term, and the next pool's size likewise.
ROUNDS = (10, 1.3, 0.7), (4, 3.0, 1.1), (0, 5.0, 1.3)
#: The last pool is judged on so many rows for each wanted term.
JUDGING_ROWS = 6
#: The best terms of a pool keep this share of the next one's places.
KEPT = 0.6
#: A kind of group that is not essential needs so many terms to be kept.
FEWEST_TERMS = 10

#: The constant and some terms of each kind of group.
Pool = dict[Piece, Basis]


class Pieces:
    """All kinds of group of a family. Traits of one name have one weight in all of them."""

    def __init__(self, family: Family, morse_range: float) -> None:
        self._family = family
        doubt = family.labels.doubt
        self._pieces = [Piece(*each, morse_range, doubt) for each in family.samples.items()]
        self._names = np.unique(np.concatenate([piece.traits.names for piece in self._pieces]))

    def selected(self, count: int) -> tuple[FamilyTerms, Features, Array]:
        """Return about so many terms, with their features and their θ. The labels are audited."""
        labels = self._family.labels
        pool = self._proposed(None, int(FIRST_POOL * count))
        theta = None
        for steps, rows, size in progress(ROUNDS, "choosing terms", unit="round"):
            features = self._features(pool)
            bayes = labels.bayes(features)
            is_first = theta is None
            theta = climb(bayes.sample(LEARNING_ROWS), theta, steps).theta
            if is_first and labels.audited:
                audit_first(features, labels, theta)
            judging = bayes.tempered(theta, count)
            pool = self._grown(pool, judging, labels.sample(rows * count), int(size * count))
        assert theta is not None
        _, worths = self._judged(pool, judging, labels.sample(JUDGING_ROWS * count))
        pool = _best(pool, worths, count)
        return self._terms(pool), self._features(pool), theta

    def _judged(self, pool: Pool, theta: Array, frames: Indices) -> tuple[Posterior, Array]:
        """Return a pool's fit to some frames, and the merits of its columns."""
        features = self._features(pool)
        fit = self._family.labels.bayes(features)[frames].posterior(theta)
        return fit, merits(*features.worth(fit))

    def _grown(self, pool: Pool, theta: Array, frames: Indices, size: int) -> Pool:
        """Return the best of a pool and of new candidates."""
        fit, worths = self._judged(pool, theta, frames)
        worths[np.argsort(-worths)[: int(KEPT * size)]] = np.inf
        new = self._proposed(theta, int(CHOICE * size))
        new |= {piece: apart_from(new[piece], pool[piece]) for piece in pool if piece in new}
        new = {piece: sums for piece, sums in new.items() if len(sums) > 1}
        of_old = _by_kind(pool, worths)
        of_new = _by_kind(new, self._measured(new, fit, theta, frames)) if new else {}
        both = pool | new
        both |= {piece: joined(pool[piece], new[piece]) for piece in pool if piece in new}
        scores = [np.append(of_old.get(piece, []), of_new.get(piece, [])) for piece in both]
        return _best(both, np.concatenate(scores), size)

    def _measured(self, new: Pool, fit: Posterior, theta: Array, frames: Indices) -> Array:
        """Return the merits of terms that a fit to some frames lacks."""
        bayes = self._family.labels.bayes(self._features(new))[frames]
        factors = np.column_stack([fit.residuals / np.sqrt(fit.noise), fit.probes(PROBES)])
        blocks = bayes.problem.blocks_of(np.arange(len(frames)))
        products = sum(block.design @ factors[block.rows.ravel()] for block in blocks)
        return merits(*worth_beside(np.transpose(products), bayes.prior(bayes.split(theta)[0])))

    def _proposed(self, theta: Array | None, count: int) -> Pool:
        pool = {}
        scores = []
        for piece in self._pieces:
            own = None if theta is None else theta[self._columns(piece)]
            pool[piece], of_piece = piece.proposed(own, count)
            scores.append(of_piece)
        return _best(pool, np.concatenate(scores), count)

    def _columns(self, piece: Piece) -> Indices:
        """Return the places in θ of a kind's traits, of which the first is constant."""
        return np.append(0, 1 + np.searchsorted(self._names, piece.traits.names))

    def _terms(self, pool: Pool) -> FamilyTerms:
        # A constant would only repeat the offsets.
        groups = [
            GroupTerms(piece.kind, replace(sums, terms=sums.terms[1:]), piece.variables)
            for piece, sums in pool.items()
        ]
        return FamilyTerms(self._family, groups)

    def _features(self, pool: Pool) -> Features:
        """Terms share a mean if they differ only in heavy elements, and another if in any."""
        terms = self._terms(pool)
        # The last trait is that of the contacts. They and the offsets are all but free.
        placing = sparse.eye_array(2 + len(self._names), format="csr")
        others = np.arange(terms.cuts[-2], terms.size)
        of_others = np.zeros((len(others), placing.shape[1]))
        of_others[:, 0] = 3
        of_others[others < terms.cuts[-1], -1] = 3
        bases, traits, keys, scales, degrees = [], [], [], [], []
        for piece, sums in pool.items():
            leaders = sums.leaders[1:]
            prior = piece.traits.variances(leaders, sums.sizes[1:])
            bases.append(prior.base)
            traits.append(prior.traits @ placing[self._columns(piece)])
            is_hydrogen = piece.valence.molecule.numbers == 1
            keys.append(piece.likeness.keys(leaders, np.array([is_hydrogen, 0 * is_hydrogen])))
            scales.append(log_scales(leaders, piece.variables))
            degrees.append(sums.degrees[1:])
        prior = Variances(
            np.concatenate([*bases, np.full(len(others), 3.0)]),
            sparse.vstack([*traits, sparse.csr_array(of_others)], format="csr"),
        )
        keys.append(np.tile(others.astype(np.uint64), (2, 1)))
        sharing = Sharing.of(np.hstack(keys), np.concatenate([*scales, 0 * others]))
        prior = sharing.prior(prior, np.concatenate([*degrees, 0 * others]))
        return Features(terms.design, prior, np.ones(terms.size), sharing)


def _by_kind(pool: Pool, values: Array) -> dict[Piece, Array]:
    """Part values that start with one for each term but the constants."""
    ends = np.cumsum([len(sums) - 1 for sums in pool.values()])
    return dict(zip(pool, np.split(values, ends), strict=False))


def _best(pool: Pool, scores: Array, count: int) -> Pool:
    """Keep the best terms of all kinds together, given the scores of all but their constants.

    An essential kind keeps a term at least. Any other is not worth its time for just a few.
    """
    by_kind = _by_kind(pool, scores)
    least = np.sort(np.concatenate(list(by_kind.values())))[::-1][:count].min()
    kept = {}
    for piece, own in by_kind.items():
        if piece.kind.is_essential or np.count_nonzero(own >= least) >= FEWEST_TERMS:
            kept[piece] = some_of(pool[piece], 1 + np.flatnonzero(own >= min(least, own.max())))
    return kept
