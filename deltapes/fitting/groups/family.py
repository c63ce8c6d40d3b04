"""Several molecules' tasks, with the force field under their groups.

The field's terms are typed by their atoms alone, so it transfers to other molecules.
"""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median_low

import numpy as np

from deltapes.arrays import Mask
from deltapes.data.dataset import Dataset
from deltapes.errors import DataError
from deltapes.fitting.checks import SKIP, check_levels
from deltapes.fitting.force_field.force_matching import match_forces
from deltapes.fitting.task import Task, predicted
from deltapes.terms.bonded_types import Parameters
from deltapes.terms.groups.topology import Topology


class Members:
    """The tasks of a family.

    Attributes
    ----------
    topologies : the bonds of each task
    firsts, molecules : the first task of each distinct molecule, and the molecule of each task
    field : the force field's parameters
    zeros : for each molecule, the zero of energy that its labels have, against the field's
    residuals : the tasks, less the field and those zeros
    """

    def __init__(self, tasks: Sequence[Task]) -> None:
        self.topologies = [_topology_of(task) for task in tasks]
        matches = [
            [first.matches(topology.numbers, topology.bonds) for first in self.topologies]
            for topology in self.topologies
        ]
        twins = np.argmax(matches, axis=1).tolist()
        self.firsts, self.molecules = np.unique(twins, return_inverse=True)
        self.field = _fit_field(self.topologies, tasks)

        gaps = [
            task.target - predicted(topology.layout.terms(self.field), task.target)
            for topology, task in zip(self.topologies, tasks, strict=True)
        ]
        if tasks[0].strict and len(tasks) > 1:
            _check_alike(tasks, gaps, twins)
        self.zeros = np.array([np.median(gaps[first].energies) for first in self.firsts])
        self.residuals = [
            replace(task, target=gap.replace(energies=gap.energies - zero))
            for task, gap, zero in zip(tasks, gaps, self.zeros[self.molecules], strict=True)
        ]


def _check_alike(tasks: Sequence[Task], gaps: Sequence[Dataset], twins: Sequence[int]) -> None:
    """Raise unless the datasets agree on their level, their units and each molecule's zero.

    ``gaps`` are their labels less the field's, and ``twins`` the first dataset of each's molecule.
    """
    datasets = [task.target[_trusted(task)] for task in tasks]
    levels = {data.level.lower() for data in datasets if data.level}
    if len(levels) > 1:
        raise DataError(f"one fit has one level of theory, not {sorted(levels)}. {SKIP}")
    gaps = [gap[_trusted(task)] for gap, task in zip(gaps, tasks, strict=True)]
    pairs = [(data, (data - gap).energies) for data, gap in zip(datasets, gaps, strict=True)]
    scale = median_low(data.energies.std() / (field.std() + 1e-12) for data, field in pairs)
    for data, field in pairs:
        others = data.replace(energies=scale * field, forces=None, source="the other datasets")
        check_levels(data, others)
    for gap, twin in zip(gaps, twins, strict=True):
        shift = abs(gap.energies.mean() - gaps[twin].energies.mean())
        if shift > 1 + 5 * gap.energies.std():
            raise DataError(
                f"{gaps[twin].source} and {gap.source} hold one molecule, but their "
                f"zeros of energy differ by {shift:.3g} eV. {SKIP}"
            )


def _fit_field(topologies: Sequence[Topology], tasks: Sequence[Task]) -> Parameters:
    """Match one field to several molecules, by setting their frames side by side as one system."""
    if tasks[0].is_correction:
        # The baseline holds the bonds already, so this field has no strength.
        slack = {"k": 0.0, "length": 1.0, "depth": 1.0, "angle": 90.0}
        layout = topologies[0].layout
        return {name: {key: slack[key] for key in layout.needs(name)} for name in layout.types}
    datasets = [task.target[_trusted(task)] for task in tasks]
    count = max(map(len, datasets))
    with_forces = all(data.has_forces.any() for data in datasets)
    if with_forces:
        datasets = [data[data.has_forces] for data in datasets]
        # This many frames of each molecule settle the field's few parameters.
        count = min(count, 100)
    rng = np.random.default_rng(0)
    datasets = [data[np.resize(rng.permutation(len(data)), count)] for data in datasets]
    starts = np.cumsum([0, *(len(data.numbers) for data in datasets)])
    whole = Topology(
        np.concatenate([part.numbers for part in topologies]),
        np.vstack([part.bonds + start for part, start in zip(topologies, starts, strict=False)]),
    )
    system = Dataset(
        whole.numbers,
        np.hstack([data.positions + 100.0 * place for place, data in enumerate(datasets)]),
        np.sum([data.energies for data in datasets], axis=0),
        np.hstack([data.labels["forces"] for data in datasets]) if with_forces else None,
    )
    open_values: Parameters = {name: {} for name in whole.layout.types}
    return match_forces(whole.layout, open_values, system, np.ones(count))


def _trusted(task: Task) -> Mask:
    return task.undamped & (task.weights > 1e-3 * np.median(task.weights[task.weights > 0]))


def _topology_of(task: Task) -> Topology:
    source = task.target.source
    if len(task.molecule.graphs) > 1:
        raise DataError(f"the bonds change within {source}: give each isomer as its own dataset")
    if len(task.molecule.bonds) == 0:
        raise DataError(f"{source} has no bonds, and so no groups")
    return Topology(task.molecule.numbers, task.molecule.bonds)
