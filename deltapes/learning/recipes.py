"""The loop as users call it: on their own pool, or from one geometry and two levels of theory.

A molecule is learned at the low level, and then corrected to the high one. A complex is learned
monomer by monomer in that way, and then pair by pair.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ase import Atoms
from ase.optimize import BFGS

from deltapes.analysis.stationary import STEP, minimize
from deltapes.analysis.vibrations import NormalModes, normal_modes
from deltapes.arrays import Array, Indices
from deltapes.core.batch import Geometries
from deltapes.core.potential import BuiltIn, Potential, Surface
from deltapes.core.term import Result, Term
from deltapes.data.dataset import Dataset
from deltapes.delta import DeltaModel
from deltapes.errors import DataError, warn
from deltapes.fitting.clusters.estimator import ManyBody
from deltapes.fitting.model import Model
from deltapes.learning.choosing import choose
from deltapes.learning.goals import Fit, GroundState, PairEnergies, Pool, Sampler
from deltapes.learning.loop import Learning, learn_correction
from deltapes.learning.sampling import SOFTEST
from deltapes.levels.clusters import NBodyLevel, kinds_of
from deltapes.levels.labelling import LevelLike, as_images, as_level, label, wanted_of
from deltapes.levels.level import Level
from deltapes.molecule.bonds import APART, stretches
from deltapes.molecule.clusters import LONE, Cluster, fragments
from deltapes.molecule.geometry import atom_pairs, internal_modes
from deltapes.molecule.state import state_of
from deltapes.report import number
from deltapes.settings import require

#: The step (Å) of the central differences that give the first Hessian.
HESSIAN_STEP = 0.0025
#: The first round of a pair's high level has so many frames, the fewest that fit a pair at all.
FIRST_PAIRS = 50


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
    require("batch", 2 if batch is None else batch, 2, whole=True)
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
        lends the labels that still apply, and the error is measured anew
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
    if not monomers or any(
        rung.level.potential and rung.level.potential.molecule for rung in rungs
    ):
        return ladder.learn_molecule(start, Path(folder).expanduser())
    return ladder.learn_complex(monomers, Path(folder).expanduser())


class Rung(NamedTuple):
    """One level of a ladder, with its goal's settings. The name is that of its folder."""

    name: str
    level: Level
    target: float
    budget: int
    degree: int | None
    forces: bool


@dataclass(frozen=True)
class Ladder:
    """Levels from the cheapest up, with the options of ``label`` and of ``learn_correction``."""

    rungs: Sequence[Rung]
    max_energy: float | None
    labelling: dict[str, Any]
    options: dict[str, Any]

    def learn_molecule(self, start: Atoms, folder: Path) -> Learning:
        """Learn each level as a correction to the one below."""
        folder.mkdir(parents=True, exist_ok=True)
        lowest = self.rungs[0].level
        model = lowest.potential
        labelling = self.labelling | start.info
        modes = _rough_modes(model or Labelled(lowest, folder / "start.labels", labelling), start)
        for rung in self.rungs[1:] if model else self.rungs:
            goal = GroundState(
                atoms=modes.atoms,
                target=rung.target,
                budget=rung.budget,
                degree=rung.degree,
                forces=rung.forces,
                modes=modes,
                max_energy=self.max_energy,
            )
            learning = learn_correction(model, rung.level, goal, folder / rung.name, **self.options)
            model = learning.model
        return learning

    def learn_complex(self, monomers: list[Atoms], folder: Path) -> Learning:
        """Learn each kind of monomer, and then each kind of pair, level by level.

        The error that is reported is that of the worst pair.
        """
        if len(monomers) > 2:
            warn(
                "learn fits monomers and pairs. For triples, see sample_clusters and label_clusters"
            )
        folder.mkdir(parents=True, exist_ok=True)
        kinds = kinds_of(monomers)
        members = [Cluster.of(kinds, m.numbers, m.positions[None])[0].members[0] for m in monomers]
        one_body: list[Model | Dataset] = []
        shapes: list[NormalModes | Atoms] = []
        missed = []
        for kind, name in enumerate(kinds):
            atoms = monomers[members.index(kind)]
            if len(atoms) == 1:
                path = folder / f"monomer-{kind}.labels"
                one_body.append(
                    label(atoms, self.rungs[-1].level, path, forces=False, **self.labelling)
                )
                shapes.append(atoms)
                continue
            run = self.learn_molecule(atoms, folder / f"monomer-{kind}")
            one_body.append(run.model)
            shapes.append(normal_modes(run.model, minimize(run.model, atoms)))
            if not run.reached:
                missed.append(f"monomer {name!r} (RMSE {number(run.errors.rmse)} cm⁻¹)")

        pairs = [Cluster(kinds, pair) for pair in sorted(set(combinations(sorted(members), 2)))]
        model = None
        for rung in self.rungs:
            # A correction gains nothing where the low level's short range is crude, as xTB's is.
            rivals: list[Fit] = [partial(_fit_pairs, one_body)]
            if model is not None:
                rivals.append(partial(_correct_pairs, model))
            runs = []
            for pair in pairs:
                runs.append(self._learn_pair(model, rung, pair, shapes, rivals, folder))
                rivals = [runs[0].fit]  # One model holds all the pairs, so they are fitted alike.
            # The pairs' terms do not depend on each other, so their errors hold in this fit too.
            model = runs[0].fit(*(run.data for run in runs)) if len(runs) > 1 else runs[0].model
        worst = max(runs, key=lambda run: (not run.reached, run.errors.rmse))
        assert model is not None and worst.model.validation_ is not None
        model.validation_ = replace(worst.model.validation_, missed_part=" and ".join(missed))
        return replace(worst, model=model)

    def _learn_pair(
        self,
        baseline: Model | None,
        rung: Rung,
        pair: Cluster,
        shapes: Sequence[NormalModes | Atoms],
        rivals: Sequence[Fit],
        folder: Path,
    ) -> Learning:
        first, second = pair.members
        folder /= f"pair-{first}-{second}"
        _move_stores_into_levels(folder)
        # Without a surface, a quarter of the budget goes to random frames, and the rest follows.
        goal = PairEnergies(
            atoms=Atoms(pair.numbers, info={"charge": pair.charge}),
            target=rung.target,
            budget=rung.budget,
            forces=rung.forces,
            monomers=[shapes[first], shapes[second]],
            rivals=rivals,
            first_batch=FIRST_PAIRS if baseline else max(-(-rung.budget // 4), 2),
            growth=2 if baseline else 4,
        )
        level = NBodyLevel(rung.level, pair)
        return learn_correction(baseline, level, goal, folder / rung.name, **self.options)


def monomers_of_complex(atoms: Atoms, atomic_charges: Array) -> list[Atoms]:
    """Return the monomers of a complex with their charges; none if it is one molecule.

    Pieces are monomers if they are plainly apart, and each can be a closed shell. Their charges are
    the sums of the atomic ones, or else the total goes to the one piece that needs it.
    """
    pieces = fragments(atoms.numbers, atoms.positions)
    if not 1 < len(pieces) < len(atoms) or atoms.info.get("multiplicity", 1) != 1:
        return []
    owners = np.zeros(len(atoms), dtype=int)
    for place, piece in enumerate(pieces):
        owners[piece] = place
    pairs = atom_pairs(len(atoms))
    between = np.not_equal(*owners[pairs].T) & ~np.isin(atoms.numbers[pairs], LONE).any(axis=1)
    is_apart = (stretches(atoms.numbers, atoms.positions)[between] >= APART).all()
    total = atoms.info.get("charge", 0)
    protons = np.bincount(owners, atoms.numbers)
    charges = np.bincount(owners, atomic_charges).round()
    if not charges.any():
        charges = total * (protons % 2)
    if not is_apart or charges.sum() != total or ((protons - charges) % 2).any():
        return []
    monomers = [atoms[piece] for piece in pieces]
    for monomer, charge in zip(monomers, charges, strict=True):
        monomer.info = {"charge": int(charge)}
    return monomers


@dataclass(frozen=True, eq=False)
class Labelled(Term, BuiltIn):
    """A level as a potential, whose points are computed by ``label``, and so are kept."""

    level: LevelLike
    path: Path
    labelling: dict[str, Any]

    bounded = True
    built_in = False

    @property
    def _surface(self) -> Surface:
        return Surface(self)

    def fill(self, numbers: Indices, positions: Array, result: Result) -> None:
        images = [Atoms(numbers, x) for x in positions]
        data = label(images, self.level, self.path, **self.labelling)
        if len(data) < len(positions):
            raise DataError(f"{self.path} needs every point: mend the cause, and pass retry=True")
        result.energies[:] = data.energies
        if result.forces is not None:
            result.forces[:] = data.forces

    def hessians(self, numbers: Indices, positions: Array) -> Array:
        """Return the Hessians of stationary points, from two forces for each vibration."""
        size = 3 * len(numbers)
        hessians = []
        for x in positions:
            _, vibrations = internal_modes(np.zeros((size, size)), x, np.ones(len(numbers)))
            directions = vibrations.reshape(-1, size)
            hessians.append(self.differences(numbers, x, directions, HESSIAN_STEP, (1,)))
        return np.array(hessians)


def _rough_modes(surface: Potential, start: Atoms) -> NormalModes:
    """Relax the atoms loosely: sampling needs no more, and each step may be expensive."""
    atoms = start.copy()
    atoms.calc = surface.calculator()
    BFGS(atoms, logfile=None, maxstep=STEP).run(fmax=0.01, steps=200)
    modes = normal_modes(surface, atoms)
    if modes.frequencies[0] < -SOFTEST / 2:  # It has stopped on a saddle.
        return normal_modes(surface, minimize(surface, atoms, fmax=1e-3))
    return modes


def _fit_pairs(one_body: Sequence[Model | Dataset], *pairs: Dataset) -> Model:
    return ManyBody(labels="n-body", check_labels="outliers").fit([*one_body, *pairs])


def _correct_pairs(baseline: Model, *pairs: Dataset) -> Model:
    return DeltaModel(baseline, ManyBody(labels="n-body", check_labels="outliers")).fit([*pairs])


def _move_stores_into_levels(folder: Path) -> None:
    """Give a pair's folder today's layout. Version 0.1 kept the stores of both levels in it."""
    for old, new in {"low": "low/train", "high": "high/train", "test": "high/test"}.items():
        # SQLite's file for undoing a write belongs to its store, and so moves first.
        for suffix in ".labels-journal", ".labels":
            source = folder / f"{old}{suffix}"
            target = folder / f"{new}{suffix}"
            if source.exists() and not target.exists():
                target.parent.mkdir(exist_ok=True)
                source.rename(target)
