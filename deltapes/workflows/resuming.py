"""Checking the labels of a store before new ones join them, where its settings cannot tell."""

from collections.abc import Callable
from contextlib import closing
from functools import partial

import numpy as np
from ase import Atoms

from deltapes.errors import DataError, warn
from deltapes.progress import progress
from deltapes.workflows.store import LabelStore, Outcome, Point
from deltapes.workflows.workers import Results

#: A label is another one if it differs by more than this in its energy (eV) or a force (eV/Å).
SAME_ENERGY, SAME_FORCE = 1e-4, 1e-3

#: Runs one kind of job on geometries, wherever the points are computed.
Runner = Callable[[dict[str, Atoms]], Results]


def require_same_calculator(store: LabelStore, template: Atoms, compute: Runner) -> None:
    """Refuse a store whose first label, if it has any, the calculator does not give again."""
    labelled = (point for point in store.points().values() if point.outcome.energy is not None)
    if (first := next(labelled, None)) and (problem := _disagreement(first, template, compute)):
        raise DataError(
            f"{store.path} was started with other settings: its first {problem}. Give another path."
        )


def check_earlier_labels(
    store: LabelStore, template: Atoms, compute: Runner, needs_no_search: Runner
) -> None:
    """Keep the labels of an earlier version only if this one would give them too.

    An unstable SCF solution spoils single points, so each is tested, and one that fails waits for
    a new label. Any other problem spoils every point, so one is computed again, and must agree.
    """
    if not (keys := store.unchecked()):
        return
    points, compared, dropped = store.points(), False, 0
    at = partial(_placed, template)
    with closing(needs_no_search({key: at(points[key]) for key in keys})) as verdicts:
        for key, stable in progress(verdicts, "checking", total=len(keys), unit="frame"):
            if stable is None:
                raise DataError(f"{store.path} cannot be checked: a worker died again and again")
            if (
                stable
                and not compared
                and (problem := _disagreement(points[key], template, compute))
            ):
                raise DataError(
                    f"{store.path} holds wrong labels from an earlier version: a stored {problem}. "
                    "They may lack dispersion or a core potential, or be from PySCF before 2.15. "
                    "Give another path, to label the frames anew."
                )
            store.record_check(key, stable)
            compared, dropped = compared or stable, dropped + (not stable)
    if dropped:
        warn(
            f"{dropped} of {len(keys)} earlier labels in {store.path} are of unstable SCF "
            "solutions. They are dropped, and computed again when their frames are asked for."
        )


def _placed(template: Atoms, point: Point) -> Atoms:
    atoms = template.copy()
    atoms.positions = point.positions
    return atoms


def _disagreement(point: Point, template: Atoms, compute: Runner) -> str | None:
    """Compute a labelled point again, and say how the result differs, if it does."""
    stored = point.outcome
    again = dict(compute({"probe": _placed(template, point)}))["probe"]
    energy, forces, error, _ = again or Outcome(error="its worker died")
    if energy is None or stored.energy is None or abs(energy - stored.energy) > SAME_ENERGY:
        found = f"fails ({error})" if energy is None else f"gives {energy:.6f}"
        return f"energy is {stored.energy:.6f} eV, where this calculator {found}"
    if forces is None or stored.forces is None:
        return None
    if (gap := np.abs(forces - stored.forces).max()) > SAME_FORCE:
        return f"point's forces are {gap:.3f} eV/Å from this calculator's"
    return None
