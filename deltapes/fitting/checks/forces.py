"""Checks of the forces: that they balance, and that they belong to the energies.

The forces alone imply the energies, up to a constant and a known error: ``Implied`` fits a small
polynomial to them. The marginal likelihood of the labelled energies then sets that against two
other explanations, by Bayes factors (Kass and Raftery, 1995): that the forces lack a factor, and
that the two differ by a smooth function of the geometry, as two levels of theory do.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from deltapes.arrays import Array, Indices, Mask
from deltapes.basis.monomials import Basis, all_orbits, highest_degree, pair_basis
from deltapes.data.dataset import Dataset
from deltapes.errors import DataError, named_frames, warn
from deltapes.fitting.checks.common import SKIP, RawLabels, likely_force, wrong_slope
from deltapes.fitting.linear.audit import NEGLIGIBLE
from deltapes.fitting.linear.evidence import Bayes
from deltapes.fitting.linear.fit import Labels
from deltapes.fitting.linear.noise import SLOPES, Noise, Variances, heights_of
from deltapes.fitting.linear.polynomials import Polynomials
from deltapes.fitting.linear.posterior import Posterior
from deltapes.fitting.linear.problem import Problem
from deltapes.molecule.geometry import freedoms
from deltapes.molecule.molecule import Molecule
from deltapes.terms.polynomial import Polynomial
from deltapes.units import BOHR, WAVENUMBER

#: With fewer frames, a constant and a factor would explain any energies.
FEWEST_FRAMES = 4
#: The fit to the forces takes at most so many frames and terms, and learns its prior on so many
#: rows, so that it costs a fraction of a second.
MOST_FRAMES, MOST_TERMS, LEARNING_ROWS = 100, 300, 600
#: Its Morse range (Å) is a middling one, which serves most molecules.
MORSE_RANGE = 3 * BOHR
#: At this force weight, energies count for nothing.
FORCES_ALONE = 1e12
#: Another explanation must have this logarithm of the odds on its side: 22,000 to 1.
DECISIVE = 10.0


def check_balance(labels: RawLabels) -> None:
    """Raise unless ``Σ F = 0`` and ``Σ r × F = 0`` in each frame."""
    data = labels.data
    if data.forces is None:
        return
    frames = np.flatnonzero(labels.trusted & data.has_forces)
    forces = data.forces[frames]
    arms = data.positions[frames] - data.positions[frames].mean(axis=1, keepdims=True)
    net = np.linalg.norm(forces.sum(axis=1), axis=1)
    torque = np.linalg.norm(np.cross(arms, forces).sum(axis=1), axis=1)
    # Integration grids and rounding may leave a net force (eV/Å), and a share of the forces.
    allowed = 0.15 + 0.03 * np.linalg.norm(forces, axis=(1, 2))
    pushed = net > allowed
    turned = torque > allowed * np.sqrt(np.mean(np.sum(arms**2, axis=2), axis=1))
    if pushed.any():
        problem = f"do not sum to zero (the net force reaches {net[pushed].max():.3g} eV/Å)"
        cause = "They may hold an external field or a restraint, or a misread number."
        if (forces[pushed] == 0).all(axis=2).any(axis=1).all():
            cause = "Some atoms have no force at all, as when a program zeroes it on fixed atoms."
    elif turned.any():
        problem = f"turn the molecule (the torque reaches {torque[turned].max():.3g} eV)"
        cause = (
            "They seem to belong to another orientation or atom order than the positions, as "
            "when a program rotates the molecule to its standard axes."
        )
    else:
        return
    faulty = frames[pushed | turned]
    raise DataError(
        f"the forces in {data.source} {problem} in {len(faulty):,} of {len(data):,} frames: "
        f"{named_frames(faulty, 10)}. {cause} Correct or drop those "
        f"frames, or fit data.without_forces(). {SKIP}"
    )


def check_forces(labels: RawLabels) -> None:
    """Raise if the forces have the wrong sign or unit, or are those of another level of theory."""
    frames = _sample(labels.trusted & _has_nonzero_forces(labels.data), labels.data.energies)
    if len(frames) >= FEWEST_FRAMES:
        data = labels.data[frames]
        implied = Implied.by_forces(data, labels.molecule, data.energies)
        _check_factor(data, implied)
        _check_level(data, implied, data.energies)


def check_differences(differences: Dataset, molecule: Molecule, energies: Array) -> None:
    """Seek another level's forces in what a baseline leaves of labels, where they stand out more.

    ``energies`` are the labels themselves.
    """
    frames = _sample(differences.has_forces, energies)
    if len(frames) >= FEWEST_FRAMES:
        implied = Implied.by_forces(differences[frames], molecule, energies[frames])
        _check_level(differences[frames], implied, energies[frames])


def without_filled_forces(labels: RawLabels) -> Dataset:
    """Return the data, less the forces that are zeros where the other frames imply a force."""
    data, molecule, trusted, _ = labels
    zeros = trusted & data.has_forces & ~_has_nonzero_forces(data)
    if data.forces is None or not zeros.any():
        return data
    others = _sample(trusted & _has_nonzero_forces(data), data.energies)
    if len(others) == 0:
        if np.ptp(data.energies[zeros]) <= NEGLIGIBLE:
            return data
        raise DataError(f"all forces in {data.source} are zero: use data.without_forces(). {SKIP}")
    implied = Implied.by_forces(data[others], molecule, data.energies[others])
    forces = implied.surface.run(data.numbers, data.positions[zeros]).forces
    largest = np.sqrt(np.mean(forces**2, axis=(1, 2))).max()
    # At a stationary point, the fit still puts a small force, and its own error.
    if largest <= max(implied.force_size / 10, 2 * implied.force_error):
        return data
    frames = np.flatnonzero(zeros)
    warn(
        f"the forces of {named_frames(frames, len(frames))} of {data.source} (counted from 0) are "
        "zeros that stand for missing ones, so the fit takes their energies alone"
    )
    return data.replace(forces=np.where(zeros[:, None, None], np.nan, data.forces))


def _has_nonzero_forces(data: Dataset) -> Mask:
    return data.has_forces & (data.forces is not None and data.forces.any(axis=(1, 2)))


def _sample(chosen: Mask, energies: Array) -> Indices:
    """Return evenly spaced ones of the chosen frames, and none that is far up a wall."""
    frames = np.flatnonzero(chosen)
    if len(frames) > FEWEST_FRAMES:
        gaps = np.abs(energies[frames] - np.median(energies[frames]))
        frames = frames[gaps <= 8 * np.median(gaps)]
    return frames[:: math.ceil(len(frames) / MOST_FRAMES) or 1]


@dataclass(frozen=True)
class Implied:
    """What the forces of some frames imply of their energies.

    Attributes
    ----------
    surface : a small polynomial that is fitted to the forces, and has no zero of energy
    energies : (frames,), its energies
    errors : (count, frames), functions that sum to its error, with coefficients of about 1
    smooth : (count, frames), functions that sum likewise to any smooth function of about 1 eV
    force_size, force_error : a typical force along an internal direction, and the typical miss of
        one that the fit has not seen, eV/Å
    """

    surface: Polynomial
    energies: Array
    errors: Array
    smooth: Array
    force_size: float
    force_error: float

    @classmethod
    def by_forces(cls, data: Dataset, molecule: Molecule, energies: Array) -> Self:
        """Fit the forces of some frames. ``energies`` only tell which frames are hot."""
        sizes = np.linalg.norm(np.array(data.forces), axis=(1, 2)) / freedoms(data.positions) ** 0.5
        # Energies spread about as far as a force component does work over 0.3 Å.
        noise = Noise.of(0.3 * sizes, np.ones(len(data)), heights_of(energies), FORCES_ALONE)
        noise = replace(noise, share=noise.share * SLOPES * FORCES_ALONE**0.5)
        every = np.ones(len(data), dtype=bool)
        labels = Labels([data.replace(energies=0 * energies)], noise, noise.weights, every)
        polynomials = Polynomials(molecule, labels)
        basis = _small_basis(molecule)
        bayes = polynomials.bayes(basis, MORSE_RANGE)

        fit, misses = _fitted(bayes)
        # One failed calculation must not spoil what all the others imply.
        scores = _per_frame(fit.problem, misses / fit.noise**0.5)
        sound = np.flatnonzero(scores <= 6 * np.median(scores))
        if len(sound) < len(data):
            fit, misses = _fitted(bayes[sound])
        surface = Polynomial(basis, polynomials.variables(MORSE_RANGE), fit.mean, 0.0)
        terms = surface.term_values(data.positions)[1:]
        return cls(
            surface,
            energies=fit.mean[1:] @ terms,
            errors=fit.draws(64)[:, 1:] @ terms / 64**0.5,
            smooth=np.exp(bayes.prior.base[1:, None] / 2) / noise.spread * terms,
            force_size=float(np.median(sizes)),
            force_error=float(np.median(_per_frame(fit.problem, misses))) / BOHR,
        )


def _small_basis(molecule: Molecule) -> Basis:
    """Return all invariant polynomials up to some degree if those are few, else pair potentials."""
    pairs = pair_basis(molecule.pair_classes, 3)
    if len(molecule.numbers) >= 10:
        return pairs
    full = all_orbits(molecule.pair_symmetry, highest_degree(molecule, 12, MOST_TERMS))
    return full if len(pairs) < len(full) <= MOST_TERMS else pairs


def _fitted(bayes: Bayes) -> tuple[Posterior, Array]:
    """Return the posterior, and each row's miss by the other frames."""
    fit = bayes.posterior(bayes.sample(LEARNING_ROWS).learn(None)[0])
    return fit, fit.left_out()[0].errors


def _per_frame(problem: Problem, misses: Array) -> Array:
    """Return the rms over each frame's slopes."""
    squares = np.add.reduceat(misses**2 * problem.is_slope, problem.starts)
    return np.sqrt(squares / (problem.widths - 1))


def _check_factor(data: Dataset, implied: Implied) -> None:
    """Raise if the energies are a multiple of those that the forces imply."""
    # No unit is wrong by less than 1.89, and 1.35 lies halfway there, as a ratio.
    slope = wrong_slope(implied.energies, data.energies, 1.35, margin=0)
    if slope is None:
        return
    as_given, scaled = (
        explained(data.energies - factor * implied.energies, data.energies, factor * implied.errors)
        for factor in (1, slope)
    )
    # A poor fit of the forces needs more evidence: twice as much if it misses them by 40%.
    poorness = implied.force_error / (0.4 * implied.force_size)
    if scaled.evidence < as_given.evidence + DECISIVE * (1 + poorness**2):
        return
    if slope < 0:
        also = "" if 0.7 < -slope < 1.4 else f" Their units are off too: {likely_force(-slope)}."
        raise DataError(
            f"the forces in {data.source} point uphill (slope {slope:.2f} against its energies). "
            "They look like gradients: read the file with gradients=True (or with False, if "
            f"they were read as gradients).{also} {SKIP}"
        )
    raise DataError(
        f"the energies in {data.source} change {slope:.3g} times as much as its forces imply: "
        f"{likely_force(slope)}. {SKIP}"
    )


def _check_level(data: Dataset, implied: Implied, energies: Array) -> None:
    """Raise if the data's energies differ smoothly from those that the forces imply."""
    gaps = data.energies - implied.energies
    typical_gap = np.median(np.abs(gaps - np.median(gaps)))
    if typical_gap < NEGLIGIBLE:
        return
    one_level = explained(gaps, energies, implied.errors)
    two_levels = explained(gaps, energies, implied.errors, implied.smooth)
    is_better = one_level.miss > max(1.5 * two_levels.miss, NEGLIGIBLE)
    # Twice the evidence is needed if what the fit misses of the forces makes the gaps over 1 Å.
    poorness = implied.force_error / typical_gap
    if is_better and two_levels.evidence > one_level.evidence + DECISIVE * (1 + poorness**2):
        raise DataError(
            f"the forces in {data.source} are not those of its energies, which differ smoothly "
            f"from what the forces imply, by typically {one_level.miss / WAVENUMBER:,.0f} cm⁻¹. "
            "They may be from another level of theory, as when a program prints the gradient of "
            f"its SCF. Fit data.without_forces(). {SKIP}"
        )


class Explanation(NamedTuple):
    """The logarithm of some labels' marginal likelihood, and their median miss by each other."""

    evidence: float
    miss: float


def explained(gaps: Array, energies: Array, known: Array, free: Array | None = None) -> Explanation:
    """Fit gaps (frames,) as a constant, noise, and a sum of some functions (count, frames).

    The ``known`` ones have coefficients of about 1. The size of the ``free`` ones is learned.
    ``energies`` only tell which frames are hot.
    """
    gaps = gaps - np.median(gaps)
    noise = Noise.of(gaps, np.ones(len(gaps)), heights_of(energies), None)
    design = np.vstack([np.full(len(gaps), 5 * noise.spread), known])
    if free is not None:
        design = np.vstack([design, noise.spread * free])
    is_free = np.arange(len(design)) > len(known)
    traits = np.column_stack([np.full(len(design), 1.5), 3.0 * is_free])

    def rows(frames: Indices) -> tuple[Array, Array]:
        return design[:, frames, None], gaps[frames, None]

    problem = Problem(
        rows, np.ones(len(gaps), np.int64), len(design), np.zeros(len(gaps), np.int64)
    )
    bayes = Bayes(problem, Variances(np.zeros(len(design)), traits), replace(noise, share=0.3))
    theta, evidence, _ = bayes.learn(None)
    misses = bayes.posterior(theta).left_out()[0].errors
    return Explanation(evidence, float(np.median(np.abs(misses))))
