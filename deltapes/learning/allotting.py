"""Sharing a round's labels among the rungs, by how much each narrows the answers in a second.

This is the allotment of multilevel Monte Carlo (Giles, Oper. Res. 56, 607, 2008), made one label at
a time, since a chosen label teaches more than a random one.
"""

import math
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from ase import Atoms

from deltapes.arrays import Array
from deltapes.core.functional import Functional
from deltapes.core.potential import Potential
from deltapes.learning.choosing import lessons
from deltapes.learning.goals import Round
from deltapes.learning.plans import Plan
from deltapes.learning.rungs import Stage

#: A round aims at this share of the target, so that it is seldom followed by a very small one.
AIM = 0.85
#: A round looks ahead by so many times a rung's labels.
FORESIGHT = 3
#: What few labels foretell is rough, so a round adds at most this share of them. It may double them
#: where the fits take longer than that, or where each round is a wait for another program.
GROWTH = 0.3
#: A label is far poorer than another if it gains less than this share as much in a second.
POOR = 0.2
#: No round adds more labels than this to a rung.
LARGEST_BATCH = 150
#: It chooses among frames with about so many energies and slopes, which is quick.
POOL_ROWS = 4000


class Knowledge(NamedTuple):
    """The best surface so far, its answers, and each fitted rung's share of their variances."""

    surface: Potential
    answers: Functional
    variances: list[Array]

    @property
    def error(self) -> float:
        """The widest error bar."""
        return float(np.sqrt(np.sum(self.variances, axis=0).max()))


class Offer(NamedTuple):
    """What one rung's next labels would do.

    Attributes
    ----------
    frames : the best first
    variances : (frames + 1, answers), this rung's share of each answer's, after so many of them
    seconds : what each label takes
    """

    frames: list[Atoms]
    variances: Array
    seconds: float

    def gain(self, taken: int, excess: Array) -> float:
        """Return how much a second of the next label takes from the variances' excess."""
        if taken == len(self.frames):
            return 0.0
        fall = self.variances[taken] - self.variances[taken + 1]
        return float(np.minimum(fall, excess).sum()) / self.seconds


def next_batches(
    plan: Plan, known: Knowledge, seconds: float, seed: int
) -> tuple[list[list[Atoms]], float]:
    """Return each rung's next frames within some time, and about how long the run has to go."""
    stages = plan.stages
    fitted = len(known.variances)
    batches: list[list[Atoms]] = [[] for _ in stages]
    if fitted == len(stages) and known.error <= plan.goal.target:
        return batches, 0.0
    seed += sum(len(stage.frames) for stage in stages)
    pool = plan.goal.sample(Round(known.surface, seed))

    def offer(stage: Stage, count: int, variances: Array | None = None) -> Offer:
        frames, left = _best_frames(stage, known, pool, min(count, stage.room), variances)
        return Offer(frames, left, plan.label_seconds(stage))

    # The lowest rung starts alone, since it moves the minimum about which the others sample.
    for place in range(fitted, len(stages) if fitted else 1):
        first = offer(stages[place], plan.whole(stages[place], stages[place].first_batch))
        if len(first.frames) * first.seconds > seconds:
            break
        batches[place] = first.frames
        seconds -= len(first.frames) * first.seconds
    if any(batches) or not fitted:
        return batches, plan.seconds

    # One rung alone has no other to be weighed against.
    foresight = FORESIGHT if fitted > 1 else 1
    offers = [
        offer(stage, min(foresight * stage.count, LARGEST_BATCH), variances)
        for stage, variances in zip(stages, known.variances, strict=False)
    ]
    fewest, most = zip(*(_batch_range(plan, stage) for stage in stages[:fitted]), strict=True)
    target = _attainable(plan, known)
    for place, count in enumerate(allotted(offers, target, seconds, most)):
        if count:
            worthwhile = plan.whole(stages[place], max(count, fewest[place]))
            batches[place] = offers[place].frames[:worthwhile]
    if fitted < len(stages):
        return batches, plan.seconds
    needed = allotted(offers, target, math.inf, [math.inf] * fitted)
    return batches, plan.round_seconds + float(np.dot(needed, [each.seconds for each in offers]))


def allotted(
    offers: Sequence[Offer], target: float | Array, seconds: float, most: Sequence[float]
) -> list[int]:
    """Return how many labels of each rung bring all error bars to a target, or fill some time.

    Once a rung has had the ``most`` that it may, far poorer labels of the others wait for it.
    """
    counts = np.zeros(len(offers), int)
    costs = np.array([offer.seconds for offer in offers])
    while True:
        taken = list(zip(offers, counts, strict=True))
        total = np.sum([offer.variances[count] for offer, count in taken], axis=0)
        excess = np.maximum(total - (AIM * target) ** 2, 0)
        gains = np.array([offer.gain(count, excess) for offer, count in taken])
        gains *= costs <= seconds - counts @ costs
        allowed = gains * (counts < most)
        if allowed.max() <= POOR * gains.max():
            return counts.tolist()
        counts[allowed.argmax()] += 1


def _attainable(plan: Plan, known: Knowledge) -> Array:
    """Return each answer's target, or a little more than the rungs with spent budgets leave it."""
    rungs = zip(plan.stages, known.variances, strict=False)
    spent = np.sum([variances * (stage.room <= 0) for stage, variances in rungs], axis=0)
    return np.maximum(plan.goal.target, 1.1 * np.sqrt(spent) / AIM)


def _batch_range(plan: Plan, stage: Stage) -> tuple[int, int]:
    """Return the fewest labels that repay a round's fits, and the most that it may add."""
    quick = plan.round_seconds / plan.label_seconds(stage) if stage.level.is_local else math.inf
    usual = GROWTH * stage.count
    return math.floor(min(quick, usual)), math.ceil(np.clip(quick, usual, stage.count))


def _best_frames(
    stage: Stage, known: Knowledge, pool: list[Atoms], count: int, variances: Array | None
) -> tuple[list[Atoms], Array]:
    """Return the best frames of a pool, and the answers' variances before and after each.

    The posterior tells by what factor a variance falls. Where it starts is known better from the
    fit's own error bars, which its misses of left-out labels have widened.
    """
    model = stage.model or stage.goal.model(known.surface)
    width = 1 + stage.goal.forces * stage.goal.modes
    pool = pool[: max(POOL_ROWS // width, 2 * count)]
    rows, targets = model._information(pool, stage.data, stage.goal.forces, known.answers)
    if variances is not None:
        targets *= np.sqrt(variances / np.square(targets).sum(axis=1))[:, None]
    best = list(islice(lessons(rows, targets), max(count, 0)))
    left = [np.square(targets).sum(axis=1), *(after for _, after in best)]
    return [pool[frame] for frame, _ in best], np.array(left)
