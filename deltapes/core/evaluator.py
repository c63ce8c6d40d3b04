"""The one way in which a surface is run on a caller's geometries."""

from typing import Any

from deltapes.arrays import Array, Indices
from deltapes.core.batch import Geometries, as_batch
from deltapes.core.dipole import NO_DIPOLES, Dipole, total
from deltapes.core.limits import require_geometries
from deltapes.core.term import Result, Term
from deltapes.errors import DataError, ExtrapolationWarning, warn
from deltapes.molecule.matching import restore_hessians
from deltapes.molecule.state import UNSTATED


class Evaluator:
    """A ``Surface``, bound to the atom order, the bonds and the state of some geometries.

    It refuses what is no geometry, and warns once of what is far from the training data.

    Attributes
    ----------
    batch : the geometries, in the surface's atom order
    term, dipoles : what computes their energies and the parts of their dipoles, with no check
    """

    warned = False

    def __init__(self, surface: Any, x: Geometries) -> None:
        self.batch = batch = as_batch(x, surface.molecule)
        if batch.state is not UNSTATED:
            surface.state.agreed(batch.state, "the model", "the geometry")
        self.limits = surface.limits
        self.term: Term = surface.term
        self.dipoles: tuple[Dipole, ...] = surface.dipoles
        if surface.molecule is None:
            require_geometries(batch.numbers, batch.positions)
            self.term = self.term.prepared(batch)
            self.dipoles = tuple(part.prepared(batch) for part in self.dipoles)

    def run(self, positions: Array | None = None, forces: bool = True) -> Result:
        """Return the result for the batch, or for other positions of its atoms in its order."""
        batch, limits = self.batch, self.limits
        positions = batch.positions if positions is None else positions
        outside = -1 if limits is None else limits.first_outside(positions)
        if limits is None or outside >= 0:
            require_geometries(batch.numbers, positions)
        result = self.term.run(batch.numbers, positions, forces)
        if not self.warned and (outside >= 0 or result.is_active()):
            self.warned, frame = True, outside if outside >= 0 else int(result.activity.argmax())
            where = "" if len(positions) == 1 else f"frame {frame}: "
            reason = "the geometry is so far from the training data that the guard acts"
            if outside >= 0:
                reason = limits.describe(batch.numbers, positions[frame], batch.order(frame))
            warn(f"{where}{reason}. The result is not a prediction.", ExtrapolationWarning)
        return result

    def hessians(self) -> Array:
        """Return the Hessians (frames, 3N, 3N) of the batch, in the caller's order."""
        hessians, orders = self.term.hessians(*self._checked()), self.batch.orders
        return hessians if orders is None else restore_hessians(hessians, orders)

    def dipole_moments(self) -> Array:
        """Return the dipoles (frames, 3) of the batch."""
        if not self.dipoles:
            raise DataError(NO_DIPOLES)
        return total(self.dipoles, *self._checked())

    def _checked(self) -> tuple[Indices, Array]:
        if self.term.built_in:
            self.run(forces=False)
        else:
            require_geometries(self.batch.numbers, self.batch.positions)
        return self.batch.numbers, self.batch.positions
