"""Learning the prior and the noise from the labels, by their marginal likelihood.

This is MacKay's evidence framework (Neural Comput. 4, 415, 1992). The logarithm of each
coefficient's variance, and of each row's, is ``base + traits·θ``, with ``θ ~ N(0, 1)``. The steps
are Newton's, with the average information in place of the Hessian (Gilmour, Thompson and Cullis,
Biometrics 51, 1440, 1995), which needs no further inverse.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy
from scipy import sparse
from scipy.linalg import block_diag

from deltapes.arrays import Array, Indices, Mask
from deltapes.fitting.linear.noise import Noise, NoiseLevels, Variances, flattened
from deltapes.fitting.linear.posterior import Moments, Posterior, posterior
from deltapes.fitting.linear.problem import Problem
from deltapes.progress import progress

#: Before a final fit, θ is refined on so many rows for each term, or as many as the first number
#: of flops allows. The steps end once they have taken the second.
ROWS_PER_TERM, STEP_FLOPS, REFINING_FLOPS = 2.5, 1e10, 3e12
MOST_STEPS = 25
#: Past so many flops, a posterior is costly enough to be spared where it would gain little.
COSTLY = 5e9
#: Of a sparse prior, Newton's steps and the samples move so many traits.
FREE_TRAITS = 300
#: So many samples of θ are kept, after so many that let the chain leave the likeliest θ.
SAMPLES, WARM_UP = 64, 4
#: Each sample takes so many leapfrog steps, of at most this length.
LEAPS, LONGEST_LEAP = 3, 0.45


class _Point(NamedTuple):
    """The log probability of θ, and its derivatives.

    The metric sums a step's squared changes of log variance, each weighted by how much the labels
    say of that term or row. ``counts`` are the sums of those weights over the terms and the rows.
    """

    theta: Array
    value: float
    gradient: Array
    information: Array
    metric: Array
    counts: Array
    determined: Array


class Learned(NamedTuple):
    """A θ and its log probability, with each term's γ in the last posterior that led to it."""

    theta: Array
    value: float
    determined: Array


@dataclass(frozen=True, eq=False)
class Bayes:
    """A problem, with the variances of its coefficients and of its rows. θ holds both sets."""

    problem: Problem
    prior: Variances
    noise: Noise

    def __getitem__(self, frames: Indices) -> "Bayes":
        return Bayes(self.problem[frames], self.prior, self.noise[frames])

    def sample(self, rows: float) -> "Bayes":
        """Return random frames with about so many rows, the same every time."""
        return self[self.problem.sample(rows)]

    @cached_property
    def rows(self) -> Variances:
        return self.noise.variances(self.problem)

    @property
    def usual(self) -> Array:
        """The θ that is likeliest before any label is seen."""
        return np.zeros(self.prior.traits.shape[1] + self.rows.traits.shape[1])

    def split(self, theta: Array) -> list[Array]:
        """Return the prior's part of θ, and the noise's."""
        return np.split(theta, [self.prior.traits.shape[1]])

    def holding(self, theta: Array) -> tuple["Bayes", Mask]:
        """Return the problem in which most of a sparse prior's θ is held, and what stays free.

        That is the noise, and the traits that weigh most on the strongest terms.
        """
        free = np.ones(len(theta), dtype=bool)
        traits = self.prior.traits
        if not isinstance(traits, sparse.csr_array):
            return self, free
        of_prior = self.split(theta)[0]
        strongest = np.argsort(-self.prior(of_prior))[: max(self.problem.size, FREE_TRAITS)]
        weights = traits[strongest].power(2).sum(axis=0)
        weights[0] = np.inf
        free[np.argsort(-weights)[FREE_TRAITS:]] = False
        is_free = free[: len(of_prior)]
        base = self.prior.base + traits @ (of_prior * ~is_free)
        return replace(self, prior=Variances(base, traits[:, is_free].toarray())), free

    def noise_levels(self, theta: Array) -> NoiseLevels:
        """Return the noise of a θ, in a few numbers."""
        return self.noise.levels(self.split(theta)[1], forces=bool(self.problem.is_slope.any()))

    def posterior(self, theta: Array) -> Posterior:
        of_prior, of_noise = self.split(theta)
        return posterior(self.problem, self.prior(of_prior), self.rows(of_noise))

    def fit(self, theta: Array, *, is_refined: bool = False) -> tuple[Posterior, Array]:
        """Refine θ unless that is done; return all frames' posterior, and its θ."""
        if not is_refined:
            theta = self.refined(theta).theta
        theta = self.tempered(theta, self.problem.terms)
        return self.posterior(theta), theta

    def refined(self, theta: Array) -> Learned:
        """Learn θ further, on as many rows and for as many steps as the problem's size allows."""
        sample = self.sample(refining_rows(self.problem.terms))
        return sample.learn(theta, int(np.clip(REFINING_FLOPS // sample._flops, 1, MOST_STEPS)))

    @property
    def _flops(self) -> int:
        smaller, larger = sorted([self.problem.terms, self.problem.size])
        return smaller**2 * (larger + smaller)

    def tempered(self, theta: Array, terms: int) -> Array:
        """Return θ for a fit of so many terms, in which hot frames weigh more if it is a large one.

        Its noise is then what the terms cannot follow. A frame that weighs less is followed less,
        and so looks noisier still: the likeliest weights give up too much of the hot frames.
        """
        if self.problem.size <= refining_rows(terms):
            return theta
        of_prior, of_noise = self.split(theta)
        return np.append(of_prior, flattened(of_noise))

    def learn(self, theta: Array | None, steps: int = MOST_STEPS) -> Learned:
        """Return the likeliest θ that so many posteriors find."""
        theta = self.usual if theta is None else theta
        best = latest = self._point(self.posterior(theta), theta)
        damping = 0.015
        failures = 0
        is_costly = self._flops > COSTLY
        # A gain within chance, or of a twentieth of a percent in the errors, is not worth a step.
        # Many rows make θ's posterior Gaussian, so a step that gains 5% leaves a tenth of that.
        has_many_rows = is_costly and self.problem.size > 2 * self.problem.terms
        least_gain = 0.2 + (0.05 if has_many_rows else 5e-4) * self.problem.size
        for steps_left in progress(range(steps)[::-1], "learning the prior", unit="step"):
            step = self._step(best, damping)
            gain = float(best.gradient @ step) / 2
            # Steps that keep failing have met the noise of a large fit's estimated gradient.
            if gain < least_gain or not steps_left or (is_costly and failures == 2):
                break
            trial = best.theta + step
            latest = self._point(self.posterior(trial), trial)
            if latest.value > best.value:
                best = latest
                damping /= 2
                failures = 0
            else:
                failures += 1
                damping = 4 * damping + 0.1
        # After a step that gained, one more is taken on trust.
        theta = best.theta + step if latest is best else best.theta
        return Learned(theta, best.value + gain, best.determined)

    def optimism(self, fit: Posterior, theta: Array, held: Array, tuned: float) -> float:
        """Return how many times larger new frames' errors are than those of frames left out.

        θ has seen the second. With p of its numbers settled by n rows, the ratio of the squares is
        that of Akaike's final prediction error, ``(n + p) / (n − p)``. Each of the ``held``
        numbers was settled, on average, by as much as its square. The choice of terms has settled
        the share ``tuned`` of what the fit determines.
        """
        rows = self.problem.size
        settled = tuned * fit.determined.sum() if tuned else 0.0
        # Among more rows, θ cannot fit the labels of any one frame.
        if rows <= 3000:
            of_theta = len(theta) - np.trace(np.linalg.inv(self._point(fit, theta).information))
            settled = min(settled + of_theta + held @ held, max(of_theta, rows / 2))
        return float(np.sqrt((rows + settled) / max(rows - settled, 1)))

    def sampled_posteriors(self, theta: Array) -> Iterator[Posterior]:
        """Yield the posteriors of samples of θ, the same every time, given the likeliest θ.

        With few labels, that one alone follows chance patterns, and its error bars are too small.
        The samples come from Hamiltonian Monte Carlo (Neal, *Bayesian Learning for Neural
        Networks*, 1996), in coordinates in which θ's posterior is about a unit Gaussian.
        """
        rng = np.random.default_rng(0)
        fit = self.posterior(theta)
        axes = np.linalg.inv(np.linalg.cholesky(self._point(fit, theta).information)).T
        leap = LONGEST_LEAP
        for index in range(-WARM_UP, SAMPLES):
            momentum = rng.normal(size=len(theta))
            energy = momentum @ momentum / 2 - log_probability(fit, theta)
            trial = theta
            trial_fit = fit
            for _ in range(LEAPS):
                momentum += leap / 2 * self._gradient(trial_fit, trial) @ axes
                trial = trial + leap * axes @ momentum
                of_prior, of_noise = self.split(trial)
                # The same form as before, which spares a check of the memory.
                trial_fit = type(fit)(self.problem, self.prior(of_prior), self.rows(of_noise))
                momentum += leap / 2 * self._gradient(trial_fit, trial) @ axes
                if not np.abs(momentum).max() < 30:
                    # The trajectory has diverged, and will be rejected.
                    break
            trial_energy = momentum @ momentum / 2 - log_probability(trial_fit, trial)
            if np.log(rng.random()) < energy - trial_energy:
                theta = trial
                fit = trial_fit
                leap = min(1.1 * leap, LONGEST_LEAP)
            else:
                leap *= 0.7
            if index >= 0:
                yield fit

    def rescaled(self, fit: Moments, theta: Array) -> tuple[Array, float, Array]:
        """Scale all variances by the best common factor, which leaves the coefficients alone.

        Returns that θ, its log probability less the fit's evidence, and the gradient of that.
        """
        squares = fit.mean @ (fit.mean / fit.variances) + fit.residuals @ fit.residuals
        # A unit step along this direction multiplies every variance by e.
        traits = [self.prior.traits, self.rows.traits]
        alike = np.concatenate([np.eye(1, part.shape[1])[0] / part[0, 0] for part in traits])

        def loss(log: float) -> float:
            moved = theta + log * alike
            return (squares * np.exp(-log) + self.problem.size * log + moved @ moved) / 2

        scaling = scipy.optimize.minimize_scalar(loss, bounds=(-30, 30))
        moved = theta + scaling.x * alike
        return moved, squares / 2 - scaling.fun, self._gradient(fit, moved, np.exp(scaling.x))

    def _gradient(self, fit: Moments, theta: Array, scaling: float = 1.0) -> Array:
        """Return that of θ's log probability, if θ has the fit's variances times a factor."""
        of_terms = fit.mean**2 / fit.variances / scaling - fit.determined
        of_rows = fit.residuals**2 / scaling - fit.redundancies
        return np.append(of_terms @ self.prior.traits, of_rows @ self.rows.traits) / 2 - theta

    def _point(self, fit: Posterior, theta: Array) -> _Point:
        """Evaluate θ from its posterior, after scaling all variances by the best common factor.

        Each list holds what concerns the terms, and then what concerns the rows.
        """
        moved, gain, gradient = self.rescaled(fit, theta)
        scale = np.exp(self.prior.traits[0, 0] * (moved[0] - theta[0]) / 2)
        traits = [self.prior.traits, self.rows.traits]
        deviates = [fit.mean / np.sqrt(fit.variances) / scale, fit.residuals / scale]
        counts = [np.maximum(fit.determined, 0), np.maximum(fit.redundancies, 0)]
        metrics = [x.T * count @ x / 2 for x, count in zip(traits, counts, strict=True)]
        products = fit.products(*(x * z[:, None] for x, z in zip(traits, deviates, strict=True)))
        return _Point(
            moved,
            fit.evidence + gain,
            gradient,
            products / 2 + np.eye(len(theta)),
            block_diag(*metrics) + np.eye(len(theta)),
            np.array([count.sum() for count in counts]),
            counts[0],
        )

    def _step(self, point: _Point, damping: float) -> Array:
        """Return Newton's step, damped until the log variances that matter move by 2.5 rms."""
        for extra in damping * 2.0 ** np.arange(40):
            step = np.linalg.solve(point.information + extra * point.metric, point.gradient)
            lengths = [part.sum() for part in self.split(step * (point.metric @ step))]
            if np.all(lengths < 2.5**2 * (point.counts / 2 + 1)):
                break
        return step


def log_probability(fit: Posterior, theta: Array) -> float:
    """Return that of θ and the labels, given θ's posterior."""
    return fit.evidence - float(theta @ theta) / 2


def refining_rows(terms: int) -> float:
    """Return on how many rows θ is refined before a final fit."""
    return max(ROWS_PER_TERM * terms, STEP_FLOPS / terms**2)
