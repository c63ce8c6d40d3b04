"""The one way in which a surface is run on a caller's geometries."""

from typing import Any

from deltapes.arrays import Array
from deltapes.core.batch import Geometries, as_batch
from deltapes.core.limits import require_geometries
from deltapes.core.term import Result, Term
from deltapes.errors import ExtrapolationWarning, warn
from deltapes.molecule.matching import restore_hessians
from deltapes.molecule.state import UNSTATED


class Evaluator:
    """A ``Surface``, bound to the atom order, the bonds and the state of some geometries.

    It refuses what is no geometry, and warns once of what is far from the training data.

    Attributes
    ----------
    batch : the geometries, in the surface's atom order
    term : what computes them, with no check
    """

    warned = False

    def __init__(self, surface: Any, x: Geometries) -> None:
        self.batch = batch = as_batch(x, surface.molecule)
        if batch.state is not UNSTATED:
            surface.state.agreed(batch.state, "the model", "the geometry")
        self.limits = surface.limits
        self.term: Term = surface.term
        if surface.molecule is None:
            require_geometries(batch.numbers, batch.positions)
            self.term = self.term.prepared(batch)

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
        numbers, positions, orders = self.batch.numbers, self.batch.positions, self.batch.orders
        if self.term.built_in:
            self.run(forces=False)
        else:
            require_geometries(numbers, positions)
        hessians = self.term.hessians(numbers, positions)
        return hessians if orders is None else restore_hessians(hessians, orders)
