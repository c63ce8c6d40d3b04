"""The domain of a surface: the atoms that it applies to.

Code that treats molecules, clusters and families differently asks the domain, and never looks at
the kind of model. A new kind of domain is a frozen dataclass that overrides the methods of
``Domain`` that concern it, and whose ``__str__`` completes "the model applies to …". A fitter gives
it to its ``Surface`` in ``_fit``, and a model file stores its name and its fields.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from ase import Atoms

from deltapes.arrays import Array, Indices
from deltapes.core.batch import Batch
from deltapes.core.dipole import Dipole
from deltapes.core.limits import Limits, require_geometries
from deltapes.core.many_body import are_totals, by_monomer, decomposed
from deltapes.core.term import Term
from deltapes.data.dataset import Dataset
from deltapes.errors import DataError
from deltapes.molecule.clusters import Monomer, partitions
from deltapes.molecule.molecule import Molecule
from deltapes.storable import Storable


class Domain(Storable):
    """What every domain has. As it stands, it takes any atoms.

    Attributes
    ----------
    molecule : the molecule whose atom order the terms take; None if they take any
    limits : the distances past which a geometry is far from the training data, where known
    kinds, order : the kinds of monomer, and the most monomers in a term of a many-body expansion
    """

    molecule: Molecule | None = None
    limits: Limits | None = None
    kinds: tuple[Monomer, ...] = ()
    order: int = 0

    def start(self) -> Atoms:
        """Return a rough geometry, at which searches and simulations start."""
        raise DataError(f"the model applies to {self}: pass the atoms too")

    def bind(
        self, term: Term, dipoles: tuple[Dipole, ...], batch: Batch
    ) -> tuple[Term, tuple[Dipole, ...]]:
        """Return a surface's parts, set to the bonds and the electronic state of a batch.

        Those of one molecule were set when they were fitted, so ``OneMolecule`` skips this.
        """
        require_geometries(batch.numbers, batch.positions)
        return term.prepared(batch), tuple(part.prepared(batch) for part in dipoles)

    def narrowed(self, batch: Batch, molecule: Molecule | None) -> "OneMolecule":
        """Return the domain of a batch's molecule alone, in the caller's atom order.

        ``molecule`` is that molecule, if the caller knows it.
        """
        return OneMolecule(molecule or Molecule.from_frames(batch.numbers, batch.positions))

    def widened(self, limits: Limits | None) -> Self:
        """Return the domain that also covers what lies within some limits."""
        return self

    def shared_with(self, other: "Domain") -> "Domain":
        """Return the domain of a sum, whose parts have one atom order if either has any."""
        return other

    def monomers(self, atoms: Atoms) -> list[Atoms]:
        """Return the parts of a geometry that the surface takes on their own."""
        return [atoms]

    def as_totals(self, data: Dataset, term: Term) -> Dataset:
        """Return labels as the total energies that a term gives."""
        return data


@dataclass(frozen=True)
class AnyAtoms(Domain):
    """The domain of a formula, or of an electronic structure program."""

    def __str__(self) -> str:
        return "any molecule"


@dataclass(frozen=True)
class Family(Domain):
    """All molecules that are made of the same bonded groups. The term names a group it lacks."""

    def __str__(self) -> str:
        return "any molecule that is made of its kinds of group"


@dataclass(frozen=True, eq=False)
class OneMolecule(Domain):
    """One set of atoms, whose terms take them in the molecule's order."""

    molecule: Molecule
    limits: Limits | None = None

    def start(self) -> Atoms:
        return Atoms(self.molecule.numbers, self.molecule.positions)

    def bind(
        self, term: Term, dipoles: tuple[Dipole, ...], batch: Batch
    ) -> tuple[Term, tuple[Dipole, ...]]:
        return term, dipoles

    def narrowed(self, batch: Batch, molecule: Molecule | None) -> "OneMolecule":
        order = batch.order()
        reordered = self.molecule.reordered(np.argsort(order))
        return OneMolecule(reordered, self.limits and self.limits.restored(order))

    def widened(self, limits: Limits | None) -> Self:
        return replace(self, limits=Limits.widest([self.limits, limits]))

    def shared_with(self, other: Domain) -> Domain:
        return replace(self, limits=Limits.common([self.limits, other.limits]))

    def __str__(self) -> str:
        return str(self.molecule)


@dataclass(frozen=True, eq=False)
class Clusters(Domain):
    """Any number of monomers of some kinds. ``smallest`` has a cluster's numbers and positions."""

    kinds: tuple[Monomer, ...] = ()
    order: int = 1
    smallest: tuple[Indices, Array] | None = None

    def start(self) -> Atoms:
        return super().start() if self.smallest is None else Atoms(*self.smallest)

    def shared_with(self, other: Domain) -> Domain:
        return self

    def monomers(self, atoms: Atoms) -> list[Atoms]:
        (partition,) = partitions(self.kinds, atoms.numbers, atoms.positions[None])
        return [
            Atoms(
                atoms.numbers[list(members)],
                atoms.positions[list(members)],
                masses=atoms.get_masses()[list(members)],
                info={"charge": self.kinds[kind].charge},
            )
            for kind, members in partition
        ]

    def as_totals(self, data: Dataset, term: Term) -> Dataset:
        """Add the term's lower orders to n-body labels, so that their errors are their term's."""
        with suppress(DataError):
            cluster, labels = by_monomer(data, self.kinds)
            if 1 < len(cluster.members) <= self.order:
                totals, n_body = decomposed(term, cluster, labels)
                if not are_totals(labels, (totals - n_body).energies):
                    return labels - (n_body - totals)
        return data

    def __str__(self) -> str:
        return "any cluster of its monomers"
