"""What a run will cost: the labels, time and memory of each rung, before any is computed."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from ase import Atoms

from deltapes.errors import DataError
from deltapes.learning.answers import Answers, Fundamentals
from deltapes.learning.ladder import Rung
from deltapes.learning.rungs import Stage
from deltapes.levels.defaults import FOUNDATION
from deltapes.levels.labelling import as_level
from deltapes.levels.level import Level
from deltapes.levels.timing import slowness
from deltapes.levels.workers import Workers
from deltapes.memory import available_memory, size_of
from deltapes.molecule.state import check_state, state_of
from deltapes.report import BLANK, Cell, Parts, Report, Table, duration, timed
from deltapes.terms.calculator import in_state

#: A run usually ends with so many times the goal's unknowns on its lowest rung, on the next, and on
#: each higher one.
USUAL_SHARES = (4.0, 2.0, 1.2)
#: A surface for walkers takes so many times the labels of a spectrum.
WALKERS_SHARE = 4.0
#: It usually takes so many rounds.
ROUNDS = 7
#: Without a limit of time, a local run that would take more seconds than this is refused.
LONGEST = 2 * 86_400
#: A label of unknown cost is taken to last so many seconds, until one has been timed.
GUESS = 1.0


class Estimate(NamedTuple):
    """A rung's labels, the seconds that it has still to go, if known, and a point's bytes."""

    level: str
    labels: int
    kind: str
    seconds: float | None
    memory: float


@dataclass(frozen=True, eq=False, repr=False)
class Plan(Report):
    """What a run is expected to take. It stops by its error bars, so the counts are rough.

    Attributes
    ----------
    rungs : the labels, time and memory of each level
    seconds : the time of them all, and of their fits, on this machine
    workers : how many labels are computed at once; by default one a core
    is_local : whether this machine computes the labels
    share : how many times as many labels as a spectrum's the goal usually takes
    """

    foundation: Level | None
    stages: Sequence[Stage]
    workers: int | None = None
    is_local: bool = True
    share: float = 1.0

    @property
    def goal(self) -> Answers:
        return self.stages[-1].goal

    @property
    def rungs(self) -> list[Estimate]:
        estimates = []
        for place, stage in enumerate(self.stages):
            usual = stage.labels_worth(self.share * self.goal.effort * USUAL_SHARES[min(place, 2)])
            labels = min(max(usual, stage.first_batch), stage.goal.budget)
            left = max(labels - stage.store.count, 0)
            seconds = left * self.label_seconds(stage) if stage.cost.seconds else None
            estimates.append(
                Estimate(stage.level.name, labels, stage.kind, seconds, stage.cost.memory)
            )
        return estimates

    @property
    def seconds(self) -> float:
        return self._seconds_up_to(len(self.stages))

    @property
    def round_seconds(self) -> float:
        """About how long the fits of a round take."""
        return self._slowness * len(self.stages) * (0.3 + self.goal.modes**2 / 60)

    def label_seconds(self, stage: Stage) -> float:
        """Return how long a rung waits for each label, as timed in this run or else foreseen."""
        if not stage.cost.seconds:
            return stage.seconds / stage.computed if stage.computed else GUESS
        # One pace for all rungs keeps their shares of the labels the same from run to run.
        timed = [each for each in self.stages if each.cost.seconds and self.is_local]
        foreseen = sum(each.computed * self._foreseen(each) for each in timed)
        pace = sum(each.seconds for each in timed) / foreseen if foreseen > 10 else 1.0
        return pace * self._foreseen(stage)

    def whole(self, stage: Stage, labels: int) -> int:
        """Round a number of labels up, so that no worker idles."""
        return self._at_once(stage) * math.ceil(labels / self._at_once(stage))

    def settled(self, rungs: Sequence[Rung]) -> list[Rung]:
        """Return the rungs that it was made of, each with the kind of label that it has chosen."""
        chosen = {id(stage.level): stage.goal.forces for stage in self.stages}
        return [rung._replace(forces=chosen.get(id(rung.level), True)) for rung in rungs]

    def check(self, minutes: float | None) -> None:
        """Refuse a run that this machine cannot hold or finish, and say what it could."""
        if not self.is_local:
            return
        for place, rung in enumerate(self.rungs):
            if rung.memory > available_memory():
                problem = f"a point at {rung.level} needs {size_of(rung.memory)} of memory"
                raise DataError(self._refusal(f"{problem}, which this machine lacks", place))
            if minutes is None and self._seconds_up_to(place + 1) > LONGEST:
                problem = f"this ladder would take about {duration(self.seconds)}"
                raise DataError(f"{self._refusal(problem, place)}. minutes= lets it run as it is")
        if minutes is not None and 60 * minutes < self._least_seconds:
            raise DataError(self.too_short())

    def too_short(self) -> str:
        """Return what to say if the time does not allow a first model."""
        least = f"a first model takes about {duration(self._least_seconds)}"
        return f"the time is too short, since {least}: raise minutes="

    def _parts(self) -> Parts:
        rows: list[Sequence[object]] = [
            (
                level,
                Cell(labels, f"{labels:,} {kind}"),
                timed(seconds),
                Cell(memory, size_of(memory)) if memory else None,
            )
            for level, labels, kind, seconds, memory in self.rungs
        ]
        rows.append(("the fits", BLANK, timed(self._fit_seconds(len(self.stages))), BLANK))
        start = f", from {self.foundation.name}" if self.foundation else ""
        cores = self._at_once(self.stages[-1])
        total = f"About {duration(self.seconds)} on {cores} of this machine's cores{start}"
        if any(rung.seconds is None for rung in self.rungs):
            total += ", besides the labels whose time is not known"
        return [Table(["level", "labels, about", "time", "memory"], rows), f"{total}."]

    @cached_property
    def _slowness(self) -> float:
        return slowness()

    @property
    def _least_seconds(self) -> float:
        lowest = self.stages[0]
        labels = max(lowest.first_batch - lowest.store.count, 0) * bool(lowest.cost.seconds)
        return labels * self.label_seconds(lowest) + self.round_seconds / len(self.stages)

    def _at_once(self, stage: Stage) -> int:
        return Workers(stage.labelled, stage.cost, self.workers).processes(10**6, quietly=True)

    def _foreseen(self, stage: Stage) -> float:
        return self._slowness * stage.cost.seconds / self._at_once(stage)

    def _fit_seconds(self, rungs: int) -> float:
        return ROUNDS * self.goal.fit_effort * self.round_seconds * rungs / len(self.stages)

    def _seconds_up_to(self, rungs: int) -> float:
        return sum(rung.seconds or 0 for rung in self.rungs[:rungs]) + self._fit_seconds(rungs)

    def _refusal(self, problem: str, rungs: int) -> str:
        smaller = "take a smaller basis set"
        if rungs:
            level = self.stages[rungs - 1].level.name
            smaller = f"end levels= at {level}, which takes {duration(self._seconds_up_to(rungs))}"
        return f"{problem}: {smaller}, or compute elsewhere with program= or client="


def plan_of(
    atoms: Atoms,
    rungs: Sequence[Rung],
    max_energy: float | None,
    folder: Path,
    labelling: dict[str, Any],
    asked: Callable[..., Answers] | None,
) -> Plan:
    """Return the plan of some rungs, or raise if a level cannot label the molecule.

    Rungs that are ``asked`` for answers label differences. The others are learned on walkers, and
    each labels its whole level.
    """
    by_error_bars = asked is not None
    lowest = rungs[0].level
    stated = in_state(atoms, state_of([atoms]), lowest.calculator).info
    atoms = atoms.copy()
    atoms.info = {name: stated[name] for name in ("charge", "multiplicity")}
    check_state(atoms, **atoms.info)
    cost = lowest.cost(atoms, ["energy"])
    make = partial(asked or Fundamentals, atoms=atoms, max_energy=max_energy)
    goals = [make(target=rung.target, budget=rung.budget, degree=rung.degree) for rung in rungs]
    may_be_quick = by_error_bars and goals[0].takes_quick_foundation
    foundation = None
    if len(rungs) > 1 and (lowest.potential or (may_be_quick and cost.is_quick)):
        foundation = lowest
        rungs = rungs[1:]
    elif may_be_quick and lowest.is_quantum_chemistry:
        # A program's own minimum and modes would take longer than the rest of its rung.
        foundation = as_level(FOUNDATION)

    stages: list[Stage] = []
    for rung, goal in zip(rungs, goals[-len(rungs) :], strict=True):
        lower = stages[-1].level if stages and by_error_bars else None
        stages.append(Stage.of(rung.level, lower, goal, rung.forces, folder))
    is_local = labelling.get("client") is None and all(rung.level.is_local for rung in rungs)
    share = 1.0 if by_error_bars else WALKERS_SHARE
    return Plan(foundation, stages, labelling.get("workers"), is_local, share)
