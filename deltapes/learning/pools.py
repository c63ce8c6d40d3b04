"""``learn_actively``: the loop on a user's own model and pool of geometries."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms

from deltapes.core.batch import Geometries
from deltapes.errors import DataError
from deltapes.fitting.model import Model
from deltapes.learning.choosing import choose
from deltapes.learning.goals import Pool, Sampler
from deltapes.learning.loop import Learning, learn_correction
from deltapes.levels.labelling import LevelLike, as_images, as_level
from deltapes.molecule.state import state_of
from deltapes.settings import require


def learn_actively(
    model: Model,
    pool: Geometries | Sampler,
    calculator: LevelLike,
    folder: str | Path,
    *,
    target: float,
    budget: int,
    batch: int | None = None,
    test: int | Geometries = 20,
    forces: bool = True,
    seed: int = 0,
    callback: Callable[[Learning], object] | None = None,
    **labelling: Any,
) -> Learning:
    """Fit a copy of the model to chosen frames, until the target, the budget or the pool's end.

    >>> run = dp.workflows.learn_actively(dp.PIP(2), low, dft, "run", target=0.01, budget=10)

    Parameters
    ----------
    model : a ``PIP``, or a ``DeltaModel`` with one as its correction
    pool : the geometries to choose from, or a function ``(model, seed)`` that samples new ones
        for each round. Before the first fit, its model is None
    calculator, forces, labelling : as for ``label``
    folder : keeps the stores ``train.labels`` and ``test.labels``
    target : the RMSE on the held-out frames at which to stop, eV
    budget : the most training frames to label, those of earlier runs and failures included
    batch : how many to label in a round; by default half as many as there are, within 10–100
    test : how many random frames of the first pool to hold out. If they stop the run, as many
        others give the reported error. Geometries may be given instead, which then serve for both.
        Held-out frames get energies alone
    callback : is called after each fit
    """
    given_test = as_images(test) if np.iterable(test) else None
    size: Any = test if given_test is None else len(given_test)
    require("test", size, 2, whole=True)
    if batch is not None:
        require("batch", batch, 2, whole=True)
    first = as_images(pool(None, seed) if callable(pool) else pool)
    if given_test is None and len(first) < size + 2:
        raise DataError(f"a pool of {len(first):,} frames cannot spare {size:,} for the test")
    choose(model, first[:2], 1)  # An unsuitable model must not wait for the test frames' labels.
    state = state_of(first, labelling.get("charge"), labelling.get("multiplicity"))
    goal = Pool(
        atoms=Atoms(first[0].numbers, first[0].positions, info=state.info),
        target=target,
        budget=budget,
        forces=forces,
        held_out_size=size,
        unfitted=model,
        sampler=pool if callable(pool) else lambda model, seed: first,
        batch=batch,
        given_test=given_test,
    )
    path = Path(folder).expanduser()
    level = as_level(calculator)
    return learn_correction(None, level, goal, path, seed=seed, callback=callback, **labelling)
