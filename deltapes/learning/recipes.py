"""The loop as users call it: on their own pool, or from one geometry and two levels of theory."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms

from deltapes.core.batch import Geometries
from deltapes.errors import DataError
from deltapes.fitting.model import Model
from deltapes.learning.choosing import choose
from deltapes.learning.goals import Pool, Sampler
from deltapes.learning.ladder import Ladder, Rung, monomers_of_complex
from deltapes.learning.loop import Learning, learn_correction
from deltapes.levels.labelling import LevelLike, as_images, as_level, wanted_of
from deltapes.molecule.state import state_of
from deltapes.settings import require


def learn_actively(
    model: Model,
    pool: Geometries | Sampler,
    calculator: LevelLike,
    folder: str | Path,
    *,
    target: float,
    budget: int,
    batch: int | None = None,
    test: int | Geometries = 20,
    forces: bool = True,
    seed: int = 0,
    callback: Callable[[Learning], object] | None = None,
    **labelling: Any,
) -> Learning:
    """Fit a copy of the model to chosen frames, until the target, the budget or the pool's end.

    >>> run = dp.workflows.learn_actively(dp.PIP(2), low, dft, "run", target=0.01, budget=10)

    Parameters
    ----------
    model : a ``PIP``, or a ``DeltaModel`` with one as its correction
    pool : the geometries to choose from, or a function ``(model, seed)`` that samples new ones
        for each round. Before the first fit, its model is None
    calculator, forces, labelling : as for ``label``
    folder : keeps the stores ``train.labels`` and ``test.labels``
    target : the RMSE on the held-out frames at which to stop, eV
    budget : the most training frames to label, those of earlier runs and failures included
    batch : how many to label in a round; by default half as many as there are, within 10–100
    test : how many random frames of the first pool to hold out. If they stop the run, as many
        others give the reported error. Geometries may be given instead, which then serve for both.
        Held-out frames get energies alone
    callback : is called after each fit
    """
    given_test = as_images(test) if np.iterable(test) else None
    size: Any = test if given_test is None else len(given_test)
    require("test", size, 2, whole=True)
    if batch is not None:
        require("batch", batch, 2, whole=True)
    first = as_images(pool(None, seed) if callable(pool) else pool)
    if given_test is None and len(first) < size + 2:
        raise DataError(f"a pool of {len(first):,} frames cannot spare {size:,} for the test")
    choose(model, first[:2], 1)  # An unsuitable model must not wait for the test frames' labels.
    state = state_of(first, labelling.get("charge"), labelling.get("multiplicity"))
    goal = Pool(
        atoms=Atoms(first[0].numbers, first[0].positions, info=state.info),
        target=target,
        budget=budget,
        forces=forces,
        held_out_size=size,
        unfitted=model,
        sampler=pool if callable(pool) else lambda model, seed: first,
        batch=batch,
        given_test=given_test,
    )
    path = Path(folder).expanduser()
    level = as_level(calculator)
    return learn_correction(None, level, goal, path, seed=seed, callback=callback, **labelling)


def learn(
    atoms: Atoms,
    low: LevelLike,
    high: LevelLike,
    folder: str | Path,
    *,
    target: float = 2.5e-4,
    budget: int = 200,
    low_budget: int = 1000,
    max_energy: float | None = None,
    degree: int | None = None,
    low_degree: int | None = None,
    forces: bool = True,
    seed: int = 0,
    callback: Callable[[Learning], object] | None = None,
    **labelling: Any,
) -> Learning:
    """Learn a surface at the low level, then its correction to the high one. Call again to resume.

    For a complex of closed shells it learns each monomer so, then a ``ManyBody`` of their pairs.

    >>> run = dp.workflows.learn(high.atoms(0), dft, dft.bare, "run", budget=10, degree=2)

    Parameters
    ----------
    atoms : near the minimum that the surface is to surround, with their charge, spin and masses
    low, high : levels for PySCF, or ASE calculators. A potential as ``low`` is the baseline itself
    folder : keeps every label. For another minimum, other masses or another ``max_energy``, it
        lends the labels that still apply, and the budgets and the error start anew
    target : the RMSE on walkers of the ground state at which to stop, eV.
        The default is 2 cm⁻¹, and the low level aims at half of it
    budget, low_budget : the most training frames to label at each level. Test frames come on top
    max_energy : how far above the minimum to sample. By default the walkers have no limit, and the
        displacements reach the zero-point energy, or 1 eV if that is more
    degree, low_degree : of the correction and of the baseline; by default they come from the data
    forces : False if the high level is to give energies alone
    callback, labelling : as for ``learn_actively``
    """
    if not isinstance(atoms, Atoms) or len(atoms) < 2:
        raise DataError(f"expected the ASE Atoms of a molecule, not {atoms!r}")
    # A mistake in what the high level needs must not wait for the low level's labels.
    require("target", target, 0)
    require("seed", seed, 0, whole=True)
    for name, count in {"budget": budget, "low_budget": low_budget}.items():
        require(name, count, 2, whole=True)
    for name, power in {"degree": degree, "low_degree": low_degree}.items():
        require(name, 1 if power is None else power, 1, whole=True)
    require("max_energy", 1 if max_energy is None else max_energy, 0, above=True)
    state = state_of([atoms], labelling.pop("charge", None), labelling.pop("multiplicity", None))
    masses = atoms.arrays.get("masses")
    start = Atoms(atoms.numbers, atoms.positions, masses=masses, pbc=atoms.pbc, info=state.info)
    rungs = [
        Rung("low", as_level(low), target / 2, low_budget, low_degree, True),
        Rung("high", as_level(high), target, budget, degree, forces),
    ]
    for rung in rungs:
        rung.level.cost(start, wanted_of(rung.level, rung.forces))

    ladder = Ladder(rungs, max_energy, labelling, labelling | {"seed": seed, "callback": callback})
    monomers = monomers_of_complex(start, atoms.get_initial_charges())
    # A surface of the whole complex cannot label its monomers.
    surfaces = [rung.level.potential for rung in rungs if rung.level.potential]
    if not monomers or any(surface.molecule for surface in surfaces):
        return ladder.learn_molecule(start, Path(folder).expanduser())
    return ladder.learn_complex(monomers, Path(folder).expanduser())
