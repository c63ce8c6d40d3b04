"""Polynomials that become the sum of the fragments' own, wherever a molecule parts.

A monomial is kept only if its distances join all of its atoms, and each distance that can part
enters it with a factor that vanishes there. So no term couples two parted fragments. This is the
purification of Conte, Houston and Bowman, J. Chem. Phys. 140, 151101 (2014).

That factor is the pair's *gate*. It takes the place of the first power of the pair's variable, and
the further powers stay centred, which keeps the terms well conditioned.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from deltapes.arrays import Array, Indices, Mask
from deltapes.basis.variables import Morse, Variables, class_means
from deltapes.fitting.linear.fit import Labels
from deltapes.fitting.linear.polynomials import Polynomials
from deltapes.fitting.linear.traits import connected_parts
from deltapes.molecule import bonds
from deltapes.molecule.geometry import atom_pairs, distances
from deltapes.molecule.molecule import Molecule

#: A gate is ``exp(−r / GATE)``, in Å. It falls more slowly than orbitals overlap.
GATE = 1.0


@dataclass(frozen=True)
class PartingPolynomials(Polynomials):
    """The connected monomials of a molecule that parts."""

    is_complete = False

    @classmethod
    def of(cls, molecule: Molecule, labels: Labels) -> Self:
        """Return them with labels whose noise is learned for each gap between the fragments."""
        noise = labels.noise.by_gap(labels.datasets[0].positions)
        return cls(molecule, replace(labels, noise=noise))

    @property
    def useful_degree(self) -> int:
        """Three atoms can afford the high powers that a rate at 200 K needs."""
        return 16 if len(self.molecule.numbers) == 3 else 10

    def admits(self, leaders: Indices) -> Mask:
        assert self.molecule.parting is not None
        # Atoms that never part count as one.
        ends = bonds.pieces(~self.molecule.parting)[atom_pairs(len(self.molecule.numbers))]
        return connected_parts(ends[np.where(leaders >= 0, leaders, leaders[:, :1])]) == 1

    def _finished(self, variables: Variables, weights: Array) -> Variables:
        parts = self.molecule.parting
        assert parts is not None
        squares = np.average(np.exp(-2 * distances(self.positions) / GATE), 0, weights)
        sizes = np.sqrt(class_means(squares, self.molecule.pair_classes))[parts]
        added = len(variables) + np.arange(len(sizes))
        gates = np.append(np.arange(len(variables)), added)
        gates[np.flatnonzero(parts)] = added
        ranges = np.repeat([variables.morse_range, GATE], [len(variables), len(sizes)])
        return replace(
            variables,
            pairs=np.vstack([variables.pairs, variables.pairs[parts]]),
            transform=Morse(ranges),
            mean=np.append(variables.mean, np.zeros(len(sizes))),
            # A pair that the frames never bring close must not be magnified without bound.
            deviation=np.append(variables.deviation, np.maximum(sizes, np.exp(-4.0 / GATE))),
            gates=gates,
        )
