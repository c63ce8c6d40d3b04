"""A potential that is fitted to data, and is a scikit-learn estimator."""

import copy
import html
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any, Self

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.core.accuracy import Errors
from deltapes.core.batch import Geometries
from deltapes.core.functional import Functional
from deltapes.core.potential import BuiltIn, Surface
from deltapes.core.term import Term
from deltapes.core.validation import Certainty, Validation
from deltapes.data.dataset import Dataset
from deltapes.errors import DataError, named_frames
from deltapes.fitting.configurable import Configurable
from deltapes.fitting.pip.prior import Prior
from deltapes.fitting.task import Task
from deltapes.molecule.molecule import Molecule
from deltapes.storable import Storable


@dataclass(frozen=True)
class Provenance(Storable):
    """What a model was fitted to, when, and by which version of deltapes."""

    source: str
    level: str | None
    charge: int | None
    multiplicity: int | None
    frames: int
    frames_with_forces: int
    frames_damped: int
    date: str
    version: str

    def __str__(self) -> str:
        facts = [
            f"{self.frames:,} frames of {self.source}",
            f"{self.frames_with_forces:,} with forces",
            f"{self.frames_damped:,} damped as extreme" if self.frames_damped else None,
            self.level,
            f"charge {self.charge:+d}" if self.charge else None,
            f"multiplicity {self.multiplicity}" if (self.multiplicity or 1) > 1 else None,
        ]
        return f"{', '.join(filter(None, facts))}; {self.date}, deltapes {self.version}"


class Model(BuiltIn, Configurable):
    """A potential that ``fit`` makes.

    Attributes
    ----------
    surface_ : the fitted surface. A new fit replaces it and never changes it
    provenance_ : what it was fitted to
    training_errors_ : its errors on the training frames, the damped ones aside. A model of more
        than one molecule has ``dataset_errors_`` in its place
    validation_ : how active learning ended, with ``target`` and ``reached``; else None
    outliers_ : the indices of the frames that the others contradict, and that the fit left out
    note : the note that the model's file held
    """

    fit: Callable[..., Self]
    surface_: Surface
    provenance_: Provenance | None = None
    training_errors_: Errors | None = None
    validation_: Validation | Certainty | None = None
    outliers_: Any = np.zeros(0, dtype=np.int64)
    note = ""

    @property
    def _surface(self) -> Surface:
        try:
            return self.surface_
        except AttributeError:
            from sklearn.exceptions import NotFittedError

            raise NotFittedError(f"{self!r} is not fitted: call its fit(data) first") from None

    @property
    def _revision(self) -> object:
        return vars(self).get("surface_")

    @property
    def _is_level(self) -> bool:
        return not self._surface.term.crude

    @property
    def _direct(self) -> "Model | None":
        """The fitter that a learning curve compares the model with, if there is one."""
        return None

    @property
    def _lent(self) -> Prior | None:
        """The prior that a correction to this model may borrow, if it has one."""
        return None

    def _with_surface(self, surface: Surface) -> Self:
        model = copy.copy(self)
        model.surface_ = surface
        return model

    def predict(self, x: Geometries) -> Any:
        """Return the energies, eV."""
        return self.energy(x)

    def score(self, data: Dataset, y: None = None) -> float:
        """Return minus the RMSE of the energies in eV, so that higher is better."""
        data = self.domain.as_totals(data, self._surface.term)
        return -float(np.sqrt(np.mean((self.energy(data) - data.energies) ** 2)))

    def _finish(self, surface: Surface, tasks: Sequence[Task]) -> Self:
        """Take on a surface, and record the data that it was fitted to."""
        datasets = [task.target[task.given > 0] for task in tasks]
        levels = {data.level for data in datasets}
        self.training_errors_ = (
            training_errors(surface.term, tasks[0]) if surface.molecule else None
        )
        self.provenance_ = Provenance(
            ", ".join(dict.fromkeys(data.source for data in datasets)),
            levels.pop() if len(levels) == 1 else None,
            surface.state.charge,
            surface.state.multiplicity,
            frames=sum(map(len, datasets)),
            frames_with_forces=sum(int(data.has_forces.sum()) for data in datasets),
            frames_damped=sum(int((task.weights < task.given).sum()) for task in tasks),
            date=datetime.now(UTC).date().isoformat(),
            version=version("deltapes"),
        )
        self.surface_ = surface
        self.validation_ = None
        self.note = ""
        return self

    def _information(
        self,
        pool: Geometries,
        labelled: Geometries | None,
        forces: bool,
        answers: Functional | None = None,
        molecule: Molecule | None = None,
    ) -> tuple[Array, Array]:
        """Return what labelling each frame of a pool would teach, for active learning.

        The coefficients are whitened by their covariance, given the ``labelled`` frames.

        Returns
        -------
        rows : (pool, rows, terms), those that each frame would add, in units of their noise
        targets : (answers, terms), what each term adds to the ``answers``, whose positions are in
            the model's own atom order. By default they are the energies of all the frames
        """
        raise DataError(f"frames are chosen for a PIP, alone or as a correction, not for {self!r}")

    def _details(self) -> dict[str, object]:
        """Return what a subclass adds to the printed summary."""
        return {}

    def __sklearn_is_fitted__(self) -> bool:
        return self._revision is not None

    def __str__(self) -> str:
        if not self.__sklearn_is_fitted__():
            return f"{self!r}, not fitted"
        facts = {
            "molecule": self.domain,
            "fitted to": self.provenance_,
            "left out": _named(self.outliers_),
            "training": self.training_errors_,
            "tested": self.validation_,
            "dipoles": self.surface_.dipoles and self.surface_.dipoles[-1],
            **self._details(),
            "note": self.note,
        }
        rows = (
            f"\n  {name:<11}" + str(fact).replace("\n", "\n" + " " * 13)
            for name, fact in facts.items()
            if fact
        )
        return repr(self) + "".join(rows)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {"text/plain": str(self), "text/html": f"<pre>{html.escape(str(self))}</pre>"}


def _named(outliers: Indices | list[Indices]) -> str:
    if isinstance(outliers, list):
        return "; ".join(
            f"{_named(each)} of dataset {n}" for n, each in enumerate(outliers) if len(each)
        )
    return named_frames(outliers) if len(outliers) else ""


def training_errors(term: Term, task: Task) -> Errors:
    """Return a term's errors on a task's target, the damped frames aside."""
    data = task.target[task.undamped]
    result = term.run(data.numbers, data.positions)
    return Errors.of(data, result.energies, result.forces)
