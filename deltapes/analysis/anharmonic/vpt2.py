"""Second-order vibrational perturbation theory (Nielsen, Rev. Mod. Phys. 23, 90, 1951).

It is done with sparse ladder matrices, so that degenerate modes and linear molecules need no
formulas of their own. The cubic terms are split into the resonant ones R and the rest V, which a
Van Vleck transformation with ``S[k, b] = V[k, b] / (E_b − E_k)`` removes. The levels are the
eigenvalues of ``H₀ + R + K`` on states of a few quanta, where

    K = quartic + ½ Σ μ π² − tr μ / 8 + ½ (SᵀV + VᵀS)

is kept only between states that have as many quanta and lie close together. That is VPT2+K, as in
Rosnik and Polik, Mol. Phys. 112, 261 (2014): R holds the Fermi resonances, and K those of
Darling and Dennison.
"""

import numpy as np
from scipy.sparse import csr_array

from deltapes.analysis.anharmonic.coordinates import Coordinates
from deltapes.analysis.anharmonic.oscillators import (
    Basis,
    Eigenstates,
    Ladder,
    angular_momentum,
    basis_size,
    polynomial,
)
from deltapes.arrays import Array, Mask
from deltapes.memory import require_memory

#: States are mixed only within so many cm⁻¹. The usual 200 misses formaldehyde's ν₃ + ν₆.
WINDOW = 500.0


def vpt2(
    coordinates: Coordinates, is_torsion: Mask, moments: bool, resonances: bool
) -> Eigenstates:
    """Return the levels of up to two or three quanta, with any transition dipoles (``moments``)."""
    modes = len(is_torsion)
    # The memory goes to the cubic couplings, the basis and the quartic constants.
    two, three, five = (basis_size([1] * modes, quanta) for quanta in (2, 3, 5))
    needed = 150.0 * two * three + (40.0 + 3 * modes) * five + 40.0 * modes**4
    require_memory(needed, f"VPT2 for {modes} modes", "take the harmonic frequencies")
    # States of up to so many quanta are mixed. With many modes, those of three are too many.
    mixed = 3 if modes <= 12 else 2
    # The cubic terms couple the mixed states to those of three quanta more.
    basis = Basis(np.ones(modes, np.int64), mixed + 3)
    hamiltonian, dressed, unmixed = _van_vleck(coordinates, basis, np.ones(modes, bool), resonances)
    # The ground state is coupled to no other, and stays first even if a torsion's level sinks.
    energies = hamiltonian.diagonal().copy()
    vectors = np.eye(len(hamiltonian))
    energies[1:], vectors[1:, 1:] = np.linalg.eigh(hamiltonian[1:, 1:])
    shifts: dict[str, Array] = {"resonance": unmixed @ vectors**2}
    if is_torsion.any():
        without_torsions, _, _ = _van_vleck(coordinates, basis, ~is_torsion, resonances)
        shifts["torsion"] = np.vecdot(vectors.T, vectors.T @ (hamiltonian - without_torsions))
    dipoles = None
    if moments:
        ground = dressed[:, [0]].toarray().ravel()
        reached = basis.apply_dipole(coordinates.dipole_derivatives, ground, kets=3)
        dipoles = vectors.T @ (dressed.T @ reached)
    return Eigenstates(
        energies, basis.quanta[: len(vectors)], vectors, dipoles, shifts, is_quartic=True
    )


def _van_vleck(
    coordinates: Coordinates, basis: Basis, coupled: Mask, resonances: bool
) -> tuple[Array, csr_array, Array]:
    """Transform the Hamiltonian, with the anharmonic terms among the ``coupled`` modes alone.

    Returns
    -------
    hamiltonian : (mixed, mixed), ``H₀ + R + K``
    dressed : (basis, mixed), the transformed states in the oscillator products
    unmixed : (mixed,), how far R with the states that are not mixed would move each
    """
    cubic, quartic = (_among(coupled, tensor) for tensor in coordinates.force_constants)
    omega = coordinates.frequencies
    mixed = basis.budget - 3
    size = basis.within(mixed)
    harmonic = np.einsum("sm,m->s", basis.quanta, omega)

    resonant, rest = _split(cubic, fermi_resonances(coordinates) & resonances)
    r = basis.matrix(resonant, basis.budget, mixed)
    v = basis.matrix(rest, basis.budget, mixed)
    entries = v.tocoo()
    denominators = harmonic[entries.col] - harmonic[entries.row]
    s = csr_array((entries.data / denominators, entries.coords), v.shape)

    sv = (s.T @ v).toarray()
    k = basis.matrix(polynomial(quartic), mixed, mixed).toarray() + (sv + sv.T) / 2
    for root, weights in zip(coordinates.inertia_roots, coordinates.coriolis, strict=True):
        momentum = basis.matrix(angular_momentum(root * _among(coupled, weights)), mixed + 2, mixed)
        k += (momentum.T @ momentum).toarray() / 2
    gaps = harmonic[:size] - harmonic[:size, None]
    as_many_quanta = basis.spent[:size] == basis.spent[:size, None]
    kept = as_many_quanta & (abs(gaps) < (WINDOW if resonances else 1e-6))
    ground = omega.sum() / 2 + coordinates.watson_term(np.zeros((1, len(omega))))[0]
    hamiltonian = np.diag(harmonic[:size] + ground) + r[:size].toarray() + k * kept

    # The couplings that are not kept change the states in second order.
    sr = (s.T @ r).toarray()
    second_order = np.where(kept | (abs(gaps) < 1), 0, k + sr + sr.T) / np.where(gaps, gaps, 1)
    among_mixed = csr_array(np.eye(size) + second_order - (s.T @ s).toarray() / 2)
    among_mixed.resize(s.shape)

    # Each resonance with a state that is not mixed is taken as a problem of two levels.
    beyond = r[size:].tocoo()
    half_gaps = (harmonic[beyond.col] - harmonic[size + beyond.row]) / 2
    unmixed = np.bincount(beyond.col, np.hypot(half_gaps, beyond.data) - abs(half_gaps), size)
    return hamiltonian, s + among_mixed, unmixed.astype(float)


def fermi_resonances(coordinates: Coordinates) -> Mask:
    """Return which ``ωₖ ≈ ωᵢ + ωⱼ`` are resonant, as (k, i, j).

    The test is ``W⁴ / δ³ > 1 cm⁻¹``, for the matrix element W and the gap δ (Martin, Lee, Taylor
    and François, J. Chem. Phys. 103, 2589, 1995). W² is summed over degenerate partners, so that
    they are treated alike.
    """
    omega = coordinates.frequencies
    alike = coordinates.species.partners[:, None] == coordinates.species.partners
    gaps = abs(omega[:, None, None] - omega[:, None] - omega)
    sums = np.einsum("abc,ak,bi,cj->kij", coordinates.cubic**2, alike, alike, alike, optimize=True)
    squares = sums / alike.sum(axis=0)[:, None, None] / np.where(alike, 16, 8)
    return (gaps < WINDOW) & (squares**2 + 1e-6 > gaps**3)


def _split(cubic: Array, is_resonant: Mask) -> tuple[list[Ladder], list[Ladder]]:
    """Return the cubic terms' resonant ladders, ``a†ₖaᵢaⱼ`` with their adjoints, and the rest."""
    masks = {1: is_resonant, 2: is_resonant.T}
    resonant = []
    rest = []
    for up, tensor in polynomial(cubic):
        if tensor.ndim == 3 and up in masks:
            resonant.append(Ladder(up, tensor * masks[up]))
            tensor = tensor * ~masks[up]
        rest.append(Ladder(up, tensor))
    return resonant, rest


def _among(modes: Mask, tensor: Array) -> Array:
    """Return a tensor with zeros wherever one of its indices is not among some modes."""
    for axis in range(tensor.ndim):
        tensor = tensor * modes.reshape(-1, *[1] * axis)
    return tensor
