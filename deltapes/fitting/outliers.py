"""Fitting again without the frames that a fit's audit finds, and telling the user."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from deltapes.arrays import Indices
from deltapes.errors import DataError, named_frames, warn
from deltapes.fitting.checks import SKIP, mixed_zeros
from deltapes.fitting.linear.audit import Doubt, MixedZeros, Outliers
from deltapes.fitting.task import Task

#: Gross errors can hide lesser ones, so the audit is repeated, up to so many times.
ROUNDS = 4

Fitted = TypeVar("Fitted")


def without_outliers(
    fit: Callable[..., Fitted], tasks: Sequence[Task], quantity: str = "labels"
) -> tuple[Fitted, list[Task], list[Indices]]:
    """Return ``fit(*tasks)``, the tasks less their outliers, and the outliers of each.

    An audit numbers the frames that count, through all tasks in turn.
    """
    kept = list(tasks)
    strict = tasks[0].strict
    audits = 0
    while True:
        owners = np.repeat(range(len(kept)), [np.count_nonzero(task.given) for task in kept])
        frames = np.concatenate([np.flatnonzero(task.given) for task in kept])
        try:
            fitted = fit(*(replace(task, check=task.check and audits < ROUNDS) for task in kept))
            break
        except Doubt as found:
            if strict:
                source = kept[owners[found.frames].max(initial=0)].target.source
                warn(_doubt(source, frames[found.frames], len(frames)))
            audits = ROUNDS
            continue
        except MixedZeros as found:
            shifted = np.isin(np.arange(len(frames)), found.frames)
            if strict:
                raise _two_zeros(kept, owners, frames, shifted, found.shift) from None
            # Labels of one calculator have one zero, so the fewer are of another SCF solution.
            wrong = np.flatnonzero(shifted if shifted.mean() < 0.5 else ~shifted)
        except Outliers as found:
            wrong = found.frames
        kept = [task.without(frames[wrong][owners[wrong] == n]) for n, task in enumerate(kept)]
        audits += 1
    outliers = [np.flatnonzero(a.given != b.given) for a, b in zip(tasks, kept, strict=True)]
    for task, frames in zip(tasks, outliers, strict=True):
        if len(frames):
            warn(
                f"the other frames of {task.target.source} contradict the {quantity} of "
                f"{named_frames(frames)} (counted from 0 among the "
                f"{len(task.given):,} given), which the fit has left out. "
                "Look there for a calculation that failed, or a wrong unit."
            )
    return fitted, kept, outliers


def _doubt(source: str, suspects: Indices, count: int) -> str:
    if len(suspects):
        return (
            f"the other frames of {source} seem to contradict the labels "
            f"of {named_frames(suspects)} (counted from 0), but are too few to be sure, so the fit "
            "keeps it. Look there for a calculation that failed."
        )
    return (
        f"the {count} frames of {source} are too few to be audited: they do "
        "not yet predict each other's energies, so a wrong one would pass. Add more frames."
    )


def _two_zeros(
    tasks: Sequence[Task], owners: Indices, frames: Indices, shifted: Indices, shift: float
) -> DataError:
    """Return the error that says where the zero changes: within a dataset, or between two."""
    number = int(np.bincount(owners, shifted).argmax())
    within = owners == number
    source = tasks[number].target.source
    if shifted[within].all():
        return DataError(
            f"the zero of energy of {source} (dataset {number}) differs by {abs(shift):.3g} "
            f"eV from that of another dataset of the same molecule. {SKIP}"
        )
    return mixed_zeros(source, frames[within & shifted], frames[within & ~shifted], shift)
