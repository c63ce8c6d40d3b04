"""The foundation of a ladder: a quick level, which is fitted once and roughly.

It tells where to sample, shapes the surface far from the minimum, and lends the rungs its prior.
The lowest rung corrects it together with its errors, so it adds nothing to an error bar.
"""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms

from deltapes.basis.valence import has_valence, with_its_bonds_alone
from deltapes.core.potential import Potential
from deltapes.fitting.pip.estimator import PIP
from deltapes.learning.answers import Answers
from deltapes.learning.rungs import store_name
from deltapes.learning.start import LabelledSurface, rough_modes
from deltapes.levels.labelling import label
from deltapes.levels.level import Level
from deltapes.molecule.molecule import Molecule
from deltapes.units import BOHR

#: It is fitted to so many frames, and to none that lies more than so many eV above the lowest.
FRAMES, CEILING = 50, 4.0
#: It has so many terms for each mode, within these bounds.
TERMS_PER_MODE, TERMS = 250, (500, 8000)
MORSE_RANGE = 3 * BOHR


def lay_foundation(level: Level, goal: Answers, folder: Path, seed: int) -> Potential:
    """Return a quick level as a surface, which is fitted unless it is one already."""
    if level.potential is not None:
        return level.potential
    options = goal.atoms.info | {"workers": 1}
    frames = surveyed(level, goal, FRAMES, folder, seed, options)
    data = label(frames, level, folder / store_name(level, level, True), **options)
    # The rung above fits better dipoles without these.
    data = data.below(CEILING).replace(dipoles=None)

    molecule = Molecule.from_frames(data.numbers, data.positions[np.argsort(data.energies)])
    keeps_bonds = has_valence(with_its_bonds_alone(molecule), data.numbers, data.positions)
    fitter = PIP(
        morse_range=MORSE_RANGE,
        max_terms=int(np.clip(TERMS_PER_MODE * goal.modes, *TERMS)),
        variables="valence" if keeps_bonds else "pairs",
        check_labels=False,
    )
    return fitter.fit(data)


def surveyed(
    level: Level, goal: Answers, count: int, folder: Path, seed: int, labelling: dict[str, Any]
) -> list[Atoms]:
    """Return geometries about a level's own minimum, of which no surface is known yet."""
    path = folder / f"start-{store_name(level, level, True)}"
    surface = level.potential or LabelledSurface(level, path, labelling)
    return goal.survey(partial(rough_modes, surface, goal.atoms), count, seed)
