"""An expensive calculator as a potential, whose points are kept and computed in parallel."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms

from deltapes.analysis.common import internal_modes
from deltapes.arrays import Array, Indices
from deltapes.errors import DataError
from deltapes.potential import Potential
from deltapes.workflows.labelling import label

#: The step of the Hessian's central differences, Å.
STEP = 0.005


@dataclass(frozen=True, eq=False)
class Stored(Potential):
    """Computes by ``label(frames, method, path, **labelling)``."""

    method: Any
    path: Path
    labelling: dict[str, Any] = field(default_factory=dict)

    def compute(self, numbers: Indices, positions: Array) -> tuple[Array, Array]:
        data = label(
            [Atoms(numbers, x) for x in positions], self.method, self.path, **self.labelling
        )
        if len(data) < len(positions) or data.forces is None:
            raise DataError(f"{self.path} needs every point: mend the cause, and pass retry=True")
        return data.energies, data.forces

    def compute_hessian(self, numbers: Indices, positions: Array) -> Array:
        """Return the Hessian of a stationary point, from two forces for each vibration."""
        moves = internal_modes(np.zeros((positions.size,) * 2), positions, np.ones(len(numbers)))[1]
        forces = self.compute(numbers, positions + STEP * np.concatenate([moves, -moves]))[1]
        ahead, behind = forces.reshape(2, len(moves), -1)
        directions = moves.reshape(len(moves), -1)
        internal = (behind - ahead) @ directions.T / (2 * STEP)
        return directions.T @ (internal + internal.T) @ directions / 2
