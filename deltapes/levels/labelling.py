"""``label``: computing the labels that a store lacks, at any level of theory.

``as_level`` is the one place that tells the kinds of level apart. All else asks the ``Level``.
"""

import math
import time
from collections.abc import Collection
from contextlib import closing
from functools import partial
from operator import methodcaller
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from ase.calculators.calculator import BaseCalculator

from deltapes.core.batch import Geometries, as_batch
from deltapes.core.calculator import PotentialCalculator
from deltapes.core.potential import Potential
from deltapes.data.dataset import Dataset
from deltapes.errors import DataError, listed, warn
from deltapes.levels.composite import Composite
from deltapes.levels.level import (
    AwaitedOutputs,
    CalculatorLevel,
    Level,
    Outcome,
    PotentialLevel,
    XTBLevel,
    as_stored,
)
from deltapes.levels.notation import terms_of
from deltapes.levels.programs.level import Program, ProgramLevel
from deltapes.levels.pyscf.calculator import PySCF, PySCFLevel
from deltapes.levels.store import LabelStore, Point
from deltapes.levels.workers import Workers, attempt
from deltapes.molecule.geometry import check_positions
from deltapes.molecule.state import check_state, state_of
from deltapes.progress import log, progress
from deltapes.settings import require
from deltapes.terms.calculator import as_potential, in_state

#: A level, or what a user may pass for one.
LevelLike = Level | BaseCalculator | Potential | str
#: The levels that tblite computes.
XTB = {name.lower(): name for name in ("GFN1-xTB", "GFN2-xTB")}
#: The outcome of a point that killed every worker that took it up.
DIED = Outcome({}, "its worker died again and again")


def label(
    frames: Geometries,
    calculator: LevelLike,
    path: str | Path,
    *,
    forces: bool = True,
    dipoles: bool = False,
    charge: int | None = None,
    multiplicity: int | None = None,
    workers: int | None = None,
    client: Any = None,
    retry: bool = False,
    minutes: float = math.inf,
) -> Dataset:
    """Return the frames with their labels, in order, less any that failed.

    >>> data = dp.label(molecule("CH3CH2OH"), ethanol, "ethanol.labels")

    Parameters
    ----------
    frames : ``Atoms``, a list of them or a ``Dataset``, all of one molecule
    calculator : an ASE calculator, a potential, "GFN2-xTB", or a level such as "B3LYP/def2-SVP"
    path : the ``LabelStore`` that keeps each point as it finishes
        A geometry that it holds is not computed again, and other settings are refused.
    forces : False to leave them out. Dipoles come with them, if the calculator has any
    dipoles : True to compute dipoles without forces too. At a correlated level they cost as much
    charge, multiplicity : the total charge and 2S + 1; by default those that the frames state
    workers : how many local processes, by default one a core; 1 computes in this process
        PySCF takes no more of them than the memory holds.
    client : a ``distributed.Client`` that computes the points in their place
    retry : whether to try again the points that failed in earlier runs
    minutes : the time after which to stop. The frames that are left wait for another call
    """
    require("minutes", min(minutes, 1), 0)
    deadline = time.monotonic() + 60 * minutes
    level = as_level(calculator)
    wanted = wanted_of(level, forces, dipoles)
    frames = as_images(frames)
    # Only their geometries are read here: the state that is given overrules what they say.
    batch = as_batch(
        [Atoms(frame.numbers, frame.positions, pbc=frame.pbc) for frame in frames], None
    )
    check_positions(batch.numbers, batch.positions)
    state = state_of(frames, charge, multiplicity)
    # Each point is computed on a copy of these atoms, which tell the level their state.
    template = in_state(Atoms(batch.numbers, batch.positions[0]), state, level.calculator)
    stated = {name: template.info[name] for name in ("charge", "multiplicity")}
    check_state(template, **stated)
    pool = Workers(level, level.cost(template, wanted), workers, client)

    store = LabelStore(path)
    settings = as_stored(
        level.settings | stated | {"atoms": "".join(template.symbols), "forces": bool(forces)}
    )
    keys = store.request(settings, batch.positions)
    _check_stored_labels(store, template, wanted, pool)

    points = store.points()
    jobs = {
        key: partial(attempt, _placed(template, points[key]), wanted)
        for key in keys
        if minutes and not points[key].labels and (retry or not points[key].error)
    }
    log.info("%s: %d of %d frames to label", store.path, len(jobs), len(frames))
    awaited = []
    with closing(pool.run(jobs)) as results:
        for key, outcome in progress(results, "labelling", total=len(jobs), unit="frame"):
            if isinstance(outcome, AwaitedOutputs):
                awaited.append(outcome)
            else:
                store.record(settings, points[key], outcome or DIED)
            if time.monotonic() > deadline:
                break
    if awaited:
        raise AwaitedOutputs.of_all(awaited)
    _report_failures(store, keys)
    return store.dataset(keys).replace(masses=frames[0].get_masses())


def as_level(given: LevelLike, program: Program | None = None, **settings: Any) -> Level:
    """Return the level that a user's argument stands for.

    A name is computed by any ``program``, or else by PySCF with these ``settings``.
    """
    if isinstance(given, str):
        return _named_level(given, program, settings)
    if isinstance(given, Level):
        return given
    if isinstance(given, Potential | PotentialCalculator):
        return PotentialLevel(as_potential(given))
    if isinstance(given, PySCF):
        return PySCFLevel(given)
    if type(given).__name__ == "TBLite":  # By name, since tblite is optional.
        return XTBLevel(type(given)(**given.parameters))
    if hasattr(given, "get_potential_energy") and not isinstance(given, type | Atoms):
        return CalculatorLevel(given)
    raise DataError(f"expected an ASE calculator, a potential or a level, not {given!r}")


def _named_level(name: str, program: Program | None, settings: dict[str, Any]) -> Level:
    terms = terms_of(name)
    if len(terms) == 1:
        return _single_level(name, program, settings)
    parts = [(factor, _single_level(each, program, settings)) for factor, each in terms]
    level = Composite(name, parts)
    if not level.parts:
        raise DataError(f"{name} adds up to nothing")
    return level


def _single_level(name: str, program: Program | None, settings: dict[str, Any]) -> Level:
    is_xtb = name.lower() in XTB
    if not is_xtb and program is None:
        return PySCFLevel(PySCF(name, **settings))
    if settings:
        raise DataError(f"{name} has no setting {min(settings)}=: leave it out")
    if program is not None and not is_xtb:
        return ProgramLevel(name, program)
    from tblite.ase import TBLite

    return XTBLevel(TBLite(method=XTB[name.lower()], verbosity=0, accuracy=0.01))


def as_images(frames: Geometries) -> list[Atoms]:
    """Return geometries that know their elements as a list."""
    given: list = [frames] if isinstance(frames, Atoms) or not np.iterable(frames) else list(frames)
    if not given or not all(isinstance(atoms, Atoms) for atoms in given):
        raise DataError("the frames to label must be Atoms, a list of one or more, or a Dataset")
    return given


def wanted_of(level: Level, forces: bool, dipoles: bool = False) -> list[str]:
    """Return the quantities to ask a level for, or raise if it lacks one that the user wants."""
    if forces and not level.gives("forces"):
        raise DataError(f"{level.name} gives no forces: pass forces=False")
    if dipoles and not level.gives("dipole"):
        raise DataError(f"{level.name} gives no dipoles: leave out dipoles=True")
    is_wanted = {"energy": True, "forces": forces, "dipole": forces or dipoles}
    return [quantity for quantity in is_wanted if is_wanted[quantity]]


def _check_stored_labels(
    store: LabelStore, template: Atoms, wanted: Collection[str], pool: Workers
) -> None:
    """Let new labels join a store's only if the level would give those too.

    An earlier version may have spoiled single points, so each of its points is tested, and one that
    fails waits for a new label. A fault that spoiled them all shows when one is computed again. So
    does another calculator, where the settings cannot tell.
    """
    labelled = {key: point for key, point in store.points().items() if point.labels}
    jobs = {
        key: methodcaller("vouches_for", _placed(template, point), point.version)
        for key, point in labelled.items()
        if point.version < pool.level.sound_since
    }
    passed = dict(progress(pool.run(jobs), "checking", total=len(jobs), unit="frame"))
    if None in passed.values():
        raise DataError(f"{store.path} cannot be checked: a worker died again and again")
    sound = [labelled[key] for key in jobs if passed[key]]
    if sound and (problem := _disagreement(sound[0], template, wanted, pool)):
        raise DataError(
            f"{store.path} holds wrong labels from an earlier version: a stored {problem}. "
            "They may lack dispersion or a core potential, or be from PySCF before 2.15.1. "
            "Give another path, to label the frames anew."
        )
    unsure = [] if pool.level.is_known_by_settings else list(labelled.values())
    if unsure and (problem := _disagreement(unsure[0], template, wanted, pool)):
        raise DataError(
            f"{store.path} was started with other settings: its first {problem}. Give another path."
        )
    if jobs:
        store.record_checks(passed)
    if len(sound) < len(jobs):
        warn(
            f"{len(jobs) - len(sound)} of {len(jobs)} earlier labels in {store.path} are of "
            "unstable SCF solutions, or lack a basis function. They are dropped, and computed "
            "again when their frames are asked for."
        )


def _disagreement(point: Point, template: Atoms, wanted: Collection[str], pool: Workers) -> str:
    """Compute a labelled point again, and say how the result differs; nothing if it does not.

    Gaps of 1e-4 eV and 1e-3 eV/Å are well above what the convergence of an SCF leaves open.
    """
    job = partial(attempt, _placed(template, point), wanted)
    again, error = dict(pool.run({"probe": job}))["probe"] or DIED
    stored = point.labels
    if error or abs(again["energy"] - stored["energy"]) > 1e-4:
        found = f"fails ({error})" if error else f"gives {again['energy']:.6f}"
        return f"energy is {stored['energy']:.6f} eV, where this calculator {found}"
    gap = np.abs(again.get("forces", 0) - stored.get("forces", 0)).max()
    return f"point's forces are {gap:.3f} eV/Å from this calculator's" if gap > 1e-3 else ""


def _placed(template: Atoms, point: Point) -> Atoms:
    atoms = template.copy()
    atoms.positions = point.positions
    return atoms


def _report_failures(store: LabelStore, keys: list[str]) -> None:
    points = store.points()
    errors = {frame: points[key].error for frame, key in enumerate(keys) if points[key].error}
    if not errors:
        return
    cause = f"Frame {min(errors)}: {errors[min(errors)]}"
    if len(errors) == len(keys):
        raise DataError(f"no frame of {len(keys)} could be labelled. {cause}")
    warn(f"{len(errors)} of {len(keys)} frames failed and are left out ({listed(errors)}). {cause}")
