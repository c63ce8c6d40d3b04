"""A level of theory: whatever computes the labels of one geometry.

A new kind of level subclasses ``Level``, and writes ``name`` and ``compute``. It overrides the rest
only where that concerns it. Levels are copied to workers, so they hold no open files. Several
points may be computed at once, so a level that runs a program does that in a temporary folder.

Quantities go by their keys in ASE's results, such as "energy", "forces" and "dipole".
"""

import copy
import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from ase import Atoms
from ase.calculators.calculator import BaseCalculator, PropertyNotImplementedError

from deltapes.arrays import Array
from deltapes.data.quantities import QUANTITIES
from deltapes.errors import Awaited, listed

if TYPE_CHECKING:  # Each worker imports this module, and should start quickly.
    from deltapes.core.potential import Potential

#: The labels of one geometry, in eV and Å.
PointLabels = dict[str, Array]
#: What decides a label. Its names and values are part of the store's format.
Settings = dict[str, Any]
#: Stands for a setting that JSON cannot hold.
OPAQUE = "<an object>"
#: What the parts of a composite level leave for each other, while it computes one point.
SHARED: ContextVar[dict[Any, Any] | None] = ContextVar("shared", default=None)


class AwaitedOutputs(Awaited):
    """Labels wait for another program, whose inputs are written.

    Attributes
    ----------
    problems : for each such input, what is wrong with its output; nothing if there is none yet
    """

    def __init__(self, problems: dict[Path, str]) -> None:
        super().__init__(problems)
        self.problems = problems

    @classmethod
    def of_all(cls, errors: Iterable[Self]) -> Self:
        return cls({path: text for error in errors for path, text in error.problems.items()})

    def __str__(self) -> str:
        missing: dict[Path, list[str]] = {}
        for path in sorted(path for path, problem in self.problems.items() if not problem):
            missing.setdefault(path.parent, []).append(path.name)
        lines = [
            f"Inputs in {folder} without an output ({len(names):,}): {listed(names, 8)}"
            for folder, names in missing.items()
        ]
        lines += [f"{path}: {problem}" for path, problem in self.problems.items() if problem]
        advice = "Run these inputs, put each NAME.out or NAME.log beside its input, and run again."
        return "\n".join([*lines, advice])


class Outcome(NamedTuple):
    """The labels of a geometry, or why it has none."""

    labels: PointLabels
    error: str | None = None


class Cost(NamedTuple):
    """What one point takes.

    Attributes
    ----------
    memory : the least number of bytes; 0 if that is not known
    is_quick : whether a batch of points is done before a worker process would have started
    seconds : about how long, on one core of the reference in ``timing.py``; 0 if not known
    field, field_seconds : a name for its SCF solution, and that solution's part of the time
    """

    memory: float = 0.0
    is_quick: bool = False
    seconds: float = 0.0
    field: str = ""
    field_seconds: float = 0.0


class Level(ABC):
    """A source of labels.

    Attributes
    ----------
    calculator : the ASE calculator that gives the labels, if any. Its charge and spin are heeded
    potential : the surface that gives the labels, if any. Such a level need not be learned
    takes_ghosts : whether atoms that ``info["ghosts"]`` marks lend their basis functions alone
    is_local : whether deltapes computes it, and does not wait for another program's files
    is_quantum_chemistry : whether it is known to solve for the electrons, as xTB roughly does
    sound_since : the first version of the store in which all of this level's labels are right
    """

    calculator: Any = None
    potential: "Potential | None" = None
    takes_ghosts = False
    is_local = True
    is_quantum_chemistry = False
    sound_since = 1

    @property
    @abstractmethod
    def name(self) -> str:
        """What datasets and messages call the level."""

    @abstractmethod
    def compute(self, atoms: Atoms, wanted: Collection[str]) -> PointLabels:
        """Return the wanted labels of a geometry, and any others that come free.

        The atoms' ``info`` has their "charge" and "multiplicity". If this raises, the point is
        recorded as failed, and the others go on.
        """

    def cost(self, atoms: Atoms, wanted: Collection[str]) -> Cost:
        """Return what a point of this molecule takes, or raise ``DataError`` if none can be had."""
        return Cost()

    def gives(self, quantity: str) -> bool:
        """Return whether the level can compute a quantity."""
        return quantity in ("energy", "forces")

    def doubt(self, atoms: Atoms) -> str:
        """Return why the level may fail for a molecule at its minimum; nothing if it is sound."""
        return ""

    @property
    def settings(self) -> Settings:
        """All that is known to decide a label. A store refuses a level with other settings."""
        return {"calculator": type(self).__name__, "level": self.name}

    @property
    def is_known_by_settings(self) -> bool:
        """Whether equal settings mean equal labels. If not, a stored label is computed again."""
        return False

    def vouches_for(self, atoms: Atoms, version: int) -> bool:
        """Return whether a geometry escaped the faults that spoiled single points of a version."""
        return True


@dataclass
class CalculatorLevel(Level):
    """Any ASE calculator."""

    calculator: BaseCalculator

    @property
    def name(self) -> str:
        settings = self.settings
        return settings.get("level") or settings.get("method") or settings["calculator"]

    def compute(self, atoms: Atoms, wanted: Collection[str]) -> PointLabels:
        labels = {}
        # The forces come first, since most calculators then have the energy too.
        if "forces" in wanted:
            labels["forces"] = self.calculator.get_forces(atoms)
        labels["energy"] = self.calculator.get_potential_energy(atoms)
        for key in (quantity.ase_key for quantity in QUANTITIES if quantity.is_extra):
            if self.gives(key):
                with suppress(PropertyNotImplementedError):
                    labels[key] = self.calculator.get_property(key, atoms, key in wanted)
        return labels

    def gives(self, quantity: str) -> bool:
        return quantity in getattr(self.calculator, "implemented_properties", ("energy", "forces"))

    @property
    def settings(self) -> Settings:
        parameters = dict(getattr(self.calculator, "parameters", None) or {})
        return as_stored(parameters) | {"calculator": type(self.calculator).__name__}

    @property
    def is_known_by_settings(self) -> bool:
        is_set = bool(getattr(self.calculator, "todict", dict)())
        return is_set and OPAQUE not in json.dumps(self.settings)


class PotentialLevel(CalculatorLevel):
    """A fitted surface, or any other potential."""

    def __init__(self, potential: "Potential") -> None:
        super().__init__(potential.calculator())
        self.potential = potential

    def cost(self, atoms: Atoms, wanted: Collection[str]) -> Cost:
        return Cost(is_quick=True, seconds=1e-3)


class XTBLevel(CalculatorLevel):
    """Extended tight binding (Bannwarth, Ehlert and Grimme, 2019), from an unused ``TBLite``."""

    def compute(self, atoms: Atoms, wanted: Collection[str]) -> PointLabels:
        # A used calculator starts from its last orbitals, so a radical could end in another state.
        return CalculatorLevel(copy.deepcopy(self.calculator)).compute(atoms, wanted)

    def cost(self, atoms: Atoms, wanted: Collection[str]) -> Cost:
        return Cost(is_quick=True, seconds=2e-3 + 6e-5 * len(atoms) ** 2)


def as_stored(settings: Settings) -> Settings:
    """Return settings as they come back from JSON, so that they equal those that a store holds."""
    # NaN becomes a string, since it would not equal itself.
    return json.loads(json.dumps(settings, default=_for_json), parse_constant=str)


def _for_json(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return str(value) if isinstance(value, Path) else OPAQUE
