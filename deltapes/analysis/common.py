"""What the analyses share: a potential with its atoms."""

import sys
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np
from ase import Atoms
from ase.calculators.calculator import BaseCalculator

from deltapes.arrays import Array, Indices
from deltapes.core.evaluator import Evaluator
from deltapes.core.potential import Potential, Surface
from deltapes.core.sums import Reordered
from deltapes.errors import DataError, warn
from deltapes.molecule.geometry import check_positions
from deltapes.molecule.masses import Masses, isotopic_masses
from deltapes.molecule.molecule import Molecule
from deltapes.molecule.symmetry import elements, order
from deltapes.report import Report
from deltapes.terms.calculator import as_potential

MOST_PERMUTATIONS = 2000
PotentialLike = Potential | BaseCalculator


def resolve(model: Any, atoms: Atoms | None) -> tuple[Potential, Atoms]:
    """Return the model as a potential, and a copy of the atoms or its own rough geometry."""
    potential = as_potential(model)
    if atoms is None and hasattr(potential, "cluster_"):
        return potential, Atoms(*potential.cluster_)
    if atoms is None:
        if (molecule := potential.molecule) is None:
            raise DataError(f"{potential!r} applies to any molecule: pass the atoms too")
        info = potential._surface.state.info
        return potential, Atoms(molecule.numbers, molecule.positions, info=info)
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


def like_atoms(molecule: Molecule, masses: Array) -> Indices:
    """Return the permutations (permutations, atoms) of a molecule's symmetry that keep the masses.

    Of a very large group, they are only those that its generators reach in two steps.
    """
    identity = np.arange(len(masses))[None]
    steps = np.vstack([identity, molecule.symmetry, np.argsort(molecule.symmetry)])
    is_small = order(molecule.symmetry) <= MOST_PERMUTATIONS
    group = (
        elements(molecule.symmetry)
        if is_small
        else np.unique(steps[:, steps].reshape(-1, len(masses)), axis=0)
    )
    return group[np.isclose(masses[group], masses, rtol=1e-7).all(axis=1)]


def for_search(potential: Potential, atoms: Atoms) -> Surface:
    """Return the potential matched to these atoms once and for all."""
    evaluator = Evaluator(potential._surface, atoms)
    return Surface(Reordered(evaluator.term, evaluator.batch.order()))


Arguments = ParamSpec("Arguments")
Outcome = TypeVar("Outcome")


@dataclass(frozen=True, repr=False, eq=False)
class Prediction(Report):
    """A report of what a surface predicts. A subclass writes ``_text``.

    Attributes
    ----------
    missed_target : a sentence that ends the report if its model missed its target; else empty
    """

    missed_target: str = field(default="", kw_only=True)

    @abstractmethod
    def _text(self) -> str:
        """Return the table."""

    def __str__(self) -> str:
        return f"{self._text()}\n{self.missed_target}" if self.missed_target else self._text()


def missed_target(model: Any) -> str:
    """Return the sentence that marks the results of a model; nothing unless it missed a target."""
    validation = as_potential(model).validation_
    return "" if validation is None else validation.caveat


def warn_of_missed_target(model: Any) -> None:
    """Warn if a model missed its target, for results that have no report to say so."""
    if sentence := missed_target(model):
        warn(sentence)


def marked(
    analysis: Callable[Concatenate[Any, Arguments], Outcome],
) -> Callable[Concatenate[Any, Arguments], Outcome]:
    """Let an analysis of a model that missed its target mark its report, and warn its caller.

    Calls from within deltapes get no warning: they are steps of something that speaks for itself.
    """

    @wraps(analysis)
    def run(model: Any, *arguments: Arguments.args, **options: Arguments.kwargs) -> Outcome:
        result = analysis(model, *arguments, **options)
        if not sys._getframe(1).f_globals.get("__name__", "").startswith("deltapes."):
            warn_of_missed_target(model)
        if isinstance(result, Prediction):
            return replace(result, missed_target=missed_target(model))
        return result

    return run
