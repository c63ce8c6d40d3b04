"""The rungs of a ladder: what each one labels, what that costs, and how it is fitted.

A rung learns the difference between its level and the one below, from labels of that difference. So
the rungs' errors are independent, and each can have its own frames. Parts that two composite levels
share cancel, and are never computed.
"""

import json
import math
import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms

from deltapes.arrays import Array
from deltapes.backends.jit import thread_count
from deltapes.core.dipole import total
from deltapes.core.functional import Functional
from deltapes.core.potential import Potential
from deltapes.data.dataset import Dataset
from deltapes.delta import DeltaModel
from deltapes.errors import DataError
from deltapes.files import marked_name
from deltapes.fitting.model import Model
from deltapes.fitting.pip.estimator import PIP
from deltapes.fitting.task import predicted
from deltapes.learning.answers import Answers
from deltapes.levels.composite import difference
from deltapes.levels.labelling import label, wanted_of
from deltapes.levels.level import Cost, Level
from deltapes.levels.store import LabelStore
from deltapes.memory import available_memory


@dataclass(eq=False)
class Stage:
    """One rung in a run, with its labels so far.

    Attributes
    ----------
    level, labelled : the level that it reaches, and the one whose labels it fits
    is_difference : whether those are of its level less the one below
    goal : with this rung's budget, degree and kind of label
    data : its labels; None until there are any
    model : the ladder's model up to it; None until its latest labels are fitted
    seconds : the time that this run has spent on its labels
    computed : how many labels that has made
    """

    level: Level
    labelled: Level
    is_difference: bool
    goal: Answers
    store: LabelStore
    cost: Cost
    data: Dataset | None = None
    model: Model | None = None
    seconds: float = 0.0
    computed: int = 0

    @classmethod
    def of(
        cls, level: Level, lower: Level | None, goal: Answers, forces: bool | None, folder: Path
    ) -> "Stage":
        """Set up a rung. Unless ``forces`` says, it takes gradients where they repay their cost."""
        labelled = goal.labelling(level if lower is None else difference(level, lower))
        if forces is None:
            forces = _gradients_pay(labelled, goal)
        cost = labelled.cost(goal.atoms, wanted_of(labelled, forces))
        store = LabelStore(folder / store_name(level, labelled, forces))
        return cls(level, labelled, lower is not None, replace(goal, forces=forces), store, cost)

    @property
    def frames(self) -> list[Atoms]:
        """All that have been chosen, in this run or an earlier one."""
        points = self.store.points() if self.store.path.exists() else {}
        return [Atoms(self.goal.atoms.numbers, point.positions) for point in points.values()]

    @property
    def count(self) -> int:
        return len(self.data) if self.data else 0

    @property
    def own(self) -> PIP:
        """The part of its model that it has fitted itself."""
        part = self.model.correction_ if isinstance(self.model, DeltaModel) else self.model
        assert isinstance(part, PIP)
        return part

    @property
    def kind(self) -> str:
        return "gradients" if self.goal.forces else "energies"

    @property
    def room(self) -> int:
        """How many more frames its budget allows."""
        return self.goal.budget - len(self.frames)

    @property
    def has_begun(self) -> bool:
        """Whether it has enough of its first labels to be fitted."""
        return 3 * self.count >= 2 * self.first_batch

    @property
    def first_batch(self) -> int:
        """The fewest labels from which a fit and its error bars mean something."""
        return min(max(self.labels_worth(1.0), 3 if self.goal.forces else 5), self.goal.budget)

    def labels_worth(self, share: float) -> int:
        """Return how many of its labels are worth a share of the goal's unknowns."""
        worth = self.goal.gradient_worth if self.goal.forces else 1.0
        return math.ceil(share * self.goal.unknowns / worth)

    def label(self, batch: list[Atoms], **labelling: Any) -> None:
        """Add a batch to its frames, and compute the labels that they lack."""
        frames = self.frames + batch
        self.model = None
        before = self.store.count
        start = time.perf_counter()
        try:
            forces = self.goal.forces
            self.data = label(frames, self.labelled, self.store.path, forces=forces, **labelling)
        finally:
            self.seconds += time.perf_counter() - start
            self.computed += self.store.count - before

    def fit(self, baseline: Potential | None) -> Model:
        """Fit its labels, on the model of the rungs below."""
        assert self.data is not None
        data = self.data.replace(level=self.level.name)
        model = self.goal.model(baseline)
        if not self.is_difference:
            self.model = model.fit(data)
            return self.model
        assert isinstance(model, DeltaModel) and baseline is not None
        low = _labels_of(baseline, data)
        high = {
            name: low.labels[name] + data.labels[name] for name in data.labels & low.labels.keys()
        }
        self.model = model.fit(data.replace(**{"dipoles": None} | high), low)
        return self.model

    def variances(self, answers: Functional) -> Array:
        """Return what this rung's fit adds to the variance of each answer."""
        draws = answers(partial(self.own.polynomial_.draws, self.goal.atoms.numbers))
        return np.square(draws).sum(axis=1)


def _labels_of(baseline: Potential, data: Dataset) -> Dataset:
    """Return a surface's own labels on some frames, with no guard."""
    surface = baseline.on(data.atoms(0))
    labels = predicted(surface.term.unguarded(), data)
    if not surface.dipoles:
        return labels
    return labels.replace(dipoles=total(surface.dipoles, data.numbers, data.positions))


def _gradients_pay(level: Level, goal: Answers) -> bool:
    if not level.gives("forces"):
        return False
    try:
        gradient = level.cost(goal.atoms, ["energy", "forces"])
    except DataError:
        return False
    energy = level.cost(goal.atoms, ["energy"])
    has_room = gradient.memory < available_memory() / thread_count()
    return has_room and gradient.seconds <= goal.gradient_worth * energy.seconds


def store_name(level: Level, labelled: Level, forces: bool) -> str:
    """Name a store for its level, so that any ladder can use a folder and share its rungs."""
    settings = json.dumps([labelled.settings, bool(forces)], sort_keys=True)
    return f"{marked_name(level.name.rpartition(' + ')[2], settings)}.labels"
