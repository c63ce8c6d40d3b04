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
from deltapes.fitting.task import Task
from deltapes.terms.bonded_types import Parameters
from deltapes.terms.groups.topology import Topology

#: With forces, this many frames of each molecule settle the field's few parameters.
ENOUGH_FRAMES = 100
#: A field of no strength. A correction's baseline holds the bonds already.
SLACK = {"k": 0.0, "length": 1.0, "depth": 1.0, "angle": 90.0}


class Members:
    """The tasks of a family.

    Attributes
    ----------
    topologies : the bonds of each task
    firsts, molecules : the first task of each distinct molecule, and the molecule of each task
    zeros : for each molecule, the zero of energy that its labels have, against the field's
    residuals : the tasks, less the field and those zeros
    """

    def __init__(self, tasks: Sequence[Task]) -> None:
        self.topologies = [_topology_of(task) for task in tasks]
        twins = [
            [first.matches(topology.numbers, topology.bonds) for first in self.topologies].index(
                True
            )
            for topology in self.topologies
        ]
        self.firsts, self.molecules = np.unique(twins, return_inverse=True)
        if tasks[0].is_correction:
            layout = self.topologies[0].layout
            self.field = {
                name: {key: SLACK[key] for key in layout.needs(name)} for name in layout.types
            }
        else:
            self.field = _fit_field(
                self.topologies, [task.target[_trusted(task)] for task in tasks]
            )

        gaps = []
        for topology, task in zip(self.topologies, tasks, strict=True):
            data = task.target
            cheap = topology.layout.terms(self.field).run(data.numbers, data.positions)
            gaps.append(data - Dataset(data.numbers, data.positions, cheap.energies, cheap.forces))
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


def _fit_field(topologies: Sequence[Topology], datasets: Sequence[Dataset]) -> Parameters:
    """Match one field to several molecules, by setting their frames side by side as one system."""
    count = max(map(len, datasets))
    with_forces = all(data.has_forces.any() for data in datasets)
    if with_forces:
        datasets = [data[data.has_forces] for data in datasets]
        count = min(count, ENOUGH_FRAMES)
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
