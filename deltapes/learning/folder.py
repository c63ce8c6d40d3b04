"""The folder in which one level is learned, with the question that it answers.

``train.labels`` and ``test.labels`` are the stores of the training and the held-out frames, and
never lose a label. ``question.json`` has the goal's question, and the number of training frames
that were there before it was asked. A new question gets new held-out frames, a new budget and a
first round of its own. A folder that records no question counts its training frames as those of
the first that it is asked.
"""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from ase import Atoms

from deltapes.core.batch import as_batch
from deltapes.data.dataset import Dataset
from deltapes.data.readers import read_geometries
from deltapes.errors import DataError
from deltapes.files import atomic_write, write_geometries
from deltapes.learning.goals import Goal, Question
from deltapes.levels.journal import key_of
from deltapes.levels.store import LabelStore
from deltapes.molecule.matching import by_element

#: The files that keep the held-out frames of the present question.
VALIDATION_FRAMES = "walkers.traj"
TEST_FRAMES = "test-walkers.traj"


class Folder:
    """The frames of a run, under their keys in the stores.

    ``label`` is the function of that name, with the level and its options given.

    Attributes
    ----------
    chosen : the training frames that were chosen for this question, labelled or not
    inherited : the labelled ones that were chosen for other questions
    held_out : the frames that this run has set aside
    """

    def __init__(self, path: Path, goal: Goal, label: Callable[..., Dataset]) -> None:
        self.path = path
        self.label = label
        self.numbers = goal.atoms.numbers
        self.question = goal.question
        store = LabelStore(path / "train.labels")
        self._label_training = partial(label, path=store.path, forces=goal.forces)
        points = store.points() if store.path.exists() else {}
        symbols = "".join(goal.atoms.symbols)
        if points and store.settings["atoms"] != symbols:
            raise DataError(
                f"{store.path} is of {store.settings['atoms']}, not of {symbols}: "
                "give another folder"
            )
        path.mkdir(parents=True, exist_ok=True)
        earlier = self._record_question(len(points)) if self.question else 0
        self.chosen: dict[str, Atoms] = {}
        self.inherited: dict[str, Atoms] = {}
        self.held_out: dict[str, Atoms] = {}
        for key, point in points.items():
            if point.number >= earlier:
                self.chosen[key] = Atoms(self.numbers, point.positions)
            elif point.labels:
                self.inherited[key] = Atoms(self.numbers, point.positions)

    def kept(self, name: str, draw: Callable[[], list[Atoms]]) -> list[Atoms]:
        """Return some frames to hold out, which are drawn once for each question."""
        if not self.question:
            return draw()
        if not (self.path / name).exists():
            write_geometries(self.path / name, draw())
        return read_geometries(self.path / name)

    def unused(self, images: list[Atoms]) -> dict[str, Atoms]:
        """Return the geometries that are in none of the sets, in the stores' order of elements."""
        batch = as_batch(images, None)
        positions = batch.positions[:, by_element(self.numbers, batch.numbers).ravel()]
        frames = {key_of(x): Atoms(self.numbers, x) for x in positions}
        used = self.chosen | self.inherited | self.held_out
        return {key: atoms for key, atoms in frames.items() if key not in used}

    def hold_out(self, images: list[Atoms], count: int) -> Dataset | None:
        """Set the first unused geometries aside, and return them with their energies, if any."""
        frames = dict(list(self.unused(images).items())[:count])
        if not frames:
            return None
        self.held_out |= frames
        return self.label(list(frames.values()), path=self.path / "test.labels", forces=False)

    def training_sets(self) -> list[Dataset]:
        """Return the chosen frames with their labels: alone, and with any inherited ones.

        Those of another well, or of far higher energies, can spoil a small polynomial. So the
        validation frames decide whether they still apply.
        """
        sets = [self._label_training(list(self.chosen.values()))]
        # What fails in this run is not tried again in each of its rounds.
        self._label_training = partial(self._label_training, retry=False)
        if self.inherited:
            sets.append(self._label_training([*self.inherited.values(), *self.chosen.values()]))
        return sets

    def _record_question(self, stored: int) -> int:
        """Return how many of so many stored training frames predate the question."""
        path = self.path / "question.json"
        earlier = 0
        if path.exists():
            try:
                record = json.loads(path.read_text(encoding="utf-8"))
                if _is_same(record["question"], self.question) and record["earlier"] <= stored:
                    return record["earlier"]
            except (ValueError, LookupError, TypeError):
                raise DataError(f"{path} is damaged: delete it, which loses no label") from None
            earlier = stored
        for name in VALIDATION_FRAMES, TEST_FRAMES:
            (self.path / name).unlink(missing_ok=True)
        with atomic_write(path) as draft:
            record = {"question": self.question, "earlier": earlier}
            draft.write_text(json.dumps(record), encoding="utf-8")
        return earlier


def _is_same(first: Question, second: Question) -> bool:
    """Return whether the numbers of two questions agree to 1%.

    That lets a minimum be found again from another start, and tells conformers and isotopes apart.
    """
    return set(first) == set(second) and all(
        len(first[name]) == len(numbers) and np.allclose(first[name], numbers, rtol=0.01)
        for name, numbers in second.items()
    )
