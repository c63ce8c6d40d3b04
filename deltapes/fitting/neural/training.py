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
    validation: float,
    steps: int,
    patience: int,
) -> Trained:
    """Descend from some weights, holding out the share ``validation`` of the shuffled frames."""
    count = int(validation * len(shuffled))
    follow = partial(_descend, descend, patience=patience)
    if count < FEWEST_HELD_OUT:
        return follow(loss_on(shuffled), weights, None, steps)
    first = follow(loss_on(shuffled[count:]), weights, loss_on(shuffled[:count]), steps)
    # The model vouches for the range of all its frames, so it must have learnt from them all.
    finish = follow(loss_on(shuffled), first.weights, None, 3 + first.best_step // 5)
    return replace(first, weights=finish.weights)


def _descend(
    descend: Descent, loss: Loss, start: Array, held_out: Loss | None, steps: int, patience: int
) -> Trained:
    """Descend until the held-out loss, or failing that the training loss, stops falling."""
    losses: list[float] = []
    scores, best, best_step, last_gain = losses.copy(), start, 0, 0

    def goes_on(weights: Array, value: float) -> bool:
        nonlocal best, best_step, last_gain
        step = len(losses)
        losses.append(value)
        scores.append(value if held_out is None else held_out(weights))
        if scores[step] <= scores[best_step]:
            best_step, best = step, weights
        if scores[step] < (1 - GAIN) * scores[last_gain]:
            last_gain = step
        bar.update()
        return step < min(steps, last_gain + patience)

    with progress(None, "training", total=steps + 1, unit="step") as bar:
        descend(loss, start, goes_on)
    return Trained(
        best, best_step, np.array(losses), None if held_out is None else np.array(scores)
    )
