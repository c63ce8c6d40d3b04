"""From several molecules' datasets to a group surface."""

from collections.abc import Sequence
from statistics import median_low

import numpy as np

from deltapes.arrays import Mask
from deltapes.errors import DataError
from deltapes.fitters.checks import SKIP, check_levels
from deltapes.fitters.fitter import Task
from deltapes.fitters.groups.design import Design, Part
from deltapes.fitters.groups.field import fit_field, layout_of
from deltapes.fitters.groups.ranges import Ranges
from deltapes.fitters.groups.surface import GroupSurface
from deltapes.fitters.groups.topology import Topology
from deltapes.fitters.held_out import solve


class Training:
    """Prepared datasets, with the force field that is fitted to them all."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        self.tasks, self.topologies = tasks, list(map(_topology_of, tasks))
        #: For each dataset, the first that has the same molecule, and so the same offset.
        self._firsts = [
            next(n for n, first in enumerate(self.topologies) if first.matches(t.numbers, t.bonds))
            for t in self.topologies
        ]
        self.field = fit_field(self.topologies, [task.target[_trusted(task)] for task in tasks])
        self._cheap = [
            layout_of(topology).terms(self.field).compute(topology.numbers, task.target.positions)
            for topology, task in zip(self.topologies, tasks, strict=True)
        ]

    def check(self) -> None:
        """Raise unless the datasets agree on their level, their units and each molecule's zero."""
        datasets = [task.target[_trusted(task)] for task in self.tasks]
        if len(levels := {data.level.lower() for data in datasets if data.level}) > 1:
            raise DataError(f"one fit has one level of theory, not {sorted(levels)}. {SKIP}")
        cheap = [
            own[_trusted(task)] for (own, _), task in zip(self._cheap, self.tasks, strict=True)
        ]
        pairs = list(zip(datasets, cheap, strict=True))
        scale = median_low(data.energies.std() / (own.std() + 1e-12) for data, own in pairs)
        for data, own in pairs if len(pairs) > 1 else ():
            others = data.replace(energies=scale * own, forces=None, source="the other datasets")
            check_levels(data, others)
        gaps = [data.energies - own for data, own in pairs]
        for data, own, first in zip(datasets, gaps, self._firsts, strict=True):
            if (shift := abs(own.mean() - gaps[first].mean())) > 1 + 5 * own.std():
                raise DataError(
                    f"{datasets[first].source} and {data.source} hold one molecule, but their "
                    f"zeros of energy differ by {shift:.3g} eV. {SKIP}"
                )

    def fit(
        self, degrees: Sequence[int], morse_range: float, force_weight: float, ridge: float | str
    ) -> tuple[GroupSurface, float]:
        """Return the surface with its guard, and the ridge that was used."""
        firsts, molecules = np.unique(self._firsts, return_inverse=True)
        zeros = [np.median(self.tasks[n].target.energies - self._cheap[n][0]) for n in firsts]
        parts = [self._part(n, molecule, zeros[molecule]) for n, molecule in enumerate(molecules)]
        design = Design(parts, degrees, morse_range)
        ordinary = np.concatenate([task.ordinary[task.weights > 0] for task in self.tasks])
        coefficients, ridge, _ = solve(design.problem(force_weight), ridge, ordinary)

        polynomials, contacts, offsets = design.unpack(coefficients)
        offsets, distinct = offsets + zeros, [self.topologies[n] for n in firsts]
        counts = [[each.labels.count(label) for label in design.types] for each in distinct]
        surface = GroupSurface(
            design.types,
            self.field,
            design.span,
            polynomials,
            contacts,
            tuple((t.numbers, t.bonds, o) for t, o in zip(distinct, offsets.tolist(), strict=True)),
            np.linalg.lstsq(counts, offsets)[0],
            *Ranges.empty(len(design.types)),
            guarded=True,
        )
        assemblies = [surface.assemble(each.numbers, each.bonds) for each in self.topologies]
        covered = [task.covered for task in self.tasks]
        return surface.covering(list(zip(assemblies, covered, strict=True))), ridge

    def _part(self, number: int, molecule: int, zero: float) -> Part:
        task, (energies, forces) = self.tasks[number], self._cheap[number]
        data, used = task.target, task.weights > 0
        left = None if data.forces is None else data.forces - forces
        target = data.replace(energies=data.energies - zero - energies, forces=left)
        return Part(self.topologies[number], target[used], task.weights[used], molecule)


def _trusted(task: Task) -> Mask:
    return task.ordinary & (task.weights > 1e-3 * np.median(task.weights[task.weights > 0]))


def _topology_of(task: Task) -> Topology:
    molecule, source = task.molecule, task.target.source
    if len(molecule.graphs) > 1:
        raise DataError(f"the bonds change within {source}: give each isomer as its own dataset")
    if len(molecule.bonds) == 0:
        raise DataError(f"{source} has no bonds, and so no groups")
    return Topology(molecule.numbers, molecule.bonds)
