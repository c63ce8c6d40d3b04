"""``learn``: from a molecule and a ladder of levels to a model."""

import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ase import Atoms

from deltapes.data.equations import is_equation
from deltapes.errors import DataError
from deltapes.learning.answers import Answers, Fundamentals, Splitting
from deltapes.learning.ascent import Ascent, Climb
from deltapes.learning.ladder import Ladder, Rung, monomers_of_complex
from deltapes.learning.loop import Learning
from deltapes.learning.plans import Plan, plan_of
from deltapes.learning.rate import Rate
from deltapes.learning.subjects import Subject, subject_of, subject_of_reaction
from deltapes.levels.defaults import default_ladder
from deltapes.levels.labelling import LevelLike, as_level
from deltapes.levels.level import Level
from deltapes.levels.programs.inputs import writer_named
from deltapes.levels.programs.level import Program
from deltapes.levels.workers import keeping_workers
from deltapes.progress import say
from deltapes.settings import require
from deltapes.units import WAVENUMBER


class Purpose(NamedTuple):
    """A goal's answers, if it goes by their error bars, and its default target (eV) and budget."""

    answers: type[Answers] | None
    target: float
    budget: int


GOALS = {
    "reaction": Purpose(Rate, 20 * WAVENUMBER, 1000),
    "spectrum": Purpose(Fundamentals, 2 * WAVENUMBER, 1000),
    "surface": Purpose(None, 2.5e-4, 200),
    "tunnelling": Purpose(Splitting, 5 * WAVENUMBER, 1000),
}
#: A run that is expected to take more seconds than this shows its plan and its rounds.
LONG = 30


def learn(
    atoms: Atoms | str | Path | None = None,
    low: LevelLike | None = None,
    high: LevelLike | None = None,
    folder: str | Path | None = None,
    *,
    smiles: str | None = None,
    charge: int | None = None,
    multiplicity: int | None = None,
    goal: str | None = None,
    levels: Sequence[LevelLike] | None = None,
    minutes: float | None = None,
    plan: bool = False,
    program: str | Path | None = None,
    target: float | None = None,
    budget: int | None = None,
    low_budget: int = 1000,
    max_energy: float | None = None,
    degree: int | None = None,
    low_degree: int | None = None,
    forces: bool | None = None,
    seed: int = 0,
    callback: Callable[[Any], object] | None = None,
    **labelling: Any,
) -> Ascent | Learning | Plan:
    """Learn a molecule on a ladder of levels, each as a correction to the one below.

    The result has the ``model``, says whether it ``reached`` its target, and prints its labels and
    errors. Call again to resume. For a complex of closed shells it learns each monomer, then a
    ``ManyBody`` of their pairs, as for the goal "surface".

    >>> run = dp.learn("H2O", levels=["GFN1-xTB", "GFN2-xTB"])

    Parameters
    ----------
    atoms : ``Atoms`` near the minimum, with their charge, spin and masses; a file; a name; or a
        reaction, as in "OH + H2 -> H2O + H"
    low, high : the lowest and the highest level. Given both, the default goal is "surface"
    folder : keeps every label and, but for a "surface", ``model.h5``. By default NAME-labels
    smiles : the molecule, in place of ``atoms``. Its lowest conformer is learned
    charge, multiplicity : the total charge and 2S + 1; by default those that the molecule states
    goal : "spectrum", for the fundamentals; "tunnelling", for the barrier between equivalent wells
        too; "surface", for the energies wherever the ground state's walkers go; or "reaction", the
        default for an equation, for its rates and its collisions
    levels : the ladder, from the cheapest up: names, ASE calculators or models. By default it ends
        at CCSD(T) near the basis-set limit. A model as the lowest is the baseline itself
    minutes : the time within which to give the best answer
    plan : whether only to return what the run would cost
    program : "orca", "gaussian", "molpro", "psi4" or a template. The run then writes inputs into
        the folder, and raises ``AwaitedOutputs`` until their outputs stand beside them
    target : where to stop, eV: the widest error bar of a fundamental or barrier, or the RMSE on
        walkers. The default is 2 cm⁻¹, 5 for tunnelling, or 20 for a reaction
    budget, low_budget : the most frames to fit at the highest level, and at each lower one
    max_energy : how far above the minimum to sample, or the highest energy of a collision, eV
    degree, low_degree : of the highest polynomial and of each lower one; by default from the data
    forces : whether the highest level gives forces; by default if they repay their cost
    callback : is called after each fit
    labelling : as for ``label``
    """
    began = time.monotonic()
    usual_goal = "spectrum" if low is None or high is None else "surface"
    goal = goal or ("reaction" if is_equation(atoms) else usual_goal)
    if goal not in GOALS:
        raise DataError(f"goal must be {', '.join(map(repr, GOALS))}, not {goal!r}")
    target = GOALS[goal].target if target is None else target
    budget = GOALS[goal].budget if budget is None else budget
    # A mistake in what the high level needs must not wait for the low level's labels.
    require("target", target, 0)
    require("seed", seed, 0, whole=True)
    for name, count in {"budget": budget, "low_budget": low_budget}.items():
        require(name, count, 2, whole=True)
    for name, power in {"degree": degree, "low_degree": low_degree}.items():
        require(name, 1 if power is None else power, 1, whole=True)
    for name, size in {"max_energy": max_energy, "minutes": minutes}.items():
        require(name, 1 if size is None else size, 0, above=True)
    if goal == "reaction":
        subject = subject_of_reaction(atoms, smiles, charge, multiplicity)
    else:
        subject = subject_of(atoms, smiles, charge, multiplicity)
    path = subject.folder if folder is None else Path(folder).expanduser()
    elsewhere = None if program is None else Program(writer_named(program), path / "inputs")
    *lower, top = _ladder(subject, low, high, levels, elsewhere)
    # A walk's levels take gradients unless a ladder leaves that open.
    usual = True if goal == "surface" and low is not None and high is not None else None
    rungs = [Rung(level, target / 2, low_budget, low_degree, usual) for level in lower]
    rungs.append(Rung(top, target, budget, degree, usual if forces is None else forces))

    monomers = (
        [] if subject.reaction else monomers_of_complex(subject.atoms, subject.atomic_charges)
    )
    # A surface of the whole complex cannot label its monomers.
    if any(rung.level.potential and rung.level.potential.molecule for rung in rungs):
        monomers = []
    kind = None if monomers else GOALS[goal].answers
    answers = kind and partial(kind, reaction=subject.reaction)
    planned = plan_of(subject.atoms, rungs, max_energy, path, labelling, answers)
    if plan:
        return planned
    planned.check(minutes)
    if planned.seconds > LONG:
        say(f"The labels and the model go into {path}.\n{planned}")
        callback = callback or (lambda run: say(run.news))

    deadline = began + 60 * (minutes or math.inf)
    with keeping_workers():
        if answers is not None:
            return Climb(planned, path, began, deadline, seed, labelling, callback).run()
        options = labelling | {"seed": seed, "callback": callback}
        ladder = Ladder(planned.settled(rungs), max_energy, labelling, options, deadline)
        if monomers:
            return ladder.learn_complex(monomers, path)
        return ladder.learn_molecule(subject.atoms, path)


def _ladder(
    subject: Subject,
    low: LevelLike | None,
    high: LevelLike | None,
    levels: Sequence[LevelLike] | None,
    program: Program | None,
) -> list[Level]:
    """Return the levels. One of ``low`` and ``high`` alone replaces its part of the default."""
    if levels is None:
        # xTB is no start for a reaction: it puts the saddle of H + H₂ below the reactants.
        first = 1 if subject.reaction else 0
        usual = partial(default_ladder, subject.atoms, reacts=subject.reaction is not None)
        lower = [low] if low is not None else usual()[first:2]
        levels = [*lower, *([high] if high is not None else usual()[2:])]
    elif low is not None or high is not None:
        raise DataError("give levels=, or low= and high=, but not both")
    if not isinstance(levels, list | tuple) or not levels:
        raise DataError(f"levels must be a list, from the cheapest up, not {levels!r}")
    return [as_level(level, program) for level in levels]
