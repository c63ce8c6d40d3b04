"""Running the loop level by level, for a molecule or a complex.

A molecule is learned at the lowest level, and each higher one is a correction. A complex is learned
monomer by monomer in that way, and then pair by pair, from the pairs' two-body energies.
"""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ase import Atoms

from deltapes.analysis.stationary import minimize
from deltapes.analysis.vibrations import NormalModes, normal_modes
from deltapes.arrays import Array
from deltapes.core.validation import Validation
from deltapes.data.dataset import Dataset
from deltapes.delta import DeltaModel
from deltapes.errors import warn
from deltapes.fitting.clusters.estimator import ManyBody
from deltapes.fitting.model import Model
from deltapes.learning.goals import Fit, GroundStateEnergies, PairEnergies
from deltapes.learning.loop import Learning, learn_correction
from deltapes.learning.start import LabelledSurface, rough_modes
from deltapes.levels.clusters import Monomers, NBodyLevel, kinds_of
from deltapes.levels.labelling import label
from deltapes.levels.level import Level
from deltapes.molecule.bonds import APART, stretches
from deltapes.molecule.clusters import LONE, Cluster, fragments
from deltapes.molecule.geometry import atom_pairs
from deltapes.report import number


class Rung(NamedTuple):
    """One level of a ladder, with its goal's settings. ``forces`` of None leaves that open."""

    level: Level
    target: float
    budget: int
    degree: int | None
    forces: bool | None


@dataclass(frozen=True)
class Ladder:
    """Levels from the cheapest up, with the options of ``label`` and of ``learn_correction``.

    After the ``deadline``, a time of ``time.monotonic``, each level gets only its first round.
    """

    rungs: Sequence[Rung]
    max_energy: float | None
    labelling: dict[str, Any]
    options: dict[str, Any]
    deadline: float = math.inf

    def learn_molecule(self, start: Atoms, folder: Path) -> Learning:
        """Learn each level as a correction to the one below."""
        folder.mkdir(parents=True, exist_ok=True)
        lowest = self.rungs[0].level
        # A lowest level that is a surface already is the baseline, and is not learned.
        model = lowest.potential
        labelling = self.labelling | start.info
        surface = model or LabelledSurface(lowest, folder / "start.labels", labelling)
        modes = rough_modes(surface, start)
        rungs = list(self._named)[1:] if model else list(self._named)
        for place, (name, rung) in enumerate(rungs):
            goal = GroundStateEnergies(
                atoms=modes.atoms,
                target=rung.target,
                budget=rung.budget,
                degree=rung.degree,
                forces=bool(rung.forces),
                modes=modes,
                max_energy=self.max_energy,
            )
            # The levels that are left share the time evenly.
            now = time.monotonic()
            deadline = now + (self.deadline - now) / (len(rungs) - place)
            learning = learn_correction(
                model, rung.level, goal, folder / name, deadline=deadline, **self.options
            )
            model = learning.model
        return learning

    @property
    def _named(self) -> Iterator[tuple[str, Rung]]:
        """Each rung with the name of its folder."""
        middle = (f"middle-{place}" for place in range(1, len(self.rungs) - 1))
        return zip(["low", *middle, "high"][-len(self.rungs) :], self.rungs, strict=True)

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
        # The kind of each monomer is the one member of its own cluster.
        alone = (Cluster.of(kinds, atoms.numbers, atoms.positions[None])[0] for atoms in monomers)
        members = [cluster.members[0] for cluster in alone]
        one_body: list[Model | Dataset] = []
        shapes: list[NormalModes | Atoms] = []
        missed = []
        for kind, monomer in enumerate(kinds):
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
                missed.append(f"monomer {monomer!r} (RMSE {number(run.errors.rmse)} cm⁻¹)")

        pairs = [Cluster(kinds, pair) for pair in sorted(set(combinations(sorted(members), 2)))]
        model = None
        for name, rung in self._named:
            # A correction gains nothing where the low level's short range is crude, as xTB's is.
            rivals: list[Fit] = [partial(_fit_pairs, one_body)]
            if model is not None:
                rivals.append(partial(_correct_pairs, model))
            runs = []
            for pair in pairs:
                runs.append(self._learn_pair(model, name, rung, pair, shapes, rivals, folder))
                rivals = [runs[0].fit]  # One model holds all the pairs, so they are fitted alike.
            # The pairs' terms do not depend on each other, so their errors hold in this fit too.
            model = runs[0].fit(*(run.data for run in runs)) if len(runs) > 1 else runs[0].model
        worst = max(runs, key=lambda run: (not run.reached, run.errors.rmse))
        assert model is not None and isinstance(worst.model.validation_, Validation)
        model.validation_ = replace(worst.model.validation_, missed_part=" and ".join(missed))
        return replace(worst, model=model)

    def _learn_pair(
        self,
        baseline: Model | None,
        name: str,
        rung: Rung,
        pair: Cluster,
        shapes: Monomers,
        rivals: Sequence[Fit],
        folder: Path,
    ) -> Learning:
        first, second = pair.members
        folder /= f"pair-{first}-{second}"
        _move_stores_into_levels(folder)
        # Without a surface, a quarter of the budget goes to random frames, and the rest follows.
        # With one, the first round has 50 frames, the fewest that fit a pair at all.
        goal = PairEnergies(
            atoms=Atoms(pair.numbers, info={"charge": pair.charge}),
            target=rung.target,
            budget=rung.budget,
            forces=bool(rung.forces),
            monomers=[shapes[first], shapes[second]],
            rivals=rivals,
            first_batch=50 if baseline else max(math.ceil(rung.budget / 4), 2),
            growth=2 if baseline else 4,
        )
        level = NBodyLevel(rung.level, pair)
        return learn_correction(
            baseline, level, goal, folder / name, deadline=self.deadline, **self.options
        )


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
