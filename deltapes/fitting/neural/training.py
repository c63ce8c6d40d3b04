"""Training with early stopping: descend while held-out frames gain, then finish on all frames."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.fitting.neural.descent import Monitor
from deltapes.fitting.neural.loss import Loss
from deltapes.progress import progress

#: Fewer frames than this cannot tell when to stop, so none is held out.
FEWEST_HELD_OUT = 5
#: A fall of the monitored loss by less than this share does not renew the patience.
GAIN = 0.01

Descent = Callable[[Loss, Array, Monitor], None]


@dataclass(frozen=True)
class Trained:
    """The weights that were kept, the step that they stem from, and the losses at each step."""

    weights: Array
    best_step: int
    losses: Array
    held_out_losses: Array | None = None


def train(
    descend: Descent,
    loss_on: Callable[[Indices], Loss],
    weights: Array,
    shuffled: Indices,
    held_out: Indices,
    steps: int,
    patience: int,
) -> Trained:
    """Descend from some weights, holding out some of the shuffled frames."""
    follow = partial(_descend, descend, patience=patience)
    if len(held_out) < FEWEST_HELD_OUT:
        return follow(loss_on(shuffled), weights, None, steps)
    others = shuffled[~np.isin(shuffled, held_out)]
    first = follow(loss_on(others), weights, loss_on(held_out), steps)
    # The model vouches for the range of all its frames, so it must have learnt from them all.
    finish = follow(loss_on(shuffled), first.weights, None, 3 + first.best_step // 5)
    return replace(first, weights=finish.weights)


def _descend(
    descend: Descent, loss: Loss, start: Array, held_out: Loss | None, steps: int, patience: int
) -> Trained:
    """Descend until the larger of the training and the held-out loss stops falling.

    While the training frames are missed by more, nothing is overfitted, whatever the others show.
    """
    losses: list[float] = []
    tested, scores, best, best_step, last_gain = losses.copy(), losses.copy(), start, 0, 0

    def goes_on(weights: Array, value: float) -> bool:
        nonlocal best, best_step, last_gain
        step = len(losses)
        losses.append(value)
        tested.append(0.0 if held_out is None else held_out(weights))
        scores.append(max(value, tested[step]))
        if scores[step] <= scores[best_step]:
            best_step, best = step, weights
        if scores[step] < (1 - GAIN) * scores[last_gain]:
            last_gain = step
        bar.update()
        return step < min(steps, last_gain + patience)

    with progress(None, "training", total=steps + 1, unit="step") as bar:
        descend(loss, start, goes_on)
    return Trained(
        best, best_step, np.array(losses), None if held_out is None else np.array(tested)
    )
