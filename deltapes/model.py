"""A potential that is fitted to data, and is a scikit-learn estimator."""

import html
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from deltapes.analysis.errors import Errors
from deltapes.arrays import Array, Indices, Mask
from deltapes.data.dataset import Dataset
from deltapes.errors import DataError
from deltapes.frames import Geometries, as_frames
from deltapes.guard.limits import Limits
from deltapes.molecule.geometry import check_positions
from deltapes.molecule.molecule import Molecule
from deltapes.potential import Potential
from deltapes.terms import Sum


@dataclass(frozen=True)
class Provenance:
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
        facts = [f"{self.frames:,} frames of {self.source}"]
        facts.append(f"{self.frames_with_forces:,} with forces")
        facts += [f"{self.frames_damped:,} damped as extreme"] if self.frames_damped else []
        facts += [self.level] if self.level else []
        facts += [f"charge {self.charge:+d}"] if self.charge else []
        facts += [f"multiplicity {self.multiplicity}"] if (self.multiplicity or 1) > 1 else []
        return f"{', '.join(facts)}; {self.date}, deltapes {self.version}"


class Model(Potential, BaseEstimator):
    """A potential that ``fit`` makes.

    Attributes
    ----------
    surface_ : the fitted surface. A new fit replaces it and never changes it
    provenance_ : what it was fitted to
    training_errors_ : its errors on the training frames, the damped ones aside
    """

    #: Whether the fit stands for the level of theory of its data, and so tracks other levels.
    follows_its_labels = True

    surface_: Sum
    provenance_: Provenance | None = None
    training_errors_: Errors | None = None
    #: The note that the model's file held.
    note = ""

    @property
    def surface(self) -> Sum:
        try:
            return self.surface_
        except AttributeError:
            raise NotFittedError(f"{self!r} is not fitted: call its fit(data) first") from None

    @property
    def molecule(self) -> Molecule | None:  # type: ignore[override]
        return self.surface.molecule

    @property
    def limits(self) -> Limits | None:  # type: ignore[override]
        return self.surface.limits

    @property
    def bare_terms(self) -> tuple[Potential, ...]:
        return self.surface.bare_terms

    def guarded_on(self, numbers: Indices, positions: Array) -> Potential | None:
        return self.surface.guarded_on(numbers, positions)

    def compute(self, numbers: Indices, positions: Array) -> tuple[Array, Array]:
        return self.surface.compute(numbers, positions)

    def compute_energy(self, numbers: Indices, positions: Array) -> Array:
        return self.surface.compute_energy(numbers, positions)

    def compute_hessian(self, numbers: Indices, positions: Array) -> Array:
        return self.surface.compute_hessian(numbers, positions)

    def predict(self, x: Geometries) -> Any:
        """Return the energies, eV."""
        return self.energy(x)

    def uncertainty(self, x: Geometries) -> Any:
        """Return the standard deviation (eV) to expect of the energy's error."""
        frames = as_frames(x, self.molecule)
        check_positions(frames.numbers, frames.positions)
        deviations = self.compute_uncertainty(frames.positions)
        return float(deviations[0]) if frames.single else deviations

    def compute_uncertainty(self, positions: Array) -> Array:
        """Return the deviations (frames,) of positions in the model's order, unchecked."""
        raise DataError(f"{self!r} has no uncertainty: a PIP has, alone or as a correction")

    def score(self, data: Dataset, y: None = None) -> float:
        """Return minus the RMSE of the energies in eV, so that higher is better."""
        return -float(np.sqrt(np.mean((self.energy(data) - data.energies) ** 2)))

    def _finish(self, surface: Sum, data: Dataset, ordinary: Mask) -> None:
        """Take on a surface, and record the data that it was fitted to."""
        energies, forces = surface.compute(data.numbers, data.positions)
        self.training_errors_ = Errors.of(data[ordinary], energies[ordinary], forces[ordinary])
        self.provenance_ = Provenance(
            data.source,
            data.level,
            data.charge,
            data.multiplicity,
            frames=len(data),
            frames_with_forces=int(data.has_forces.sum()),
            frames_damped=int((~ordinary).sum()),
            date=datetime.now(UTC).date().isoformat(),
            version=version("deltapes"),
        )
        self.surface_ = surface
        self.note = ""

    def _details(self) -> dict[str, object]:
        """Return what a subclass adds to the printed summary."""
        return {}

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "surface_")

    def __str__(self) -> str:
        if not self.__sklearn_is_fitted__():
            return f"{self!r}, not fitted"
        facts = {
            "molecule": self.molecule,
            "fitted to": self.provenance_,
            "training": self.training_errors_,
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
