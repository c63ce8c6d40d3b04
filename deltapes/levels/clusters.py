"""The labels of clusters: n-body energies and forces, with the counterpoise correction."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms

from deltapes.analysis.vibrations import NormalModes
from deltapes.core.batch import Geometries, as_batch
from deltapes.data.dataset import Dataset
from deltapes.errors import DataError
from deltapes.levels.labelling import LevelLike, as_images, as_level, label
from deltapes.levels.level import OPAQUE, Cost, Level, PointLabels, Settings
from deltapes.molecule.clusters import Cluster, Monomer, kinds_in, typical
from deltapes.molecule.matching import reorder
from deltapes.molecule.state import State
from deltapes.terms.calculator import in_state

#: The modes of each monomer, or the atoms of one that stays rigid.
Monomers = Sequence[NormalModes | Atoms]


def label_clusters(
    frames: Geometries,
    calculator: LevelLike,
    path: str | Path,
    *,
    monomers: Monomers = (),
    counterpoise: bool = True,
    **labelling: Any,
) -> Dataset:
    """Return clusters with their n-body labels: for a pair, ``E(AB) − E(A) − E(B)``.

    Their atoms come back one monomer after another.

    >>> dimer = dp.analysis.minimize(dp.pretrained("water"))
    >>> data = dp.workflows.label_clusters(dimer, dp.pretrained("water"), "dimers.labels")

    Parameters
    ----------
    monomers : the ``Atoms`` or ``NormalModes`` of any that are ions, each stating its charge.
        Without them the monomers are the neutral pieces that most frames show
    counterpoise : whether PySCF computes every part in the whole cluster's basis. Other calculators
        compute each part alone, and so does r2SCAN-3c, which has its own correction
    calculator, path, labelling : as for ``label``
    """
    batch = as_batch(as_images(frames), None)
    kinds = kinds_in(batch.numbers, typical(batch.numbers, batch.positions), kinds_of(monomers))
    cluster, orders = Cluster.of(kinds, batch.numbers, batch.positions)
    if len(cluster.members) < 2:
        raise DataError(f"the frames are of one molecule, {cluster!r}: take label for those")
    if batch.state.charge not in (None, cluster.charge):
        raise DataError(
            f"the frames have charge {batch.state.charge}, and {cluster!r} has {cluster.charge}: "
            "pass the ions as monomers=, each with its charge"
        )
    level = NBodyLevel(as_level(calculator), cluster, counterpoise)
    images = [Atoms(cluster.numbers, x) for x in reorder(batch.positions, orders)]
    return label(images, level, path, charge=cluster.charge, **labelling)


class NBodyLevel(Level):
    """The n-body energy of a cluster at another level: for a pair, ``E(AB) − E(A) − E(B)``.

    With the counterpoise correction (Boys and Bernardi, Mol. Phys. 19, 553, 1970), each part is
    computed in the basis of the whole cluster. The atoms stand one monomer after another.
    """

    def __init__(self, level: Level, cluster: Cluster, counterpoise: bool = True) -> None:
        self.level = level
        self.cluster = cluster
        self.counterpoise = counterpoise and level.takes_ghosts
        self.sound_since = level.sound_since

    @property
    def name(self) -> str:
        name = f"{self.level.name}, {len(self.cluster.members)}-body"
        return f"{name} with counterpoise" if self.counterpoise else name

    def compute(self, atoms: Atoms, wanted: Collection[str]) -> PointLabels:
        wanted = [quantity for quantity in wanted if self.gives(quantity)]
        total = {"energy": np.zeros(()), "forces": np.zeros((len(atoms), 3))}
        for sign, is_real, charge in self.cluster.parts():
            part = Atoms(atoms.numbers[is_real], atoms.positions[is_real])
            part = in_state(part, State(charge), self.level.calculator)
            if self.counterpoise:
                part = Atoms(atoms.numbers, atoms.positions, info=part.info | {"ghosts": ~is_real})
            labels = self.level.compute(part, wanted)
            total["energy"] += sign * labels["energy"]
            if "forces" in wanted:
                # Ghosts feel a force too, since their basis functions move with them.
                total["forces"][is_real | self.counterpoise] += sign * labels["forces"]
        return {quantity: total[quantity] for quantity in wanted}

    def cost(self, atoms: Atoms, wanted: Collection[str]) -> Cost:
        return self.level.cost(atoms, wanted)

    def gives(self, quantity: str) -> bool:
        return super().gives(quantity) and self.level.gives(quantity)

    @property
    def settings(self) -> Settings:
        parameters = dict(self.level.settings)
        parameters.pop("calculator", None)
        return {
            "level": self.name,
            "monomers": repr(self.cluster),
            "method": parameters or OPAQUE,
            "calculator": "NBody",
        }

    @property
    def is_known_by_settings(self) -> bool:
        return self.level.is_known_by_settings

    def vouches_for(self, atoms: Atoms, version: int) -> bool:
        return self.level.vouches_for(atoms, version)


def atoms_of(monomer: NormalModes | Atoms) -> Atoms:
    """Return the geometry of a monomer that is given in either form."""
    return monomer if isinstance(monomer, Atoms) else monomer.atoms


def kinds_of(monomers: Monomers) -> tuple[Monomer, ...]:
    """Return the different kinds among some monomers, each with the charge that it states."""
    kinds: tuple[Monomer, ...] = ()
    for atoms in map(atoms_of, monomers):
        for new in kinds_in(atoms.numbers, atoms.positions, kinds)[len(kinds) :]:
            kinds += (Monomer(new.molecule, atoms.info.get("charge", 0)),)
    return kinds
