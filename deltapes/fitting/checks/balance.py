"""The check that the forces neither push nor turn the molecule as a whole."""

import numpy as np

from deltapes.arrays import Mask
from deltapes.data.dataset import Dataset
from deltapes.errors import DataError, named_frames
from deltapes.fitting.checks.common import SKIP

#: Integration grids and rounding may leave a net force of this much (eV/Å) in any frame,
NOISE = 0.15
#: and this share of the norm of the frame's forces besides.
SHARE = 0.03
#: A message lists at most this many frames.
LISTED = 10


def check_balance(data: Dataset, trusted: Mask) -> None:
    """Raise unless ``Σ F = 0`` and ``Σ r × F = 0`` in each trusted frame that has forces."""
    if data.forces is None:
        return
    frames = np.flatnonzero(trusted & data.has_forces)
    forces, positions = data.forces[frames], data.positions[frames]
    arms = positions - positions.mean(axis=1, keepdims=True)
    radii = np.sqrt(np.mean(np.sum(arms**2, axis=2), axis=1))
    net = np.linalg.norm(forces.sum(axis=1), axis=1)
    torque = np.linalg.norm(np.cross(arms, forces).sum(axis=1), axis=1)
    allowed = NOISE + SHARE * np.linalg.norm(forces, axis=(1, 2))
    pushed, turned = net > allowed, torque > allowed * radii
    faulty = frames[pushed | turned]
    if not faulty.size:
        return

    if pushed.any():
        problem = f"do not sum to zero (the net force reaches {net[pushed].max():.3g} eV/Å)"
        cause = "They may hold an external field or a restraint, or a misread number."
        if (forces[pushed] == 0).all(axis=2).any(axis=1).all():
            cause = "Some atoms have no force at all, as when a program zeroes it on fixed atoms."
    else:
        problem = f"turn the molecule (the torque reaches {torque[turned].max():.3g} eV)"
        cause = (
            "They seem to belong to another orientation or atom order than the positions, as "
            "when a program rotates the molecule to its standard axes."
        )
    raise DataError(
        f"the forces in {data.source} {problem} in {len(faulty):,} of {len(data):,} frames: "
        f"{named_frames(faulty, LISTED)}. {cause} Correct or drop those "
        f"frames, or fit data.without_forces(). {SKIP}"
    )
