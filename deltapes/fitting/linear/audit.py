"""Finding the labels that all the others contradict."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from deltapes.arrays import Array, Indices, Mask
from deltapes.fitting.linear.evidence import Bayes
from deltapes.fitting.linear.held_out import Misses, left_out, unseen
from deltapes.fitting.linear.noise import Variances
from deltapes.fitting.linear.problem import Problem

#: Fewer frames than this cannot outvote one of their number.
FEWEST_FRAMES = 12
#: No miss of an energy (eV) or a slope (eV/bohr) below this is a contradiction.
NEGLIGIBLE = 2e-3
#: Two zeros of energy lie at least so many typical misses apart.
APART = 10.0
#: An outlier is missed by at least so many times as much as any frame that is kept.
GAP = 3.0
#: A frame is left out at these odds, times the number of frames.
ODDS = 1000.0
#: With fewer rows than this, the largest misses are always suspects.
FEW_ROWS = 3000


class Contradiction(Exception):
    """What an audit has found. The fitter turns it into a new fit, or into a message."""


class Outliers(Contradiction):
    """The other frames of a problem contradict these."""

    def __init__(self, frames: Indices) -> None:
        self.frames = frames


class MixedZeros(Contradiction):
    """Some frames of a problem have a zero of energy that is higher by ``shift`` (eV)."""

    def __init__(self, frames: Mask, shift: float) -> None:
        self.frames, self.shift = frames, shift


class Verdict(NamedTuple):
    """What a fit says of all frames of a problem, some of which it may have left out.

    Attributes
    ----------
    misses : of each row, by the fit without that frame
    value : the log probability of θ and the labels. Those left out have errors of any size
    """

    theta: Array
    misses: Misses
    value: float


def check_frames(bayes: Bayes, verdict: Verdict, negligible: float = NEGLIGIBLE) -> None:
    """Raise ``Outliers`` if some frames are far likelier to be wrong than the fit is to miss them.

    The errors of clean labels have long tails, so an outlier must also pass the limit that
    Student's t with four degrees of freedom passes in one dataset of a hundred.
    """
    count = len(bayes.problem.widths)
    if count < FEWEST_FRAMES:
        return
    limit, (scores, errors) = (600 * count) ** 0.25, _scores(bayes, verdict)
    # A bad label hides in the noise and the prior that it causes, so far less makes a suspect.
    suspects = _largest(scores, count // 8) & (scores > limit / np.sqrt(1 + 6 * limit**2 / count))
    if bayes.problem.size < FEW_ROWS:
        suspects |= _largest(errors, 2 + count // 40) | _largest(scores, 2)
    suspects, lenient = suspects & (errors > negligible), True
    while suspects.any():
        second = _without(bayes, verdict.theta, suspects)
        scores, errors = _scores(bayes, second)
        # Where the terms fall short, the misses grow gradually. Bad labels stand apart.
        ranked = np.sort(scores)
        apart = ranked[1:][(ranked[1:] > GAP * ranked[:-1]) & (ranked[1:] > limit)]
        guilty = suspects & (errors > negligible) & (scores >= apart.min(initial=np.inf))
        if (guilty == suspects).all():
            if second.value - verdict.value > guilty.sum() * np.log(ODDS * count):
                _report(guilty, second.misses.errors[bayes.problem.starts[guilty]])
            return
        # Once the plainly innocent are back in the fit, it predicts the others better.
        doubtful = suspects & (scores > limit / 4)
        suspects = doubtful if lenient and (doubtful != suspects).any() else guilty
        lenient = False


def _report(frames: Mask, errors: Array) -> None:
    if len(errors) > 2 and abs(errors.mean()) > max(APART * errors.std(), NEGLIGIBLE):
        raise MixedZeros(frames, errors.mean())
    raise Outliers(np.flatnonzero(frames))


def _largest(values: Array, count: int) -> Mask:
    return np.argsort(np.argsort(-values)) < count


def _without(bayes: Bayes, theta: Array, suspects: Mask) -> Verdict:
    """Learn again from the other frames."""
    fit, theta = bayes[np.flatnonzero(~suspects)].fit(theta)
    problem = bayes.problem[np.flatnonzero(suspects)]
    outside, both = np.repeat(suspects, bayes.problem.widths), np.empty((2, bayes.problem.size))
    both[:, ~outside], both[:, outside] = left_out(fit)[0], unseen(fit, problem)
    # A suspect's energy, and its slopes, get the Gaussian that suits them best.
    sets = 2 * np.repeat(np.arange(len(problem.widths)), problem.widths) + problem.is_slope
    squares = np.bincount(sets, both[0, outside] ** 2)[sets] / np.bincount(sets)[sets]
    value = fit.evidence - theta @ theta / 2 - np.sum(np.log(squares + 1e-100) + 1) / 2
    return Verdict(theta, Misses(*both), value)


def _scores(bayes: Bayes, verdict: Verdict) -> tuple[Array, Array]:
    """Return each frame's miss in typical deviations, and in eV or eV/bohr.

    It is the miss of the energy or the rms of the slopes', whichever is more.
    """
    problem, misses, of_noise = bayes.problem, verdict.misses, bayes.split(verdict.theta)[1]
    # A wrong label must not be excused by the noise that its own height would allow.
    predicted = bayes.noise.lowered(misses.errors[problem.starts]).variances(problem)
    variances = misses.variances + np.minimum(bayes.rows(of_noise), predicted(of_noise))
    scores, largest = np.zeros((2, len(problem.starts)))
    for rows, usual in (~problem.is_slope, 0.74), (problem.is_slope, 1.0):
        counts = np.add.reduceat(rows * 1.0, problem.starts)
        if (have := counts > 0).any():
            parts = misses.errors**2 / variances, misses.errors**2
            sums = np.add.reduceat(rows * np.array(parts), problem.starts, axis=1)
            ratios, errors = np.sqrt(sums[:, have] / counts[have])
            scores[have] = np.maximum(scores[have], usual * ratios / (np.median(ratios) + 1e-100))
            largest[have] = np.maximum(largest[have], errors)
    return scores, largest


def check_zeros(bayes: Bayes, sample: Indices, theta: Array) -> None:
    """Raise ``MixedZeros`` if a second constant, for a part of the frames, explains their misses.

    The part is sought in a sample of them: as the frames from some place in the file on, and as
    those that are missed most.
    """
    own = bayes[sample]
    if (count := len(sample)) < FEWEST_FRAMES:
        return
    errors = left_out(own.posterior(theta))[0].errors[own.problem.starts]
    for order in np.arange(count), np.argsort(errors):
        part = _likeliest_part(errors, order)
        first, second = errors[part], errors[~part]
        if abs(np.median(first) - np.median(second)) < 2 * max(_width(first), _width(second)):
            continue
        for _ in range(2):
            shifted = _with_constant(own, part)
            fit = shifted.posterior(shifted.learn(theta, 8)[0])
            left, shift = left_out(fit)[0].errors[own.problem.starts], fit.mean[-1]
            # A frame that is missed by more than half the shift belongs to the other part.
            moved = (left + shift * part) * shift > shift**2 / 2
            if (moved == part).all() or min(moved.sum(), (~moved).sum()) < 3:
                break
            part = moved
        typical = max(np.quantile(np.abs(left[each]), 0.7) for each in (part, ~part))
        if abs(shift) > max(APART * typical, NEGLIGIBLE):
            everywhere = _with_constant(bayes, np.zeros(len(bayes.problem.widths), bool)).problem
            errors = unseen(fit, everywhere).errors[everywhere.starts]
            raise MixedZeros(errors / shift > 0.5, shift)


def _likeliest_part(errors: Array, order: Indices) -> Mask:
    """Return the frames before the place in an order where the mean error steps most clearly."""
    count, fewest = len(errors), max(3, len(errors) // 20)
    tamed = np.clip(errors, *np.quantile(errors, [0.03, 0.97]))[order]
    cuts = np.arange(fewest, count - fewest + 1)
    steps = np.cumsum(tamed - tamed.mean())[cuts - 1] ** 2 / (cuts * (count - cuts))
    return np.argsort(order) < cuts[np.argmax(steps)]


def _width(errors: Array) -> float:
    return float(np.subtract(*np.quantile(errors, [0.75, 0.25])))


def _with_constant(bayes: Bayes, part: Mask) -> Bayes:
    """Return the problem with one more term, which is 1 on a part of the frames."""
    problem, prior = bayes.problem, bayes.prior

    def rows(frames: Indices) -> tuple[Array, Array]:
        design, labels = problem.rows(frames)
        constant = np.zeros(labels.shape)
        constant[:, 0] = part[frames]
        return np.concatenate([design, constant[None]]), labels

    base = np.append(prior.base, 2 * np.log(30 * bayes.noise.spread))
    traits = np.vstack([prior.traits, prior.traits[0, 0] * np.eye(1, prior.traits.shape[1])])
    wider = Problem(rows, problem.widths, problem.terms + 1)
    return replace(bayes, problem=wider, prior=Variances(base, traits))
