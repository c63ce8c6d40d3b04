"""How a symmetry group acts on variables, and the orbit sums that it makes of single monomials.

An element may turn a variable into the negative of another. A sum then has monomials of both signs,
and vanishes if an element turns a monomial into its own negative. A ``Basis`` holds no signs: in a
negative monomial, the last factor is replaced by its *twin*, a variable that is its negative.
"""

from typing import NamedTuple, Self

import numpy as np

from deltapes.arrays import Indices, Mask
from deltapes.basis.monomials import Basis, sums_of_runs


class Action(NamedTuple):
    """What every element of a group does to the variables.

    Attributes
    ----------
    images, signs : (elements, variables), the variable that each becomes, and with which sign
    odd : (variables,), those that change their sign in a mirror
    twins : (variables,), the negative of each that has signs. Those variables must come last
    """

    images: Indices
    signs: Indices
    odd: Mask
    twins: Indices

    @classmethod
    def permuting(cls, images: Indices) -> Self:
        """Return the action of a group that changes no sign."""
        count = images.shape[1]
        return cls(images, np.ones_like(images), np.zeros(count, dtype=bool), np.arange(count))

    @property
    def most_degree(self) -> int:
        """The highest degree at which a monomial's variables are the digits of one integer."""
        return int(62 / np.log2(len(self.odd) + 1))

    def orbits(self, monomials: Indices) -> tuple[Indices, Indices, Mask]:
        """Return the orbits that hold some monomials (monomials, degree), once each.

        Returns
        -------
        leaders, sizes : each orbit's first monomial, and how many it has
        invariant : whether its sum is the same in a mirror, and does not vanish
        """
        monomials = monomials[np.unique(self._keys(monomials), return_index=True)[1]]
        keys = np.array([self._keys(np.sort(image[monomials])) for image in self.images])
        firsts, places = np.unique(keys.min(axis=0), return_index=True)
        to_leader = keys[:, places] == firsts
        signs = np.array([signs[monomials[places]].prod(axis=1) for signs in self.signs])
        invariant = (signs * to_leader).sum(axis=0) != 0
        invariant &= self.odd[monomials[places]].sum(axis=1) % 2 == 0
        leaders = self._monomials(firsts, monomials.shape[1])
        return leaders, len(self.images) // to_leader.sum(axis=0), invariant

    def sums(self, leaders: Indices) -> Basis:
        """Return the constant, which is the first leader, and the orbit sums of the others."""
        used = leaders[1:] >= 0
        # (leaders, elements, degree), with the filling as a variable that sorts last
        filling = len(self.odd)
        images = np.sort(np.where(used, self.images[:, leaders[1:]], filling)).swapaxes(0, 1)
        signs = np.where(used, self.signs[:, leaders[1:]], 1).prod(axis=2).T
        order = np.lexsort(np.moveaxis(images, 2, 0)[::-1])
        images = np.take_along_axis(images, order[..., None], axis=1)
        is_new = np.diff(images, axis=1, prepend=-1).any(axis=2)

        monomials = np.where(images[is_new] < filling, images[is_new], -1)
        negative = np.flatnonzero(np.take_along_axis(signs, order, axis=1)[is_new] < 0)
        last = negative, (monomials[negative] >= 0).sum(axis=1) - 1
        monomials[last] = self.twins[monomials[last]]
        return sums_of_runs(monomials, is_new.sum(axis=1))

    def _keys(self, monomials: Indices) -> Indices:
        return monomials @ len(self.odd) ** np.arange(monomials.shape[1])[::-1]

    def _monomials(self, keys: Indices, degree: int) -> Indices:
        return keys[:, None] // len(self.odd) ** np.arange(degree)[::-1] % len(self.odd)
