"""The one way in which a surface is run on a caller's geometries."""

from dataclasses import dataclass
from functools import cached_property

from deltapes.arrays import Array, Indices
from deltapes.core.batch import Geometries, as_batch
from deltapes.core.dipole import NO_DIPOLES, Dipole, total
from deltapes.core.domain import AnyAtoms, Domain
from deltapes.core.limits import FEW_ATOMS, require_geometries, unlimited
from deltapes.core.shortcut import Shortcut
from deltapes.core.term import Result, Term
from deltapes.errors import DataError, ExtrapolationWarning, warn
from deltapes.molecule.matching import restore_hessians
from deltapes.molecule.state import UNSTATED, State


@dataclass(frozen=True, eq=False, repr=False)
class Parts:
    """A term, with the domain and the electronic state that it holds for.

    ``dipoles`` are the parts of its dipole surface, if it has one. ``Surface`` makes a potential
    of these.
    """

    term: Term
    domain: Domain = AnyAtoms()  # noqa: RUF009
    state: State = UNSTATED
    dipoles: tuple[Dipole, ...] = ()

    @cached_property
    def _shortcut(self) -> Shortcut | None:
        """That of arrays in the molecule's atom order, if there is a molecule."""
        molecule = self.domain.molecule
        if molecule is None or not self.term.built_in:
            return None
        limits = self.domain.limits or unlimited(len(molecule.numbers))
        return Shortcut(self.term, molecule.numbers, limits.squares)


class Evaluator:
    """A surface, bound to the atom order, the bonds and the state of some geometries.

    It refuses what is no geometry, and warns once of what is far from the training data.

    Attributes
    ----------
    batch : the geometries, in the surface's atom order
    term, dipoles : what computes their energies and the parts of their dipoles, with no check
    limits : the domain's
    """

    warned = False

    def __init__(self, surface: Parts, x: Geometries) -> None:
        domain = surface.domain
        self.batch = as_batch(x, domain.molecule)
        if self.batch.state is not UNSTATED:
            surface.state.agreed(self.batch.state, "the model", "the geometry")
        self.limits = domain.limits
        self.term, self.dipoles = domain.bind(surface.term, surface.dipoles, self.batch)

    def run(self, positions: Array | None = None, forces: bool = True) -> Result:
        """Return the result for the batch, or for other positions of its atoms in its order."""
        result = None
        outside = -1
        if positions is None:
            positions = self.batch.positions
        elif len(positions) == 1 and self.shortcut:
            result = self.shortcut.result(positions, forces)
        if result is None:
            # Frames within the limits are geometries, so that test serves for both.
            outside = -1 if self.limits is None else self.limits.first_outside(positions)
            if self.limits is None or outside >= 0:
                require_geometries(self.batch.numbers, positions)
            result = self.term.run(self.batch.numbers, positions, forces)
        if not self.warned and (outside >= 0 or result.is_active()):
            self._warn(positions, outside, result)
        return result

    @cached_property
    def shortcut(self) -> Shortcut | None:
        """That of the batch's atoms in its order, unless they are too many to try all pairs."""
        numbers = self.batch.numbers
        if len(numbers) > FEW_ATOMS:
            return None
        return Shortcut(self.term, numbers, (self.limits or unlimited(len(numbers))).squares)

    def hessians(self) -> Array:
        """Return the Hessians (frames, 3N, 3N) of the batch, in the caller's order."""
        hessians = self.term.hessians(*self._checked())
        orders = self.batch.orders
        return hessians if orders is None else restore_hessians(hessians, orders)

    def dipole_moments(self) -> Array:
        """Return the dipoles (frames, 3) of the batch."""
        if not self.dipoles:
            raise DataError(NO_DIPOLES)
        return total(self.dipoles, *self._checked())

    def _checked(self) -> tuple[Indices, Array]:
        """Return the numbers and positions. Only a quick term is run for its guard's warning."""
        if self.term.built_in:
            self.run(forces=False)
        else:
            require_geometries(self.batch.numbers, self.batch.positions)
        return self.batch.numbers, self.batch.positions

    def _warn(self, positions: Array, outside: int, result: Result) -> None:
        self.warned = True
        frame = outside if outside >= 0 else int(result.activity.argmax())
        reason = "the geometry is so far from the training data that the guard acts"
        if self.limits is not None and outside >= 0:
            reason = self.limits.describe(
                self.batch.numbers, positions[frame], self.batch.order(frame)
            )
        where = "" if len(positions) == 1 else f"frame {frame}: "
        warn(f"{where}{reason}. The result is not a prediction.", ExtrapolationWarning)
