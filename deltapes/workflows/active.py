"""Active learning: sample, choose, label and refit, until a target error or a budget is reached.

The two stores of labels are the whole state of a run, so a run that is killed resumes from them.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from sklearn.base import clone

from deltapes.analysis.errors import Evaluation
from deltapes.arrays import Indices
from deltapes.core.batch import Geometries, as_batch
from deltapes.data.dataset import Dataset
from deltapes.delta import DeltaModel
from deltapes.errors import DataError, ExtrapolationWarning
from deltapes.fitting.model import Validation
from deltapes.fitting.pip.estimator import PIP
from deltapes.molecule.matching import by_element
from deltapes.molecule.state import state_of
from deltapes.report import Report, table
from deltapes.settings import random_numbers, require
from deltapes.units import WAVENUMBER
from deltapes.workflows.choosing import choose
from deltapes.workflows.labelling import as_images, label
from deltapes.workflows.point import key_of
from deltapes.workflows.store import LabelStore

#: Gives new geometries for the model so far (None before the first fit) and a seed.
Sampler = Callable[[Any, int], Geometries]


@dataclass(frozen=True, eq=False, repr=False)
class Learning(Report):
    """Where a run of active learning stands.

    Attributes
    ----------
    model, data : the latest fit, and the frames that it was fitted to
    errors : its errors on the test frames, to which no fit has had access
    history : the number of training frames and the test RMSE (cm⁻¹) of each fit of this call
    target : eV
    """

    model: PIP | DeltaModel
    data: Dataset
    errors: Evaluation
    history: list[tuple[int, float]]
    target: float

    @property
    def reached(self) -> bool:
        """Whether the test RMSE meets the target."""
        return self.errors.rmse * WAVENUMBER <= self.target

    @property
    def verdict(self) -> str:
        return str(self.model.validation_)

    def __str__(self) -> str:
        return f"{table(['labels', 'test RMSE, cm⁻¹'], self.history)}\n{self.verdict}"


def learn_actively(
    model: PIP | DeltaModel,
    pool: Geometries | Sampler,
    calculator: Any,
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
    target : the test RMSE at which to stop, eV
    budget : the most training frames to label, those of earlier runs and failures included
    batch : how many to label in a round; by default half as many as there are, within 10–100
    test : how many random frames of the first pool to set aside, or the test geometries
        themselves. They get energies alone
    callback : is called after each fit
    """
    require("target", target, 0)
    require("budget", budget, 2, whole=True)
    aside: Any = 0 if np.iterable(test) else test
    require("test", len(as_images(test)) if np.iterable(test) else test, 2, whole=True)
    require("batch", 2 if batch is None else batch, 2, whole=True)
    sample = pool if callable(pool) else partial(_fixed, as_images(pool))
    first = as_images(sample(None, seed))
    choose(model, first, 1)  # An unsuitable model must not wait for the test frames' labels.
    folder, numbers = Path(folder).expanduser(), first[0].numbers
    store = LabelStore(folder / "train.labels")
    asked = _asked(store, numbers)
    shuffled = [first[index] for index in random_numbers(seed).permutation(len(first))]
    unused = _unused(shuffled, numbers, set(asked))
    if len(unused) < aside + (0 if asked else 2):
        raise DataError(f"a pool of {len(unused):,} frames cannot spare {aside:,} for the test")
    held_out = dict(list(unused.items())[:aside]) or _unused(as_images(test), numbers, set(asked))

    folder.mkdir(parents=True, exist_ok=True)
    compute: Callable[..., Dataset] = partial(label, **labelling_for(first, labelling))
    truth = compute(list(held_out.values()), calculator, folder / "test.labels", forces=False)
    learning = None
    while True:
        if asked:
            # What fails in this run is not tried again in each of its rounds.
            retry = labelling.get("retry", False) and learning is None
            data = compute(list(asked.values()), calculator, store.path, forces=forces, retry=retry)
            learning = _refit(model, data, truth, target, learning)
            if callback is not None:
                callback(learning)
            if learning.reached or len(asked) >= budget:
                return learning
        fitted, known = (learning.model, learning.data) if learning else (None, None)
        fresh = sample(fitted, seed + 1 + len(asked))
        unused = _unused(as_images(fresh), numbers, {*asked, *held_out})
        if not unused:
            if learning is None:
                raise DataError("the sampler gives no new geometries: it must use its seed")
            return learning
        size = batch or min(max(len(asked) // 2, 10), 100)
        keys, count = list(unused), min(size, budget - len(asked), len(unused))
        best = choose(
            fitted or clone(model), list(unused.values()), count, labelled=known, forces=forces
        )
        asked |= {keys[index]: unused[keys[index]] for index in best}


def labelling_for(images: list[Atoms], options: dict[str, Any]) -> dict[str, Any]:
    """Return ``label``'s options, with the geometries' charge and spin unless they are given."""
    given = {name: own for name, own in options.items() if own is not None}
    return given | state_of(images, given.get("charge"), given.get("multiplicity")).info


def _fixed(pool: list[Atoms], model: Any, seed: int) -> list[Atoms]:
    return pool


def _asked(store: LabelStore, numbers: Indices) -> dict[str, Atoms]:
    """Return the geometries that earlier runs chose, labelled or not, under their keys."""
    points = store.points() if store.path.exists() else {}
    symbols = "".join(Atoms(numbers).symbols)
    if points and (stored := store.settings["atoms"]) != symbols:
        raise DataError(f"{store.path} is of {stored}, not of {symbols}: give another folder")
    return {key: Atoms(numbers, point.positions) for key, point in points.items()}


def _unused(images: list[Atoms], numbers: Indices, used: set[str]) -> dict[str, Atoms]:
    """Return the other geometries under their keys, once each, in the stores' order of elements."""
    frames = as_batch(images, None)
    positions = frames.positions[:, by_element(numbers, frames.numbers).ravel()]
    return {key: Atoms(numbers, x) for x in positions if (key := key_of(x)) not in used}


def _refit(
    model: Any, data: Dataset, truth: Dataset, target: float, before: Learning | None
) -> Learning:
    fitted = clone(model).fit(data)
    # The errors say more of a frame beyond the training data than the warning would.
    with warnings.catch_warnings(action="ignore", category=ExtrapolationWarning):
        errors = fitted.evaluate(truth)
    fitted.validation_ = Validation(len(data), errors.frames, errors.rmse * WAVENUMBER, target)
    history = [*(before.history if before else []), (len(data), errors.rmse)]
    return Learning(fitted, data, errors, history, target)
