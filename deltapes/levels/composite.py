"""A level that is a weighted sum of others: a focal point, a basis-set limit, or a difference."""

import json
from collections.abc import Collection, Iterable

import numpy as np
from ase import Atoms

from deltapes.errors import DataError
from deltapes.levels.level import SHARED, AwaitedOutputs, Cost, Level, PointLabels, Settings
from deltapes.molecule.state import state_of
from deltapes.terms.calculator import in_state

#: Factors, each with its level.
Parts = list[tuple[float, Level]]


class Composite(Level):
    """``E = Σ factor · E(level)``. Like parts are joined, so that what cancels is not computed."""

    def __init__(self, name: str, parts: Iterable[tuple[float, Level]]) -> None:
        self._name = name
        self.parts = _joined(parts)
        self.takes_ghosts = all(level.takes_ghosts for _, level in self.parts)
        self.is_local = all(level.is_local for _, level in self.parts)
        self.is_quantum_chemistry = any(level.is_quantum_chemistry for _, level in self.parts)

    @property
    def name(self) -> str:
        return self._name

    def compute(self, atoms: Atoms, wanted: Collection[str]) -> PointLabels:
        results = []
        awaited = []
        token = SHARED.set({})
        try:
            for factor, level in self.parts:
                try:
                    labels = level.compute(atoms, wanted)
                    known = (key for key in labels if labels[key] is not None)
                    results.append({key: factor * labels[key] for key in known})
                except AwaitedOutputs as error:
                    awaited.append(error)
        finally:
            SHARED.reset(token)
        if awaited:
            raise AwaitedOutputs.of_all(awaited)
        # A label that only some parts give is no label of the sum.
        common = set(results[0]).intersection(*results)
        return {key: np.sum([labels[key] for labels in results], axis=0) for key in common}

    def cost(self, atoms: Atoms, wanted: Collection[str]) -> Cost:
        state = state_of([atoms])
        costs = [
            level.cost(in_state(atoms, state, level.calculator), wanted) for _, level in self.parts
        ]
        # Parts that stand on one SCF solution pay for it once.
        fields = {cost.field: cost.field_seconds for cost in costs}
        seconds = sum(cost.seconds - cost.field_seconds for cost in costs) + sum(fields.values())
        return Cost(
            memory=max(cost.memory for cost in costs),
            is_quick=all(cost.is_quick for cost in costs),
            seconds=seconds if all(cost.seconds for cost in costs) else 0.0,
        )

    def gives(self, quantity: str) -> bool:
        return all(level.gives(quantity) for _, level in self.parts)

    def doubt(self, atoms: Atoms) -> str:
        _, costliest = max(self.parts, key=lambda part: part[1].cost(atoms, ["energy"]).seconds)
        return costliest.doubt(atoms)

    @property
    def settings(self) -> Settings:
        parts = [[round(factor, 10), level.settings] for factor, level in self.parts]
        return {"calculator": "Composite", "level": self.name, "parts": parts}

    @property
    def is_known_by_settings(self) -> bool:
        return all(level.is_known_by_settings for _, level in self.parts)


def difference(upper: Level, lower: Level) -> Composite:
    """Return the level that takes one to another."""
    gap = Composite(f"{upper.name}, less {lower.name}", [(-1, lower), (1, upper)])
    if not gap.parts:
        raise DataError(f"{upper.name} is the same level as the one below it: leave one out")
    return gap


def _joined(parts: Iterable[tuple[float, Level]]) -> Parts:
    """Return single levels, each once and in their order, without those whose factors cancel."""
    totals: dict[object, tuple[float, Level]] = {}
    for outer, given in parts:
        for inner, level in given.parts if isinstance(given, Composite) else [(1.0, given)]:
            key = json.dumps(level.settings).lower() if level.is_known_by_settings else id(level)
            factor, first = totals.get(key, (0.0, level))
            totals[key] = factor + outer * inner, first
    return [(factor, level) for factor, level in totals.values() if abs(factor) > 1e-9]
