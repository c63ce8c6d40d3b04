"""Scoring every product of some monomials and one variable, by matrix products.

A vector over the fit's rows meets a term p as Σ over frames of ``factor · p + p′``, with p′ the
slope along one direction. For p = m·z that is ``(factor · m + m′) z + m z′``, a product of a matrix
over the monomials m and one over the variables z.
"""

from collections.abc import Iterator

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.backends.jit import kernel
from deltapes.basis.monomials import Product
from deltapes.basis.variables import Variables


def leader(monomial: Product, group: Indices) -> Product:
    """Return the first monomial of an orbit."""
    return tuple(min(np.sort(group[:, list(monomial)]).tolist()))


def best_products(
    parents: Indices,
    group: Indices,
    variables: Variables,
    positions: Array,
    factors: Array,
    moves: Array,
) -> Iterator[Product]:
    """Yield the leaders of the orbit sums of parent × variable, by falling gain.

    The first vector is the residual, and the others are the probes.
    """
    first, second = variables.pairs.T
    arms = positions[:, first] - positions[:, second]
    r = np.linalg.norm(arms, axis=-1)
    y = variables.transform(r) / variables.deviation
    stretching = np.array([np.sum((m[:, first] - m[:, second]) * arms, axis=-1) / r for m in moves])
    # Single precision is ample for a ranking, and twice as fast.
    z = np.ascontiguousarray((y - variables.mean / variables.deviation).T, np.float32)
    dz = np.ascontiguousarray(
        (y * variables.transform.rate * stretching).transpose(2, 0, 1), np.float32
    )
    factors = factors.astype(np.float32)

    gains = []
    for chunk in np.array_split(parents, len(parents) // 256 + 1):
        sums = np.zeros((len(chunk), len(factors), len(z)))
        for element in group:
            values, mixed = _monomials(np.append(element, -1)[chunk], z, dz, factors)
            part = (mixed.reshape(-1, len(positions)) @ z.T).reshape(sums.shape)
            across = values @ dz.reshape(-1, len(positions)).T
            part += across.reshape(len(chunk), len(z), -1).transpose(0, 2, 1)
            sums += part[:, :, element]
        gains.append(sums[:, 0] ** 2 / (np.mean(sums[:, 1:] ** 2, axis=1) + 1e-300))
    for place in np.argsort(-np.concatenate(gains), axis=None):
        parent, variable = divmod(place, len(z))
        yield leader((*parents[parent][parents[parent] >= 0], variable), group)


@kernel
def _monomials(monomials: Indices, z: Array, dz: Array, factors: Array) -> tuple[Array, Array]:
    """Return m (monomials, frames), and factor · m + m′ (monomials, vectors, frames)."""
    vectors, frames = factors.shape
    values = np.ones((len(monomials), frames), np.float32)
    mixed = np.empty((len(monomials), vectors, frames), np.float32)
    for m in range(len(monomials)):
        for k in range(vectors):
            for f in range(frames):
                mixed[m, k, f] = factors[k, f]
        for v in monomials[m]:
            if v < 0:
                break
            for k in range(vectors):
                for f in range(frames):
                    mixed[m, k, f] = mixed[m, k, f] * z[v, f] + values[m, f] * dz[v, k, f]
            for f in range(frames):
                values[m, f] *= z[v, f]
    return values, mixed
