"""A model as a force field of i-PI, which runs path integrals and ring-polymer dynamics.

i-PI (Litman et al., J. Chem. Phys. 161, 062504, 2024) loads this file by its path, in its own
process or in ``i-pi-py_driver``. It works in atomic units.
"""

from pathlib import Path
from typing import Any

import numpy as np

from deltapes.arrays import Array
from deltapes.core.evaluator import Evaluator
from deltapes.data.readers import read_geometries
from deltapes.storage.loading import load, pretrained
from deltapes.units import BOHR, HARTREE

__DRIVER_NAME__ = "deltapes"
__DRIVER_CLASS__ = "Driver"

#: A bead's energy, its forces, its virial, and further results as text.
Answer = tuple[float, Array, Array, str]


class Driver:
    """Gives the energies and forces of one bead, or of a batch at once.

    Parameters
    ----------
    model : a model's file, or a shipped model's name
    template : a file with the atoms that i-PI moves, in its order and with the model's bonds
    """

    def __init__(self, model: str, template: str, **_: Any) -> None:
        potential = load(model) if Path(model).is_file() else pretrained(model)
        self._evaluator = Evaluator(potential._surface, read_geometries(template)[0])

    def __call__(self, cell: object, positions: Array | list[Array]) -> Answer | list[Answer]:
        order = self._evaluator.batch.order()
        x = BOHR * np.reshape(positions, (-1, len(order), 3))
        result = self._evaluator.run(np.ascontiguousarray(x[:, order]))
        forces = result.forces[:, np.argsort(order)] * BOHR / HARTREE
        beads = zip(result.energies / HARTREE, forces, strict=True)
        answers: list[Answer] = [
            (float(energy), pulls, np.zeros((3, 3)), "") for energy, pulls in beads
        ]
        return answers if isinstance(positions, list) else answers[0]
