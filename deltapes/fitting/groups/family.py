"""From several molecules' datasets to a group surface."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median_low

import numpy as np

from deltapes.arrays import Mask
from deltapes.errors import DataError
from deltapes.fitting.checks import SKIP, check_levels
from deltapes.fitting.groups.design import Design, Part
from deltapes.fitting.groups.field import fit_field, no_field
from deltapes.fitting.linear.evidence import Bayes
from deltapes.fitting.linear.noise import Levels, Noise
from deltapes.fitting.linear.solving import Solution, with_learned_prior, with_ridge
from deltapes.fitting.linear.two_zeros import check_zeros
from deltapes.fitting.task import Task
from deltapes.terms.groups.surface import GroupSurface
from deltapes.terms.groups.topology import Topology

#: The prior is first learned on so many rows, of all molecules together.
LEARNING_ROWS = 6000


class Family:
    """The tasks of several molecules, with the force field that is fitted to them all."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        self.tasks, self.topologies = tasks, list(map(_topology_of, tasks))
        #: For each dataset, the first that has the same molecule, and so the same offset.
        self._firsts = [
            next(n for n, first in enumerate(self.topologies) if first.matches(t.numbers, t.bonds))
            for t in self.topologies
        ]
        if tasks[0].is_correction:
            self.field = no_field(self.topologies[0])
        else:
            self.field = fit_field(self.topologies, [task.target[_trusted(task)] for task in tasks])
        self._cheap = [
            topology.layout.terms(self.field).run(topology.numbers, task.target.positions)
            for topology, task in zip(self.topologies, tasks, strict=True)
        ]

    def check(self) -> None:
        """Raise unless the datasets agree on their level, their units and each molecule's zero."""
        datasets = [task.target[_trusted(task)] for task in self.tasks]
        if len(levels := {data.level.lower() for data in datasets if data.level}) > 1:
            raise DataError(f"one fit has one level of theory, not {sorted(levels)}. {SKIP}")
        cheap = [
            own.energies[_trusted(task)] for own, task in zip(self._cheap, self.tasks, strict=True)
        ]
        pairs = list(zip(datasets, cheap, strict=True))
        scale = median_low(data.energies.std() / (own.std() + 1e-12) for data, own in pairs)
        for data, own in pairs:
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
        self,
        degrees: Sequence[int],
        morse_range: float,
        force_weight: float | None,
        ridge: float | None,
        energy_weighting: float | None,
    ) -> tuple[GroupSurface, float, Levels | None]:
        """Return the guarded surface, the ridge as given or as learned, and any learned noise."""
        firsts, molecules = np.unique(self._firsts, return_inverse=True)
        zeros = [np.median(self.tasks[n].target.energies - self._cheap[n].energies) for n in firsts]
        parts = [self._part(n, molecule, zeros[molecule]) for n, molecule in enumerate(molecules)]
        if force_weight == 0:
            parts = [replace(part, target=part.target.without_forces()) for part in parts]
        design = Design(parts, degrees, morse_range)
        trusted = np.concatenate([task.undamped[task.given > 0] for task in self.tasks])
        noise = None
        if ridge is None:
            solution, noise = self._learned(design, force_weight, energy_weighting, trusted)
            ridge = float(np.median(solution.ridges[design.penalties == 1]))
        else:
            weights, ridges = np.concatenate([p.weights for p in parts]), ridge * design.penalties
            solution = with_ridge(design.problem, ridges, weights, force_weight or 1.0, trusted)

        polynomials, contacts, offsets = design.unpack(solution.coefficients)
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
        )
        if self.tasks[0].is_correction:
            # The Δ-model has the baseline's range, and clamps a correction as a whole.
            return surface, ridge, noise
        covered = [(task.molecule, task.covered) for task in self.tasks]
        return surface.with_own_guard(covered), ridge, noise

    def _learned(
        self, design: Design, force_weight: float | None, scale: float | None, trusted: Mask
    ) -> tuple[Solution, Levels]:
        labels = np.concatenate([part.target.energies for part in design.parts])
        weights, heights = np.hstack([task.weighting(scale) for task in self.tasks])
        noise = Noise.of(labels, weights, heights, force_weight)
        bayes, audit = Bayes(design.problem, design.prior(noise), noise), self.tasks[0].check
        sample = bayes.problem.sample(LEARNING_ROWS)
        theta, _ = bayes[sample].learn(None)
        if audit:
            check_zeros(bayes, sample, theta)
        solution = with_learned_prior(bayes, theta, trusted, audit=audit)
        forces = bool(bayes.problem.is_slope.any())
        return solution, noise.levels(bayes.split(solution.theta)[1], forces=forces)

    def _part(self, number: int, molecule: int, zero: float) -> Part:
        task, cheap = self.tasks[number], self._cheap[number]
        data, used = task.target, task.given > 0
        left = None if data.forces is None else data.forces - cheap.forces
        target = data.replace(energies=data.energies - zero - cheap.energies, forces=left)
        return Part(self.topologies[number], target[used], task.weights[used], molecule)


def _trusted(task: Task) -> Mask:
    return task.undamped & (task.weights > 1e-3 * np.median(task.weights[task.weights > 0]))


def _topology_of(task: Task) -> Topology:
    molecule, source = task.molecule, task.target.source
    if len(molecule.graphs) > 1:
        raise DataError(f"the bonds change within {source}: give each isomer as its own dataset")
    if len(molecule.bonds) == 0:
        raise DataError(f"{source} has no bonds, and so no groups")
    return Topology(molecule.numbers, molecule.bonds)
