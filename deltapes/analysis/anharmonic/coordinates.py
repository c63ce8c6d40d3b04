"""A surface in the dimensionless normal coordinates q of one stationary point.

With ``expansion``, here are the ingredients of the Hamiltonian of Watson, Mol. Phys. 15, 479
(1968): the energies, their derivatives, the inverse inertia μ and the Coriolis constants.
"""

from collections.abc import Callable
from functools import cached_property, partial
from itertools import combinations_with_replacement, permutations, product

import numpy as np
from ase import Atoms

from deltapes.analysis.anharmonic.expansion import Expansion
from deltapes.analysis.harmonic import Harmonic, Species, like_atoms, principal_axes
from deltapes.arrays import Array, Mask
from deltapes.core.evaluator import Evaluator
from deltapes.core.potential import Potential
from deltapes.core.term import GUARDED
from deltapes.memory import require_memory
from deltapes.molecule.molecule import Molecule
from deltapes.progress import progress
from deltapes.units import WAVENUMBER


class Coordinates(Harmonic, Expansion):
    """The expansion of a surface, which can also be asked for its energies and dipoles.

    Degenerate modes have exactly one frequency, and lie along the molecule's symmetry.

    Attributes
    ----------
    dipoles : the parts of the dipole surface
    order : the atoms are in the surface's own order, which is ``atoms[order]``
    permutations : (permutations, atoms), the symmetry of the model that keeps the masses
    species : the modes' degenerate partners and their numbers
    """

    def __init__(self, potential: Potential, atoms: Atoms) -> None:
        evaluator = Evaluator(potential._surface, atoms)
        batch = evaluator.batch
        self.order = batch.order()
        masses = atoms.get_masses()[self.order]
        x = _polished(Harmonic(evaluator.term, batch.numbers, masses, batch.positions[0]))
        super().__init__(evaluator.term, batch.numbers, masses, x)
        self.dipoles = evaluator.dipoles
        self.is_linear = len(self.modes) == x.size - 5
        molecule = potential.molecule or Molecule.from_frames(self.numbers, x[None])
        self.permutations = like_atoms(molecule, masses)
        self.species = Species(x, masses, self.permutations, self.frequencies, self.modes)
        partners = self.species.partners
        self.frequencies = np.array([self.frequencies[partners == k].mean() for k in partners])
        self.modes = np.tensordot(self.species.orientation(), self.modes, 1)
        # The step in q of finite differences is small, for a small truncation. With a calculator it
        # is large, so that the differences stand above the noise.
        self._step = 0.15 if self.term.noisy else 0.02

    def energies(self, q: Array, *, bare: bool = False) -> tuple[Array, Mask]:
        """Return the energies (points,) above that at q = 0, cm⁻¹, and where the guard acts."""
        term = self.term.unguarded() if bare else self.term
        result = term.run(self.numbers, self.geometries(q), forces=False)
        return (result.energies - self.energy) / WAVENUMBER, result.activity == GUARDED

    @cached_property
    def force_constants(self) -> tuple[Array, Array]:
        """The cubic and quartic constants φ in cm⁻¹, from Hessians along the modes and pairs."""
        count = len(self.modes)
        require_memory(
            40.0 * count**4,
            f"a quartic force field of {count} modes",
            "take the harmonic frequencies",
        )
        axes = self._step * np.eye(count)
        middle = self._hessians(np.zeros((1, count)))
        ahead = self._hessians(axes)
        behind = self._hessians(-axes)
        along = ahead + behind - 2 * middle
        quartic = np.empty((count,) * 4)
        quartic[np.diag_indices(count)] = along
        for i in progress(range(1, count), "force constants", unit="mode"):
            both = axes[i] + axes[:i]
            diagonal = self._hessians(both) + self._hessians(-both) - 2 * middle
            quartic[i, :i] = quartic[:i, i] = (diagonal - along[i] - along[:i]) / 2
        return _symmetric((ahead - behind) / (2 * self._step)), _symmetric(quartic / self._step**2)

    @property
    def cubic(self) -> Array:
        return self.force_constants[0]

    @property
    def semidiagonal(self) -> Array:
        return np.einsum("iijj->ij", self.force_constants[1])

    @cached_property
    def dipole_derivatives(self) -> list[Array]:
        """The first three derivatives of the dipole, each (3, modes, …), e·Å."""

        def dipoles(q: Array) -> Array:
            positions = self.geometries(q)
            return np.sum([part.values(self.numbers, positions) for part in self.dipoles], axis=0)

        return [derivatives(dipoles, len(self.modes), order, self._step) for order in (1, 2, 3)]

    def watson_term(self, q: Array) -> Array:
        """Return ``−tr μ / 8`` at (points, modes). A linear molecule has no such term."""
        # With the points last, each product of 3 × 3 matrices runs along all of them.
        changes = np.tensordot(self.inertia_slopes, q, (0, 1))
        product = partial(np.einsum, "ijp,jkp->ikp", changes)
        trace = inverse_square(product, np.diag(self.inertia_roots**2)[:, :, None]).trace()
        return 0 * trace if self.is_linear else -trace / 8

    def _hessians(self, q: Array) -> Array:
        """Return the second derivatives (points, modes, modes) by q, cm⁻¹."""
        steps = self.steps.reshape(len(self.steps), -1)
        return steps @ self.term.hessians(self.numbers, self.geometries(q)) @ steps.T / WAVENUMBER


def _polished(near: Harmonic) -> Array:
    """Return a stationary point in its principal axes, after two of Newton's steps.

    They leave a symmetric geometry so to rounding. A free motion takes no step.
    """
    curvatures = np.where(abs(near.curvatures) > 1e-6, near.curvatures, np.inf)
    x = near.positions
    for _ in range(2):
        (forces,) = near.term.run(near.numbers, x[None]).forces
        x = x + np.tensordot(np.tensordot(near.modes, forces) / curvatures, near.modes, 1)
    x = x - near.masses @ x / near.masses.sum()
    return x @ principal_axes(near.masses, x)


def inverse_square(change: Callable[[Array], Array], right: Array) -> Array:
    """Return ``(1 + Y)⁻² right`` to fourth order, given products with Y. It so has no pole."""
    total = 5 * right
    for factor in 4, 3, 2, 1:
        total = factor * right - change(total)
    return total


def derivatives(function: Callable[[Array], Array], modes: int, order: int, step: float) -> Array:
    """Return central differences (…, modes, …, modes) at q = 0, of one order in all modes.

    The function takes (points, modes) to (points, …).
    """
    sets = np.array(list(combinations_with_replacement(range(modes), order)))
    signs = np.array(list(product((1, -1), repeat=order)))
    values = function(step * (signs @ np.eye(modes)[sets]).reshape(-1, modes))
    values = values.reshape(len(sets), len(signs), *values.shape[1:])
    values = np.tensordot(values, signs.prod(axis=1), (1, 0)) / (2 * step) ** order
    tensor = np.empty((*values.shape[1:], *[modes] * order))
    for indices in permutations(sets.T):
        tensor[..., *indices] = np.moveaxis(values, 0, -1)
    return tensor


def _symmetric(tensor: Array) -> Array:
    """Return the mean of a tensor over all orders of its indices."""
    orders = list(permutations(range(tensor.ndim)))
    return sum(map(tensor.transpose, orders), np.zeros(tensor.shape)) / len(orders)
