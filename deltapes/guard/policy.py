"""Which guard a fit gets, and how it is built from the frames that the fit covers.

=============================  ==============================================================
A term that is bounded below   stays as it is, as a force field does
An n-body term, or groups      bound their own parts, in ``Term.with_own_guard``
A correction                   levels off beyond its data
A Δ-model on a sound baseline  keeps both parts' guards, and gets a floor at its minimum
Any other surface              turns into a crude reference far from its data
=============================  ==============================================================

A clamp leaves alone a *window*: the range of the data, widened by the slack below and by
``formulas.window``. Past it, the clamp reaches ``formulas.TAIL`` further. A floor is a clamp whose
window starts at ``guarded.FLOOR``. A model file keeps its window, but not ``TAIL``, so a change to
that would change the numbers of saved models.
"""

from dataclasses import replace
from typing import cast

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.core.limits import Limits
from deltapes.core.minima import minima, relax
from deltapes.core.sums import Corrected
from deltapes.core.term import Covered, Term
from deltapes.guard.guarded import FLOOR, FLOOR_TAIL, FollowingFloor, Guarded
from deltapes.guard.reference import Reference
from deltapes.guard.reference_fits import bonded_reference, reactive_reference
from deltapes.guard.spared import SAME_MINIMUM, determined, distinct, encounters, other_minima
from deltapes.molecule.geometry import distances
from deltapes.molecule.molecule import Molecule
from deltapes.molecule.rotors import find_rotors
from deltapes.terms.coulomb import pair_cores
from deltapes.terms.formulas import MARGIN, TAIL, window

#: The slack of a clamp's window. A hole could fall into that of a whole surface, while a
#: correction is small and must still hold where its baseline's data go further.
SURFACE_SLACK, CORRECTION_SLACK = 0.1, 0.5
#: Fragments meet in shallow wells, which no descent from the frames may find, of up to this depth.
UNSEEN_WELL = 0.1


def guard(
    term: Term,
    covered: Covered,
    *,
    enabled: bool = True,
    is_correction: bool = False,
    limits: Limits | None = None,
    explained: bool = True,
) -> Term:
    """Return a fitted term with a guard that bounds it below, and changes nothing on its data.

    Parameters
    ----------
    covered : each dataset's molecule and positions. With none, the term keeps its parts' guards
    enabled : if False, the term is bare. It still knows any ranges that it warns by
    limits : for a Δ-model, the distances within which its minima count
    explained : for a Δ-model, whether the baseline explains any of the labels. A user's baseline
        that does not is not trusted to be bounded below
    """
    if not is_correction:
        term = term.with_own_guard(covered)
    if not enabled:
        return term.unguarded()
    baseline = term.uncorrected
    if not covered or (term.bounded and baseline is None):
        return term
    ((molecule, positions),) = covered
    if is_correction:
        return _levelled(term, molecule.numbers, positions)
    if baseline is not None and baseline.bounded and (baseline.built_in or explained):
        return _floored(cast(Corrected, term), molecule, positions, limits)
    return _with_reference(term.unguarded(), molecule, positions)


def _levelled(correction: Term, numbers: Indices, positions: Array) -> Guarded:
    """Return a correction that is clamped to its range on the data."""
    energies = correction.energies(numbers, positions)
    zero = float(np.median(energies))
    return Guarded(correction, Reference(), zero, *window(energies - zero, CORRECTION_SLACK), TAIL)


def _with_reference(bare: Term, molecule: Molecule, frames: Array) -> Guarded:
    """Return a whole surface that is itself on its frames and about their minima."""
    numbers = molecule.numbers
    limits = Limits.of(molecule, frames)
    energies = bare.energies(numbers, frames)
    lowest, others = _minima_of_data(bare, molecule, frames, energies, limits)
    found = np.concatenate([lowest, others])
    wells = distinct(bare, numbers, found)
    met = encounters(bare, molecule, frames, energies)
    spared = np.concatenate([found, determined(bare, numbers, wells), met])
    positions = np.concatenate([frames, spared])
    energies = np.append(energies, bare.energies(numbers, spared))
    cores = pair_cores(molecule, np.vstack([limits.shortest, distances(spared)]).min(axis=0))

    low_tail = TAIL
    if len(numbers) == 2 or molecule.keeps_its_bonds:
        reference, zero = bonded_reference(molecule, positions, energies, cores)
        references = reference.energies(positions)
        residuals = energies - zero - references
        # The room below U is what a hole could fall into, so the frames and minima alone set it.
        low, _ = window(residuals[: len(frames) + len(found)], SURFACE_SLACK)
        _, high = window(residuals, SURFACE_SLACK)
        # The switch starts well above the data, and higher still if they are few.
        start = max(references.max(), MARGIN) * (1.5 + 20 / len(positions))
    else:
        zero = float(energies.min())
        reference = reactive_reference(
            molecule, positions, energies - zero, cores, bare.morse_range
        )
        low, high = window(energies - zero, SURFACE_SLACK)
        # The switch must reach zero, at twice this, before U reaches its plateau.
        start = 0.45 * reference.height
        if len(lowest):
            # U is flat around the lowest frames, so the clamp itself must stop at the minimum.
            low, low_tail = FLOOR - _room(molecule), FLOOR_TAIL
    return Guarded(bare, reference, zero, low, high, low_tail, start, minima=wells)


def _room(molecule: Molecule) -> float:
    """Return how far (eV) a floor stays below the lowest minimum that was found."""
    return 0.0 if molecule.parting is None else UNSEEN_WELL


def _minima_of_data(
    bare: Term, molecule: Molecule, frames: Array, energies: Array, limits: Limits
) -> tuple[Array, Array]:
    """Return the minima that lie below the lowest frames, and those of the data's other wells."""
    numbers = molecule.numbers
    lowest = minima(bare, numbers, frames[np.argsort(energies)[:3]], limits)
    # Hot data lie far above the minima. A descent that falls implausibly far has found a hole.
    depths = energies.min() - bare.energies(numbers, lowest)
    lowest = lowest[depths < 3 * (np.median(energies) - energies.min())]
    others = other_minima(bare, molecule, frames, energies, limits)
    gaps = np.subtract.outer(bare.energies(numbers, others), bare.energies(numbers, lowest))
    return lowest, others[(abs(gaps) > SAME_MINIMUM).all(axis=1)]


def _floored(term: Corrected, molecule: Molecule, frames: Array, limits: Limits | None) -> Term:
    """Return a Δ-model with a floor at its lowest minimum, since its parts' floors would add up.

    The baseline's guard is widened to the frames. The correction's is widened to where it is
    determined about their minima.
    """
    numbers = molecule.numbers
    term = replace(term, baseline=term.baseline.extended(numbers, frames))
    energies = term.energies(numbers, frames)
    ranked = frames[np.argsort(energies)]
    starts = [molecule.positions]
    if term.built_in:  # Descents are quick, so they also start from frames of all energies.
        starts += [*ranked[1:3], *ranked[3 :: len(ranked) // 8 + 1]]
    # The minimum under the lowest frame, and the lowest that any of those starts leads to.
    home = minima(term, numbers, ranked[:1], limits)
    ends = np.concatenate([home, minima(term, numbers, np.array(starts), limits)])
    if not len(ends):
        return term
    others = other_minima(term, molecule, frames, energies, limits)
    wells = np.concatenate([home, distinct(term, numbers, ends)[:1], others])
    wells = distinct(term, numbers, wells)
    if term.built_in:
        spared = np.concatenate([wells, determined(term, numbers, wells)])
        term = replace(term, correction=term.correction.extended(numbers, spared))

    # The correction's frames may all lie in one conformer, while the baseline knows a lower one.
    for rotor in find_rotors(molecule):
        turned = minima(term, numbers, rotor.turn(wells[0], np.array([120.0, 180, 240])), limits)
        wells = distinct(term, numbers, np.concatenate([wells, turned]))
    if not term.baseline.built_in:
        is_lower = term.energies(numbers, wells[:1]) < energies.min()
        return FollowingFloor.under(term, numbers, wells[0] if is_lower else ranked[0])
    lower, room = _lower_isomers(term, numbers, wells[0], frames)
    wells = distinct(term, numbers, np.concatenate([wells, lower]))
    zero = min(energies.min(), *term.energies(numbers, wells[:1])) - room - _room(molecule)
    return Guarded(term, Reference(), float(zero), FLOOR, 1e300, FLOOR_TAIL, minima=wells)


def _lower_isomers(
    term: Corrected, numbers: Indices, lowest: Array, frames: Array
) -> tuple[Array, float]:
    """Return the sum's minima in the wells that its baseline has below its lowest known one.

    Some files keep only the energy of a baseline's deepest well. The second result is then the
    room (eV) that the floor must leave for it, where the correction may take any of its values.
    """
    baseline = term.baseline
    (level,) = baseline.energies(numbers, relax(baseline, numbers, lowest, 1.0)[None])
    wells = baseline.known_minima
    if wells is not None:
        lower = wells[baseline.energies(numbers, wells) < level - SAME_MINIMUM]
        ends = [relax(term, numbers, well, 0.3) for well in lower]
        return np.reshape(ends, lower.shape), 0.0
    deepest = baseline.lowest_energy
    if deepest is None or level - deepest < MARGIN:
        return frames[:0], 0.0
    corrections = window(term.correction.energies(numbers, frames), CORRECTION_SLACK)
    return frames[:0], level - deepest + np.ptp(corrections)
