"""The wells that a model's symmetry makes equivalent, and the easiest path between them.

Distances between geometries are mass-weighted, in Å √u, and taken after the best rotation.
"""

import numpy as np
from ase import Atoms
from scipy.sparse.csgraph import connected_components

from deltapes.analysis.harmonic import Harmonic, aligned, images_of, like_atoms
from deltapes.analysis.tunnel.instanton import Chain
from deltapes.arrays import Array, Indices
from deltapes.core.potential import Potential
from deltapes.errors import DataError
from deltapes.molecule.masses import isotopic_formula
from deltapes.progress import progress


class Wells:
    """A minimum and its images under permutations and inversion, in the caller's atom order.

    Attributes
    ----------
    first : the minimum itself
    images : (wells, atoms, 3), each turned to lie nearest to the first, which leads
    """

    def __init__(self, potential: Potential, minimum: Atoms) -> None:
        if len(potential.domain.monomers(minimum)) > 1:
            raise DataError(
                "a cluster's wells are joined by several paths, some almost without a barrier, and "
                "only one path can be followed. For a barrier, search for its saddle from a "
                "guess, or give saddle() the two minima"
            )
        surface = potential.on(minimum)
        assert surface.molecule is not None
        masses = minimum.get_masses()
        centred = minimum.positions - minimum.get_center_of_mass()
        self.first = Harmonic(surface.term, minimum.numbers, masses, centred)
        self._name = isotopic_formula(minimum)
        self._limits = surface.domain.limits
        self._permutations = like_atoms(surface.molecule, masses)
        without_isotopes = like_atoms(surface.molecule, np.ones(len(masses)))
        self._isotopes_matter = len(self._permutations) < len(without_isotopes)
        images = images_of(centred, self._permutations)
        images = images[np.argsort(self._distances(images, centred), kind="stable")]
        # A search ends far nearer to a minimum than this distance, within which wells are one.
        self.images = aligned(images[self._distinct(images, within=0.02)], centred, masses)

    def chains(self) -> list[Chain]:
        """Return rough chains to the nearest images, by rising action and not by distance."""
        lengths = self._distances(self.images, self.images[0]).round(3)
        # The twelve nearest kinds of image are tried. Farther ones take several such steps.
        targets = self.images[np.unique(lengths, return_index=True)[1][1:13]]
        chains = (Chain.towards(self.first, image) for image in progress(targets, "paths"))
        return sorted(chains, key=lambda chain: chain.action)

    def easiest(self) -> Chain:
        """Return the rough chain of least action among those that the surface knows."""
        if len(self.images) < 2:
            why = " with these isotopes" if self._isotopes_matter else ""
            raise DataError(
                f"{self._name} has no second well{why}: each exchange of like atoms that the model "
                "knows, and each mirror image, is only a rotation of the minimum"
            )
        known = list(filter(self._is_known, self.chains()))
        for chain in known:
            if self._joins(chain):
                return chain
        reason = "passes through a deeper well or a hole" if known else "leaves the training data"
        raise DataError(
            f"{self._name} has no second well that this surface reaches: each path to an "
            f"equivalent one {reason}. Its barrier may be far too high for any tunnelling"
        )

    def network(self, chain: Chain) -> tuple[Array, Array]:
        """Return the wells that a chain's images join to the first, and how many join each pair.

        That is the adjacency matrix of Richardson, Althorpe and Wales, J. Chem. Phys. 135, 124109
        (2011). Two images of the chain are one path if their middles coincide.
        """
        lengths = chain.lengths
        middle = np.apply_along_axis(
            lambda x: np.interp(lengths[-1] / 2, lengths, x), 0, chain.beads
        )
        (span,) = self._distances(chain.beads[-1:], chain.beads[0])
        paths = self._distinct(images_of(middle, self._permutations), span / 20)
        starts, ends = (images_of(x, self._permutations)[paths] for x in chain.beads[[0, -1]])
        counts = np.zeros((len(self.images),) * 2)
        np.add.at(counts, (self._nearest(starts), self._nearest(ends)), 1)
        _, components = connected_components(counts, directed=False)
        joined = components == components[0]
        return self.images[joined], (counts + counts.T)[np.ix_(joined, joined)]

    def _is_known(self, chain: Chain) -> bool:
        """Return whether a chain is within the data, where the guard barely changes its action."""
        is_inside = self._limits is None or self._limits.first_outside(chain.beads) < 0
        return is_inside and chain.guard_action() < 0.5  # That would change θ by two thirds.

    def _joins(self, chain: Chain) -> bool:
        """Return whether a chain stays above the wells, and still ends in two different ones."""
        start, end = self._nearest(chain.beads[[0, -1]])
        heights = chain.heights / max(chain.heights.max(), 1e-9)
        return start != end and heights.min() > -1e-3 and heights[[0, -1]].max() < 0.01

    def _distances(self, geometries: Array, target: Array) -> Array:
        moves = aligned(geometries, target, self.first.masses) - target
        return np.sqrt(np.square(moves).sum(axis=2) @ self.first.masses)

    def _nearest(self, geometries: Array) -> Indices:
        """Return the well that each geometry is nearest to."""
        return np.argmin([self._distances(geometries, image) for image in self.images], axis=0)

    def _distinct(self, geometries: Array, within: float) -> list[int]:
        """Return the first of each set of geometries that lie within a distance of each other."""
        kept = []
        left = np.arange(len(geometries))
        while len(left):
            kept.append(int(left[0]))
            left = left[self._distances(geometries[left], geometries[left[0]]) > within]
        return kept
