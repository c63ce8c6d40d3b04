"""The one loop of all simulations.

A simulation moves a batch of geometries, such as trajectories or walkers. A ``Rule`` holds their
state and knows one step of it: where they go, and what follows from the energies there. ``run``
repeats that step. It evaluates the surface, counts how often the guard acts, keeps the rule's
records, shows the progress and writes checkpoints. A new kind of simulation is a new rule.
"""

import json
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import ClassVar

import numpy as np

from deltapes import hdf5
from deltapes.arrays import Array
from deltapes.core.term import GUARDED, Result
from deltapes.errors import DataError
from deltapes.progress import progress

#: The version of the checkpoint's format.
VERSION = 2
#: A run that is killed loses at most so many seconds of its work.
CHECKPOINT_SECONDS = 30
#: The guard's share is counted at every so many steps, since neighbouring steps say the same.
CENSUS_INTERVAL = 50

Records = dict[str, Array | float]


class Rule(ABC):
    """The state of a batch of geometries, and one step of their motion.

    Attributes
    ----------
    surface : takes positions to their ``Result``. ``Evaluator.run`` also warns of extrapolation
    zero : the energy that the heights are measured from, eV
    positions : (batch, atoms, 3), Å
    heights : (batch,), the energies of the positions above the zero, eV
    step : the number of the present step, from 1; 0 before the first
    history : the values that ``record`` has given, by name. Under "touched", ``run`` adds the share
        of the batch whose energy a guard has changed
    settings : what a run must share with a checkpoint to go on from it, as JSON can hold it
    finished : a rule that can end its run early sets this, and has it in its ``state``
    work : where the progress bar counts something other than steps, how much of it there is
    """

    #: What the progress bar calls the run.
    title: ClassVar[str]
    #: The attributes that a checkpoint holds, all arrays or numbers. No record has their names.
    state: ClassVar[tuple[str, ...]] = ("step", "positions", "heights")

    def __init__(
        self,
        surface: Callable[[Array], Result],
        positions: Array,
        rng: np.random.Generator,
        zero: float = 0.0,
    ) -> None:
        self.surface = surface
        self.zero = zero
        self.positions = positions
        self.heights: Array = np.zeros(len(positions))
        self.rng = rng
        self.step = 0
        self.history: dict[str, list] = defaultdict(list)
        self.settings: dict[str, object] = {}
        self.finished = False
        self.work = 0

    @property
    def done(self) -> int:
        """How much of its work, or else how many steps, it has done."""
        return self.step

    @abstractmethod
    def move(self) -> Array:
        """Begin a step, and return the positions at which it needs the surface."""

    @abstractmethod
    def accept(self, moved: Array, result: Result) -> None:
        """End the step, given the surface's result at those positions."""

    def record(self) -> Records:
        """Return what the history keeps of this step. Later steps must not change the arrays."""
        return {}


def run(rule: Rule, steps: int, checkpoint: str | Path | None = None) -> dict[str, list]:
    """Advance a rule until it has made so many steps or is finished, and return its history.

    If the checkpoint exists, the run goes on from it, with the same numbers as if it had never
    stopped. The history may then be longer than ``steps``.
    """
    if checkpoint is not None and Path(checkpoint).exists():
        _resume(rule, checkpoint)
    elif checkpoint is not None:
        # A file that cannot be written should stop the run before its work, and not after.
        _save(rule, checkpoint)
    saved_at = time.monotonic()
    with progress(None, rule.title, total=rule.work or steps, initial=rule.done) as bar:
        while rule.step < steps and not rule.finished:
            _advance(rule)
            bar.update(rule.done - bar.n)
            is_last = rule.finished or rule.step == steps
            if checkpoint and (is_last or time.monotonic() - saved_at > CHECKPOINT_SECONDS):
                _save(rule, checkpoint)
                saved_at = time.monotonic()
    return rule.history


def _advance(rule: Rule) -> None:
    rule.step += 1
    moved = rule.move()
    result = rule.surface(moved)
    rule.accept(moved, result)
    if rule.step % CENSUS_INTERVAL == 0:
        rule.history["touched"].append(np.mean(result.activity == GUARDED))
    for name, value in rule.record().items():
        rule.history[name].append(value)


def saved_settings(path: str | Path | None) -> dict[str, object]:
    """Return the settings of the run in a checkpoint; none if there is no such file."""
    if path is None or not Path(path).exists():
        return {}
    with hdf5.reading(path, hdf5.CHECKPOINT, VERSION) as file:
        return json.loads(file.attrs["state"])["settings"]


def _save(rule: Rule, path: str | Path) -> None:
    header = {"settings": rule.settings, "rng": rule.rng.bit_generator.state}
    contents = {name: getattr(rule, name) for name in rule.state} | rule.history
    with hdf5.writing(path, hdf5.CHECKPOINT, VERSION) as file:
        file.attrs["state"] = json.dumps(header, default=np.generic.item)
        for name, value in contents.items():
            array = np.asarray(value)
            file.create_dataset(name, data=array, fletcher32=array.size > 1)


def _resume(rule: Rule, path: str | Path) -> None:
    """Set a rule to a checkpoint's state. Raise if that is of another run."""
    with hdf5.reading(path, hdf5.CHECKPOINT, VERSION) as file:
        header = json.loads(file.attrs["state"])
        contents = {name: file[name][()] for name in file}
        if file.attrs["version"] == 1:  # These are all of Monte Carlo, with an energy a step.
            contents |= {"deepest": file.attrs["deepest"], "step": len(contents["energies"])}
        for name in rule.state:
            setattr(rule, name, contents.pop(name))
    for name, value in rule.settings.items():
        if header["settings"][name] != value:
            raise DataError(
                f"{path} is of a run with {name} {header['settings'][name]}, not {value}"
            )
    heights = rule.surface(rule.positions).energies - rule.zero
    if not np.allclose(heights, rule.heights, rtol=0, atol=1e-6):
        raise DataError(f"{path} is of a run on another surface, or from another minimum")
    rule.rng.bit_generator.state = header["rng"]
    rule.history.update({name: list(values) for name, values in contents.items()})
