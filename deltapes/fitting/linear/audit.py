"""Finding the labels that all the others contradict.

A suspect is left out, θ is learned again, and the two fits are compared by their evidence. What is
found is raised as a ``Contradiction``, which ``fitting/outliers.py`` turns into a new fit or a
message. The thresholds keep clean labels silent: ``benchmarks/false_alarms.py`` counts the alarms.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from deltapes.arrays import Array, Indices, Mask
from deltapes.fitting.linear.evidence import Bayes, log_probability
from deltapes.fitting.linear.noise import Variances
from deltapes.fitting.linear.posterior import Misses

#: Fewer frames than this can outvote only one of their number, and fewer than the second none.
FEW_FRAMES, FEWEST_FRAMES = 12, 6
#: Fewer rows than this seldom settle whether a frame is wrong.
UNSURE_ROWS = 30
#: No miss of an energy (eV) or a slope (eV/bohr) below these is a contradiction.
NEGLIGIBLE, NEGLIGIBLE_SLOPE = 2e-3, 2.5e-2
#: Two zeros of energy lie at least so many typical misses apart.
APART = 10.0
#: A frame is left out at these odds, times the number of frames, and is doubted at the second.
ODDS, DOUBTFUL_ODDS = 1000.0, 10.0
#: A smooth feature that one frame alone shows can be missed by up to so many typical deviations.
SURPRISE = 17.0
#: With fewer rows than this, the largest misses are always suspects.
FEW_ROWS = 3000


@dataclass
class Contradiction(Exception):
    """What an audit has found among some frames of a problem."""

    frames: Indices


class Outliers(Contradiction):
    """The other frames contradict these."""


class Doubt(Contradiction):
    """The frames are too few to tell whether one is wrong. These, if any, are suspect."""


@dataclass
class MixedZeros(Contradiction):
    """These frames have a zero of energy that is higher by ``shift`` (eV)."""

    shift: float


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


@dataclass(frozen=True)
class Audit:
    """The search for outliers in a problem, given the verdict of its fit to all frames.

    ``negligible`` has the largest misses that are no contradiction: of a frame's first row, and of
    its others.
    """

    bayes: Bayes
    verdict: Verdict
    negligible: tuple[float, float]

    def run(self) -> None:
        """Raise ``Outliers`` if frames are far likelier to be wrong than the fit is to miss them.

        Frames that are too few to be sure raise ``Doubt``.
        """
        count = self._count
        if count >= FEW_FRAMES:
            self._check_together()
        if count >= FEWEST_FRAMES and (count < FEW_FRAMES or self.bayes.problem.size < UNSURE_ROWS):
            self._check_singly()
        if count < FEW_FRAMES:
            # The frames vouch for each other if they predict far better than a constant does.
            squares = self.verdict.misses.errors[self.bayes.problem.starts] ** 2
            miss = np.sqrt(np.average(squares, weights=self.bayes.noise.usual_weights))
            if not miss < max(self.bayes.noise.spread / 2, self.negligible[0]):
                raise Doubt(np.arange(0))

    @property
    def _count(self) -> int:
        return len(self.bayes.problem.widths)

    @property
    def _limit(self) -> float:
        """What Student's t with four degrees of freedom passes in one dataset of a hundred.

        The errors of clean labels have such long tails.
        """
        return (600 * self._count) ** 0.25

    def _check_singly(self) -> None:
        """Leave out each of the likeliest suspects alone."""
        scores, errors = self._scores(self.verdict)
        suspects = np.flatnonzero((_largest(errors, 2) | _largest(scores, 2)) & (errors > 1))
        if not len(suspects):
            return
        verdicts = {frame: self._without(np.arange(self._count) == frame) for frame in suspects}
        frame = max(verdicts, key=lambda frame: verdicts[frame].value)
        odds = verdicts[frame].value - self.verdict.value - np.log(self._count)
        scores, errors = self._scores(verdicts[frame])
        if errors[frame] <= 1:
            return
        if odds > np.log(ODDS) and scores[frame] > SURPRISE:
            raise Outliers(np.array([frame]))
        is_suspect = odds > np.log(DOUBTFUL_ODDS) and scores[frame] > self._limit
        if is_suspect and self.bayes.problem.size < UNSURE_ROWS:
            raise Doubt(np.array([frame]))

    def _check_together(self) -> None:
        """Leave out all suspects at once, and take back those that the others then predict."""
        count = self._count
        limit = self._limit
        scores, errors = self._scores(self.verdict)
        # A bad label hides in the noise and the prior that it causes, so far less makes a suspect.
        suspects = _largest(scores, count // 8)
        suspects &= scores > limit / np.sqrt(1 + 6 * limit**2 / count)
        if self.bayes.problem.size < FEW_ROWS:
            suspects |= _largest(errors, 2 + count // 40) | _largest(scores, 2)
        suspects &= errors > 1
        is_first = True
        energy_errors = np.zeros(count)
        while suspects.any():
            second = self._without(suspects)
            energy_errors[suspects] = second.misses.errors[self.bayes.problem.starts[suspects]]
            scores, errors = self._scores(second)
            # Where the terms fall short, the misses grow gradually. Bad labels stand apart, and are
            # missed by at least three times as much as any frame that is kept.
            ranked = np.sort(scores)
            apart = ranked[1:][ranked[1:] > np.maximum(3 * ranked[:-1], max(limit, SURPRISE))]
            guilty = suspects & (errors > 1) & (scores >= apart.min(initial=np.inf))
            if (guilty == suspects).all():
                if second.value - self.verdict.value > guilty.sum() * np.log(ODDS * count):
                    raise _finding(guilty, energy_errors)
                return
            # Once the plainly innocent are back in the fit, it predicts the others better.
            doubtful = suspects & (scores > limit / 4)
            suspects = doubtful if is_first and (doubtful != suspects).any() else guilty
            is_first = False

    def _without(self, suspects: Mask) -> Verdict:
        """Learn again from the other frames."""
        fit, theta = self.bayes[np.flatnonzero(~suspects)].fit(self.verdict.theta)
        problem = self.bayes.problem[np.flatnonzero(suspects)]
        is_suspect = np.repeat(suspects, self.bayes.problem.widths)
        misses = np.empty((2, self.bayes.problem.size))
        misses[:, ~is_suspect] = fit.left_out()[0]
        misses[:, is_suspect] = fit.unseen(problem)
        # A suspect's energy, and its slopes, get the Gaussian that suits them best.
        sets = 2 * np.repeat(np.arange(len(problem.widths)), problem.widths) + problem.is_slope
        squares = np.bincount(sets, misses[0, is_suspect] ** 2)[sets] / np.bincount(sets)[sets]
        value = log_probability(fit, theta) - np.sum(np.log(squares + 1e-100) + 1) / 2
        return Verdict(theta, Misses(*misses), value)

    def _scores(self, verdict: Verdict) -> tuple[Array, Array]:
        """Return each frame's miss in typical deviations, and in negligible misses.

        It is the miss of the energy or the rms of the slopes', whichever is more.
        """
        problem = self.bayes.problem
        errors, variances = verdict.misses
        _, of_noise = self.bayes.split(verdict.theta)
        # A wrong label must not be excused by the noise that its own height would allow.
        predicted = self.bayes.noise.lowered(errors[problem.starts]).variances(problem)
        variances = variances + np.minimum(self.bayes.rows(of_noise), predicted(of_noise))
        # Where the others say little, they also say little of their own error. So from a hundred
        # times the typical σ on, a frame's variance is widened.
        typical = np.median(variances[problem.starts])
        remoteness = (np.sqrt(variances[problem.starts] / typical) / 100).clip(1, 25)
        variances *= np.repeat(remoteness, problem.widths)

        scores, largest = np.zeros((2, self._count))
        # The rms of few slopes has far longer tails than that of many. Sixteen count as one
        # energy does, whose median miss is 0.74 of the deviation under Student's t.
        of_slopes = np.sqrt((problem.widths.max() - 1) / 16)
        for rows, usual, negligible in [
            (~problem.is_slope, 0.74, self.negligible[0]),
            (problem.is_slope, of_slopes, self.negligible[1]),
        ]:
            counts = np.add.reduceat(rows * 1.0, problem.starts)
            if (have := counts > 0).any():
                squares = rows * np.array([errors**2 / variances, errors**2])
                sums = np.add.reduceat(squares, problem.starts, axis=1)
                ratios, sizes = np.sqrt(sums[:, have] / counts[have])
                ratios = usual * ratios / (np.median(ratios) + 1e-100)
                scores[have] = np.maximum(scores[have], ratios)
                largest[have] = np.maximum(largest[have], sizes / negligible)
        return scores, largest


def _finding(guilty: Mask, errors: Array) -> Contradiction:
    """Name the guilty frames, given the misses of the energies of all that were suspects."""
    shift = errors[guilty].mean()
    if guilty.sum() > 2 and abs(shift) > max(APART * errors[guilty].std(), NEGLIGIBLE):
        return MixedZeros(np.flatnonzero(abs(errors / shift - 1) < 0.5), shift)
    return Outliers(np.flatnonzero(guilty))


def _largest(values: Array, count: int) -> Mask:
    return np.argsort(np.argsort(-values)) < count


def check_zeros(bayes: Bayes, sample: Indices, theta: Array) -> None:
    """Raise ``MixedZeros`` if a second constant, for a part of the frames, explains their misses.

    The part is sought in a sample of them: as the frames from some place in the file on, and as
    those that are missed most. The constant must also make the labels far likelier, since the
    terms can tell reactants from products as well as it can.
    """
    if len(sample) < FEW_FRAMES:
        return
    bayes, free = bayes.holding(theta)
    theta = theta[free]
    sampled = bayes[sample]
    energy_rows = sampled.problem.starts
    plain = sampled.posterior(theta)
    errors = plain.left_out()[0].errors[energy_rows]
    needed = log_probability(plain, theta) + np.log(ODDS * len(sample))
    for order in np.arange(len(sample)), np.argsort(errors):
        part = _likeliest_part(errors, order)
        quartiles = [np.quantile(errors[side], [0.25, 0.5, 0.75]) for side in (part, ~part)]
        lower, medians, upper = np.transpose(quartiles)
        if np.ptp(medians) < 2 * max(upper - lower):
            continue
        for _ in range(2):
            shifted = _with_constant(sampled, part)
            learned, value, _ = shifted.learn(theta, 8)
            fit = shifted.posterior(learned)
            misses = fit.left_out()[0].errors[energy_rows]
            shift = fit.mean[-1]
            # A frame that is missed by more than half the shift belongs to the other part.
            moved = (misses + shift * part) * shift > shift**2 / 2
            if (moved == part).all() or min(moved.sum(), (~moved).sum()) < 3:
                break
            part = moved
        typical = max(np.quantile(np.abs(misses[side]), 0.7) for side in (part, ~part))
        if value > needed and abs(shift) > max(APART * typical, NEGLIGIBLE):
            unshifted = _with_constant(bayes, np.zeros(len(bayes.problem.widths), bool)).problem
            errors = fit.unseen(unshifted).errors[unshifted.starts]
            raise MixedZeros(np.flatnonzero(errors / shift > 0.5), shift)


def _likeliest_part(errors: Array, order: Indices) -> Mask:
    """Return the frames before the place in an order where the mean error steps most clearly.

    That is the CUSUM estimate of a change point (Page, Biometrika 41, 100, 1954).
    """
    count = len(errors)
    fewest = max(3, count // 20)
    tamed = np.clip(errors, *np.quantile(errors, [0.03, 0.97]))[order]
    cuts = np.arange(fewest, count - fewest + 1)
    steps = np.cumsum(tamed - tamed.mean())[cuts - 1] ** 2 / (cuts * (count - cuts))
    return np.argsort(order) < cuts[np.argmax(steps)]


def _with_constant(bayes: Bayes, part: Mask) -> Bayes:
    """Return the problem with one more term, which is 1 on a part of the frames."""

    def rows(frames: Indices) -> tuple[Array, Array]:
        design, labels = bayes.problem.rows(frames)
        constant = np.zeros(labels.shape)
        constant[:, 0] = part[frames]
        return np.concatenate([design, constant[None]]), labels

    prior = bayes.prior
    base = np.append(prior.base, 2 * np.log(30 * bayes.noise.spread))
    traits = np.vstack([prior.traits, prior.traits[0, 0] * np.eye(1, prior.traits.shape[1])])
    wider = replace(bayes.problem, rows=rows, terms=len(base), by_atom=None)
    return replace(bayes, problem=wider, prior=Variances(base, traits))
