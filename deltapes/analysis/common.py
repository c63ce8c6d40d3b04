"""What all analyses and simulations share: how they take a model, and how they mark a result.

An analysis starts with ``resolve``. If its numbers are predictions of the surface, it is decorated
with ``marked``, and its report is a ``Prediction``. It then says so whenever the model missed the
target that it was learned to.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar

from ase import Atoms
from ase.calculators.calculator import BaseCalculator

from deltapes.core.evaluator import Evaluator
from deltapes.core.potential import Potential, Surface
from deltapes.core.sums import Reordered
from deltapes.errors import DataError, warn
from deltapes.molecule.geometry import check_positions
from deltapes.molecule.masses import Masses, isotopic_masses
from deltapes.progress import one_task
from deltapes.report import Parts, Report, Row
from deltapes.terms.calculator import as_potential

PotentialLike = Potential | BaseCalculator
Arguments = ParamSpec("Arguments")
Outcome = TypeVar("Outcome")
#: What a report says of its error bars.
FIT_ERROR = "± is one standard deviation of the fit alone."


class ConvergenceError(DataError):
    """What a search sought cannot be reached from the geometry and the settings given."""


def resolve(model: PotentialLike, atoms: Atoms | None) -> tuple[Potential, Atoms]:
    """Return the model as a potential, and a copy of the atoms or else its own rough geometry."""
    potential = as_potential(model)
    if atoms is None:
        atoms = potential.domain.start()
        atoms.info |= potential._surface.state.info
    if not isinstance(atoms, Atoms) or len(atoms) < 2:
        raise DataError(f"expected the ASE Atoms of a molecule, not {atoms!r}")
    check_positions(atoms.numbers, atoms.positions[None])
    return potential, atoms.copy()


def isotopologue(potential: Potential, atoms: Atoms, masses: Masses) -> Atoms:
    """Return a copy of the atoms with the masses to compute with, and the potential's state."""
    named = atoms.copy()
    named.set_masses(isotopic_masses(atoms, masses))
    named.info = potential._surface.state.info | named.info
    return named


def for_search(potential: Potential, atoms: Atoms) -> Surface:
    """Return the potential in the atoms' order, which it keeps however far they move.

    Unlike ``Potential.on``, it has no limits to warn of, and never searches for a symmetry.
    """
    evaluator = Evaluator(potential._surface, atoms)
    return Surface(Reordered(evaluator.term, evaluator.batch.order()))


@dataclass(frozen=True, repr=False, eq=False)
class Prediction(Report):
    """A report of what a surface predicts. A subclass writes ``_parts``.

    Attributes
    ----------
    missed_target : a sentence that ends the report if its model missed its target; else empty
    """

    missed_target: str = field(default="", kw_only=True)

    def _shown(self) -> Parts:
        return [*self._parts(), self.missed_target] if self.missed_target else self._parts()

    def _rows(self) -> list[Row]:
        caveat = {"caveat": self.missed_target} if self.missed_target else {}
        return [row | caveat for row in self._own_rows()]

    def _own_rows(self) -> list[Row]:
        return super()._rows()


def missed_target(model: PotentialLike) -> str:
    """Return the sentence that marks the results of a model; nothing unless it missed a target."""
    validation = as_potential(model).validation_
    return "" if validation is None else validation.caveat


def warn_of_missed_target(model: PotentialLike) -> None:
    """Warn if a model missed its target, for results that have no report to say so."""
    if sentence := missed_target(model):
        warn(sentence)


def marked(
    analysis: Callable[Concatenate[PotentialLike, Arguments], Outcome],
) -> Callable[Concatenate[PotentialLike, Arguments], Outcome]:
    """Let an analysis of a model that missed its target mark its report, and warn its caller.

    Calls from within deltapes get no warning: they are steps of something that speaks for itself.
    """

    @wraps(analysis)
    def run(model: PotentialLike, *args: Arguments.args, **options: Arguments.kwargs) -> Outcome:
        with one_task():
            result = analysis(model, *args, **options)
        if not sys._getframe(1).f_globals.get("__name__", "").startswith("deltapes."):
            warn_of_missed_target(model)
        if isinstance(result, Prediction):
            return replace(result, missed_target=missed_target(model))
        return result

    return run
