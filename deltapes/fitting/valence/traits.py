"""The traits of an orbit sum in valence variables, from which its coefficient's size is learned.

A monomial is described by each of its factors, by each two of them, and by some counts. Each such
*description* has a usual log variance and a few of the thousands of traits, so the traits are a
sparse matrix. The factor on a trait is how far its weight is expected to stray.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from deltapes.arrays import Array, Indices
from deltapes.basis.search import Score
from deltapes.basis.valence import Kind
from deltapes.basis.variables import Variables
from deltapes.fitting.linear.noise import Variances
from deltapes.fitting.valence.likeness import Likeness, factors_of, hashed

#: Higher powers and counts than these are described as these.
MOST_POWER, MOST_COUNT = 9, 36
#: For each kind, the usual log variance that a variable's presence adds, and each of its powers.
PRESENCE = np.array([-1, -1.5, -1, -0.5, -0.5, -0.5, -1])
EACH_POWER = np.array([-1.5, -3, -2.5, -2.5, -2.5, -2.5, -2])
#: Likewise for each unit of the counts: the degree, the factors, the atoms that they touch, the sum
#: and the widest of the gaps between them, and twice the binary logarithm of the orbit's size.
EACH_COUNT = np.array([0, 0, -1.3, -2, 0, -0.4])
#: The factor on all traits.
STRAY = 0.65
#: Farther than any two atoms, in bonds.
APART = 99


class Columns(NamedTuple):
    """Some traits (descriptions, traits), each with a label that it has in any molecule."""

    values: sparse.csr_array
    labels: Indices


class Table(NamedTuple):
    """The usual log variances of some descriptions, and their traits."""

    usual: Array
    traits: list[Columns]


class ValenceTraits:
    """Describes monomials in one molecule's scaled variables. ``doubt`` is as in ``Traits``."""

    def __init__(self, likeness: Likeness, variables: Variables, doubt: float) -> None:
        self._likeness = likeness
        self._valence = valence = likeness.valence
        self._variables = variables
        atoms = valence.atoms
        #: (variables, atoms), whether each touches each, and else how many bonds it lies from it.
        self._touches = (atoms[:, :, None] == np.arange(len(valence.hops))).any(axis=1)
        reaches = valence.hops[atoms].min(axis=1, where=atoms[..., None] >= 0, initial=APART)
        self._gaps = reaches[:, atoms].min(axis=2, where=atoms >= 0, initial=APART).astype(np.int8)
        tables = [self._of_factors(), self._of_couples(), *map(_of_count, EACH_COUNT)]
        self._starts = np.cumsum([0, *(len(table.usual) for table in tables)])
        self._usual = np.concatenate([table.usual for table in tables])
        degrees = np.arange(MOST_COUNT + 1)
        self._usual[self._starts[2] + degrees] += 3 - doubt * gammaln(degrees + 1)
        blocks = [sparse.hstack([part.values for part in table.traits]) for table in tables]
        parts = enumerate(part for table in tables for part in table.traits)
        #: A key for each trait but the constant one, which means the same in any molecule.
        self.names = np.concatenate([hashed(part.labels) + np.uint64(n) for n, part in parts])
        self._traits = sparse.block_diag(blocks, format="csr")
        self._traits *= STRAY * (1 - 0.85 * doubt)

    def variances(self, leaders: Indices, sizes: Indices) -> Variances:
        """Return the prior of orbit sums of these sizes, for labels of unit spread."""
        described = self._described(leaders, sizes)
        # The constant is all but free.
        base = np.where(leaders[:, 0] >= 0, described @ self._usual, 3.0)
        scale = sparse.csr_array(np.full((len(base), 1), 3.0))
        return Variances(base, sparse.hstack([scale, described @ self._traits], format="csr"))

    def log_variances(self, theta: Array | None) -> Score:
        """Return what gives those of any orbit sums but the constant, without their traits."""
        theta = np.zeros(1 + self._traits.shape[1]) if theta is None else theta
        logs = self._usual + self._traits @ theta[1 : 1 + self._traits.shape[1]]
        return lambda leaders, sizes: 3 * theta[0] + self._described(leaders, sizes) @ logs

    def importance(self, theta: Array | None) -> Score:
        """Return what gives the logarithm of the mean square that orbit sums add to a surface."""
        logs = self.log_variances(theta)
        return lambda leaders, sizes: logs(leaders, sizes) + np.log(sizes)

    def _described(self, leaders: Indices, sizes: Indices) -> sparse.csr_array:
        """Return (terms, descriptions): the weight of each description in each monomial."""
        factors, powers = factors_of(leaders)
        has = powers > 0
        distinct = has.sum(axis=1)
        first, second = np.triu_indices(factors.shape[1], 1)
        touched = self._touches[np.where(has, factors, factors[:, :1])].any(axis=1).sum(axis=1)
        gaps = _spanning_edges(self._gaps[factors[:, :, None], factors[:, None]], has)
        counts = np.column_stack(
            [
                powers.sum(axis=1),
                distinct,
                touched,
                gaps.sum(axis=1),
                gaps.max(axis=1),
                np.round(2 * np.log2(sizes)).astype(np.int64),
            ]
        )
        columns = [
            factors * MOST_POWER + powers.clip(1, MOST_POWER) - 1,
            self._starts[1] + factors[:, first] * len(self._gaps) + factors[:, second],
            self._starts[2:-1] + counts.clip(0, MOST_COUNT),
        ]
        # The couples' weights sum to one less than the factors, as the edges of a tree would.
        of_couples = has[:, second] * 2 / np.maximum(distinct, 1)[:, None]
        weights = np.hstack([has, of_couples, np.broadcast_to(has[:, :1], counts.shape)])
        kept = weights > 0
        ends = np.append(0, kept.sum(axis=1).cumsum())
        shape = len(leaders), len(self._usual)
        return sparse.csr_array((weights[kept], np.hstack(columns)[kept], ends), shape)

    def _of_factors(self) -> Table:
        """Describe each variable at each power."""
        variable, power = np.divmod(np.arange(len(self._gaps) * MOST_POWER), MOST_POWER)
        power += 1
        kinds = self._valence.kinds[variable]
        elements = self._likeness.elements[variable]
        classes = self._likeness.own[self._valence.classes[variable]]
        swing, nearness = self._measures()[:, variable]
        traits = []
        sorts = self._likeness.sorts[variable]
        for labels, stray in (kinds, 1.0), (sorts, 0.7), (elements, 0.7), (classes, 0.5):
            traits += [_one_hot(labels, stray), _one_hot(labels, stray * power / 2)]
        for labels, stray in (kinds, 0.7), (elements, 0.4), (classes, 0.35):
            traits.append(_one_hot(hashed(labels) + power.astype(np.uint64), stray))
        for measure in swing, swing * power, nearness, nearness * power / 2:
            traits.append(_one_hot(kinds, measure))
        traits.append(_one_hot(np.zeros_like(power), gammaln(power + 1)))

        usual = PRESENCE[kinds] + power * (EACH_POWER[kinds] + 0.8 * swing) + 1.5 * nearness
        # Where a bond turns freely, the square of a sine only repeats that of its cosine.
        is_free = (kinds == Kind.SINE) & (self._variables.deviation[variable] > 0.4)
        return Table(usual - 5 * is_free * (power - 1), traits)

    def _measures(self) -> Array:
        """Return the logarithms of how far each variable swings, and of how near a far pair is."""
        variables = self._variables
        kinds = self._valence.kinds
        pairs = slice(len(variables.pairs))
        ranges = variables.transform.range
        sizes = np.hypot(variables.mean, variables.deviation)[pairs]
        swings = variables.deviation[: len(kinds)].copy()
        swings[pairs] = variables.swings
        # The first is 0 for a swing of 0.1, in Å or in a cosine, and the second at 2.5 Å.
        swing = np.log(swings / 0.1) * (kinds != Kind.CONTACT)
        nearness = np.zeros(len(kinds))
        nearness[pairs] = np.log(sizes) + 2.5 / ranges
        return np.array([swing, nearness * (kinds != Kind.BOND)])

    def _of_couples(self) -> Table:
        """Describe each two variables."""
        kinds = self._valence.kinds
        layouts = self._likeness.layouts
        shared = self._touches @ self._touches.T.astype(np.int64)
        overlaps = (8 * shared + np.minimum(self._gaps, 4)).astype(np.uint64)
        images = self._likeness.own[self._valence.action.images]
        orbits = reduce(np.minimum, map(np.add.outer, images, images))

        def both(labels: Indices) -> Indices:
            return np.add.outer(hashed(labels), hashed(labels))

        traits = [
            _one_hot(overlaps, 1.0),
            _one_hot(both(kinds), 0.7),
            _one_hot(both(kinds) + overlaps, 0.7),
            _one_hot(layouts, 0.6),
            _one_hot(layouts + both(self._likeness.elements), 0.4),
            _one_hot(orbits, 0.5),
        ]
        # Two torsions about one bond all but follow from each other and the angles.
        is_torsion = np.isin(kinds, [Kind.COSINE, Kind.SINE])
        axes = hashed(self._valence.atoms[:, 1:3]).sum(axis=1)
        coaxial = np.outer(is_torsion, is_torsion) & np.equal.outer(axes, axes) & (shared < 4)
        return Table(-6.0 * coaxial.ravel(), traits)


def _of_count(usual: float) -> Table:
    """Describe each value of a count, by a slope and by a trait for each of the lower values."""
    values = np.arange(MOST_COUNT + 1)
    traits = np.column_stack([values / 2 - 1, 0.7 * np.eye(len(values), 14)])
    return Table(usual * values, [Columns(sparse.csr_array(traits), np.arange(traits.shape[1]))])


def _spanning_edges(lengths: Indices, has: Indices) -> Indices:
    """Return the edges of the shortest trees through the nodes that graphs have (Prim, 1957).

    ``lengths`` is (graphs, nodes, nodes). The result is (graphs, nodes), filled with zeros.
    """
    graphs = np.arange(len(lengths))
    is_left = has.copy()
    is_left[:, 0] = False
    reach = lengths[:, 0]
    edges = np.zeros(has.shape, np.int64)
    for step in range(1, has.shape[1]):
        nearest = np.where(is_left, reach, APART + 1).argmin(axis=1)
        edges[:, step] = reach[graphs, nearest] * is_left[graphs, nearest]
        is_left[graphs, nearest] = False
        reach = np.minimum(reach, lengths[graphs, nearest])
    return edges


def _one_hot(labels: Indices, size: Array | float) -> Columns:
    """Return a trait for each distinct label, of this size where the label applies."""
    distinct, columns = np.unique(labels.ravel(), return_inverse=True)
    values = np.broadcast_to(size, columns.shape).astype(float)
    return Columns(sparse.csr_array((values, columns, np.arange(len(columns) + 1))), distinct)
