"""Learning all rungs of a ladder together, until the answers' error bars meet their target.

Each round labels, fits every rung, saves the model, and shares the next labels among the rungs. The
folder's stores are the whole state, so a run that is killed or runs out of time goes on from them.
"""

import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import takewhile, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ase import Atoms

from deltapes.core.potential import Potential
from deltapes.core.validation import Certainty
from deltapes.errors import DataError, ExtrapolationWarning
from deltapes.fitting.pip.estimator import PIP
from deltapes.learning.allotting import Knowledge, next_batches
from deltapes.learning.foundation import lay_foundation, surveyed
from deltapes.learning.plans import Plan
from deltapes.learning.runs import Run
from deltapes.levels.defaults import typical_error
from deltapes.levels.level import AwaitedOutputs
from deltapes.levels.store import NoLabels
from deltapes.report import Cell, Parts, Table, duration, timed
from deltapes.units import WAVENUMBER

#: Without a foundation, the lowest rung shapes the far surface itself, where the error bars do not
#: look. Its survey is worth so many times the goal's unknowns.
SURVEY = 8.0


class Standing(NamedTuple):
    """A rung's labels, the time that this run spent on them, and its widest error bar (eV)."""

    level: str
    labels: int
    kind: str
    seconds: float
    error: float | None


@dataclass(frozen=True, eq=False, repr=False)
class Ascent(Run):
    """Where a run on a ladder of levels stands.

    Attributes
    ----------
    model : the latest fit, which the folder keeps as ``model.h5``
    rungs : the labels, time and error bar of each level
    seconds, seconds_left : the time that this run has taken, and about how much more it needs
    """

    rungs: list[Standing]
    seconds: float
    seconds_left: float

    @property
    def news(self) -> str:
        left = f"; about {duration(self.seconds_left)} to go" if self.seconds_left else ""
        return f"After {duration(self.seconds)}, {self.verdict}{left}"

    def _parts(self) -> Parts:
        rows = [
            (
                level,
                Cell(labels, f"{labels:,} {kind}"),
                timed(seconds),
                error and error / WAVENUMBER,
            )
            for level, labels, kind, seconds, error in self.rungs
        ]
        return [Table(["level", "labels", "time", "± cm⁻¹"], rows), self.news]


@dataclass(eq=False)
class Climb:
    """One run of a plan.

    Attributes
    ----------
    began, deadline : when it started and when it must end, by ``time.monotonic``
    labelling : the options of ``label``
    fit_seconds : how long the last round took, besides its labels
    """

    plan: Plan
    folder: Path
    began: float
    deadline: float
    seed: int
    labelling: dict[str, Any]
    callback: Callable[[Ascent], object] | None
    fit_seconds: float = 0.0

    def run(self) -> Ascent:
        """Go on until the target is met, or the time or the budgets are spent."""
        self.folder.mkdir(parents=True, exist_ok=True)
        self.labelling = self.labelling | self.plan.goal.atoms.info
        # The error bars say more of a geometry beyond the data than the warning would.
        with warnings.catch_warnings(action="ignore", category=ExtrapolationWarning):
            return self._rounds()

    def _rounds(self) -> Ascent:
        foundation, batches = self._start()
        doubt = self.plan.goal.doubt(self.plan.stages[-1].level, foundation)
        ascent = None
        while True:
            self._label(batches)
            start = time.monotonic()
            known = self._fit(foundation)
            batches, seconds_left = next_batches(self.plan, known, self._label_seconds, self.seed)
            if known.variances:
                ascent = self._saved(known, doubt, seconds_left)
                if self.callback is not None:
                    self.callback(ascent)
            self.fit_seconds = time.monotonic() - start
            if not any(batches):
                break
        if ascent is None:
            raise DataError(self.plan.too_short())
        return ascent

    def _start(self) -> tuple[Potential | None, list[list[Atoms]]]:
        """Return the foundation or, without one, the lowest rung's first frames."""
        stages = self.plan.stages
        lowest = stages[0]
        batches: list[list[Atoms]] = [[] for _ in stages]
        if self.plan.foundation is None:
            if not lowest.frames:
                count = min(lowest.labels_worth(SURVEY), lowest.goal.budget)
                options = self.folder, self.seed, self.labelling
                batches[0] = surveyed(lowest.level, lowest.goal, count, *options)
            return None, batches
        foundation = lay_foundation(self.plan.foundation, lowest.goal, self.folder, self.seed)
        if self.plan.foundation.potential is None and isinstance(foundation, PIP):
            lowest.goal = replace(lowest.goal, prior=foundation.prior_)
        return foundation, batches

    @property
    def _label_seconds(self) -> float:
        """The time that is left for labels. The next fit takes longer than the last."""
        return self.deadline - time.monotonic() - 1.5 * self.fit_seconds

    def _label(self, batches: list[list[Atoms]]) -> None:
        """Label each rung's new frames, and any that an earlier run left waiting."""
        awaited = []
        for stage, batch in zip(self.plan.stages, batches, strict=True):
            if batch or (stage.data is None and stage.frames):
                minutes = max(self._label_seconds, 0) / 60
                try:
                    with suppress(NoLabels):
                        stage.label(batch, minutes=minutes, **self.labelling)
                except AwaitedOutputs as error:
                    awaited.append(error)
        if awaited:
            raise AwaitedOutputs.of_all(awaited)
        # What fails in this run is not tried again in each of its rounds.
        self.labelling |= {"retry": False}

    def _fit(self, surface: Potential | None) -> Knowledge:
        """Fit the rungs that have enough labels, from the lowest that has new ones."""
        stages = list(takewhile(lambda stage: stage.has_begun, self.plan.stages))
        is_stale = False
        for stage in stages:
            is_stale = is_stale or stage.model is None
            surface = stage.fit(surface) if is_stale else stage.model
            if stage is stages[0] and stage.own.borrowed_:
                # A difference of levels is more like the lowest one than like a whole surface.
                for higher in self.plan.stages[1:]:
                    higher.goal = replace(higher.goal, prior=stage.own.prior_)
        if surface is None:
            raise DataError(self.plan.too_short())
        answers = self.plan.goal.answers(surface)
        return Knowledge(surface, answers, [stage.variances(answers) for stage in stages])

    def _saved(self, known: Knowledge, doubt: str, seconds_left: float) -> Ascent:
        """Write into the model how certain it is, and save it."""
        stages = self.plan.stages
        top = stages[len(known.variances) - 1]
        assert top.model is not None
        top.model.validation_ = Certainty(
            labels=sum(stage.count for stage in stages),
            answer=top.goal.answer,
            error=known.error,
            target=top.goal.target,
            level=top.level.name,
            missed_level="" if top is stages[-1] else stages[-1].level.name,
            level_error=typical_error(top.level.name),
            doubt=doubt,
            reaction=top.goal.reaction,
        )
        # No file can hold a baseline that is a user's own code.
        if top.model.surface_.term.built_in:
            top.model.save(self.folder / "model.h5")
        errors = [float(np.sqrt(variances.max())) for variances in known.variances]
        rungs = [
            Standing(stage.level.name, stage.count, stage.kind, stage.seconds, error)
            for stage, error in zip_longest(stages, errors)
        ]
        return Ascent(top.model, rungs, time.monotonic() - self.began, seconds_left)
