"""Labelling parted fragments alone, each with its own charge and spin.

In one calculation, far fragments would share their electrons and spins as the method pleases.
"""

from collections.abc import Collection, Sequence

import numpy as np
from ase import Atoms

from deltapes.levels.composite import Composite
from deltapes.levels.level import AwaitedOutputs, Cost, Level, PointLabels, Settings, XTBLevel
from deltapes.molecule.elements import formula
from deltapes.molecule.parting import fragments_of
from deltapes.molecule.reaction import FAR, Side
from deltapes.molecule.state import State
from deltapes.terms.calculator import in_state


class Apart(Level):
    """A level that sums the labels of far fragments, if they are the molecules of a known side."""

    def __init__(self, level: Composite, sides: Sequence[Side]) -> None:
        self.level = level
        self.is_local = level.is_local
        self.is_quantum_chemistry = level.is_quantum_chemistry
        self.states = {}
        for side in sides:
            names = [formula(atoms.numbers) for atoms in side.molecules]
            self.states[_key(names)] = dict(zip(names, side.states, strict=True))

    @property
    def name(self) -> str:
        return self.level.name

    def compute(self, atoms: Atoms, wanted: Collection[str]) -> PointLabels:
        quantities = [quantity for quantity in wanted if self.gives(quantity)]
        (parts,) = fragments_of(atoms.positions[None], FAR / 2)
        members = [parts == part for part in range(parts.max() + 1)]
        names = [formula(atoms.numbers[own]) for own in members]
        if len(members) == 1 or _key(names) not in self.states:
            labels = self.level.compute(atoms, quantities)
            return {quantity: labels[quantity] for quantity in quantities}
        labels = {"energy": np.zeros(()), "forces": np.zeros(atoms.positions.shape)}
        awaited = []
        for own, name in zip(members, names, strict=True):
            try:
                alone = self._alone(atoms[own], self.states[_key(names)][name], quantities)
            except AwaitedOutputs as error:
                awaited.append(error)
                continue
            labels["energy"] += alone["energy"]
            labels["forces"][own] = alone.get("forces", 0.0)
        if awaited:
            raise AwaitedOutputs.of_all(awaited)
        return {quantity: labels[quantity] for quantity in quantities}

    def cost(self, atoms: Atoms, wanted: Collection[str]) -> Cost:
        return self.level.cost(atoms, [quantity for quantity in wanted if self.gives(quantity)])

    def gives(self, quantity: str) -> bool:
        return quantity in ("energy", "forces") and self.level.gives(quantity)

    @property
    def settings(self) -> Settings:
        states = {key: [vars(s) for s in own.values()] for key, own in sorted(self.states.items())}
        return self.level.settings | {"fragments": states}

    @property
    def is_known_by_settings(self) -> bool:
        return self.level.is_known_by_settings

    def _alone(self, fragment: Atoms, state: State, wanted: Collection[str]) -> PointLabels:
        # At the origin, each lone atom of an element is the same job for another program.
        centred = Atoms(fragment.numbers, fragment.positions - fragment.positions[0])
        return self.level.compute(
            in_state(centred, state, self.level.calculator),
            wanted if len(centred) > 1 else ["energy"],
        )


def with_fragments_alone(level: Level, sides: Sequence[Side]) -> Level:
    """Return the level in which all parts that solve for electrons label far fragments alone.

    Any other part may know the whole set of atoms and no fewer, and gets them as they are.
    """
    parts = Composite(level.name, [(1.0, level)]).parts
    solvers = [part for part in parts if solves_for_electrons(part[1])]
    if not solvers:
        return level
    apart = Apart(Composite(level.name, solvers), sides)
    others = [part for part in parts if part not in solvers]
    return Composite(level.name, [(1.0, apart), *others]) if others else apart


def solves_for_electrons(level: Level) -> bool:
    """Return whether a level is quantum chemistry or tight binding."""
    return level.is_quantum_chemistry or isinstance(level, XTBLevel)


def _key(formulas: Sequence[str]) -> str:
    return " + ".join(sorted(formulas))
