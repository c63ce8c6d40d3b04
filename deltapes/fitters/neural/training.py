"""Training with early stopping: descend while held-out frames gain, then finish on all frames."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.fitters.neural.descent import Steps
from deltapes.fitters.neural.loss import Loss
from deltapes.progress import progress

#: Fewer frames than this cannot tell when to stop, so none is held out.
FEWEST_HELD_OUT = 5
#: A fall of the watched loss by less than this share does not renew the patience.
GAIN = 0.01


@dataclass(frozen=True)
class Outcome:
    """The weights that were kept, the step that they stem from, and the losses at each step."""

    weights: Array
    best_step: int
    losses: Array
    held_out_losses: Array | None = None


def train(
    descend: Callable[[Loss, Array], Steps],
    loss_on: Callable[[Indices], Loss],
    weights: Array,
    shuffled: Indices,
    validation: float,
    steps: int,
    patience: int,
) -> Outcome:
    """Descend from some weights, holding out the share ``validation`` of the shuffled frames."""
    count = int(validation * len(shuffled))
    if count < FEWEST_HELD_OUT:
        return _watch(descend(loss_on(shuffled), weights), None, steps, patience)
    path = descend(loss_on(shuffled[count:]), weights)
    outcome = _watch(path, loss_on(shuffled[:count]), steps, patience)
    # The model vouches for the range of all its frames, so it must have learnt from them all.
    path = descend(loss_on(shuffled), outcome.weights)
    finish = _watch(path, None, 3 + outcome.best_step // 5, patience)
    return Outcome(finish.weights, outcome.best_step, outcome.losses, outcome.held_out_losses)


def _watch(path: Steps, held_out: Loss | None, steps: int, patience: int) -> Outcome:
    """Follow a descent until the held-out loss, or failing that its own, stops falling."""
    losses, watched = [], []
    best_step = last_gain = 0
    with progress(islice(path, steps + 1), "training", total=steps + 1, unit="step") as bar:
        for step, (weights, value) in enumerate(bar):
            losses.append(value)
            watched.append(value if held_out is None else held_out(weights))
            if watched[step] <= watched[best_step]:
                best_step, best = step, weights
            if watched[step] < (1 - GAIN) * watched[last_gain]:
                last_gain = step
            if step >= last_gain + patience:
                break
    held_out_losses = None if held_out is None else np.array(watched)
    return Outcome(best, best_step, np.array(losses), held_out_losses)
