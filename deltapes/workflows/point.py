"""Labelling one geometry. This is all that a worker runs."""

import copy
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from ase.calculators.calculator import BaseCalculator

from deltapes.workflows.store import Outcome


def compute(calculator: Any, with_forces: bool, atoms: Atoms) -> Outcome:
    """Return the labels of a geometry, or why it has none."""
    try:
        # Forces first: most calculators then have the energy too.
        forces = np.array(calculator.get_forces(atoms), float) if with_forces else None
        energy = float(calculator.get_potential_energy(atoms))
    except ImportError:
        raise  # A fault of the installation, which must not be held against the point.
    except Exception as error:
        return Outcome(error=f"{type(error).__name__}: {error}")
    if not np.isfinite(energy):
        return Outcome(error="the energy is not a finite number")
    if forces is not None and (forces.shape != (len(atoms), 3) or not np.isfinite(forces).all()):
        return Outcome(error="the forces are not three finite numbers an atom")
    return Outcome(energy, forces)


def compute_apart(calculator: Any, with_forces: bool, atoms: Atoms) -> Outcome:
    """Use a copy of the calculator in a folder of its own, so that points share no files."""
    parts: dict[int, Any] = {}
    calculator = copy.deepcopy(calculator, parts)
    with tempfile.TemporaryDirectory(prefix="deltapes-", ignore_cleanup_errors=True) as scratch:
        # A sum of calculators has others inside it.
        for name, part in parts.items():
            if isinstance(part, BaseCalculator) and hasattr(part, "directory"):
                part.directory = folder = Path(scratch, str(name))
                folder.mkdir()
        return compute(calculator, with_forces, atoms)
