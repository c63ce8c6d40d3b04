"""The one linear fit, ``fit_linear(features, labels)``.

Polynomials, groups, the terms of clusters and dipoles all come here. A fitter brings its features:
the functions to be summed, and the traits from which their sizes are learned. It gets the
coefficients, their uncertainty and the audit of its labels.

Each frame gives some rows. The first is its value, and the others are called slopes: they share one
level of noise, and the audit pools them. A Hessian's rows count among them. To fit
another quantity, subclass ``Labels`` as ``DipoleLabels`` does.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from deltapes.arrays import Array, Indices, Mask
from deltapes.data.dataset import Dataset
from deltapes.fitting.linear import curvatures
from deltapes.fitting.linear.audit import NEGLIGIBLE, NEGLIGIBLE_SLOPE, Audit, Verdict, check_zeros
from deltapes.fitting.linear.evidence import Bayes, log_probability
from deltapes.fitting.linear.noise import SMOOTH, Noise, NoiseLevels, Variances
from deltapes.fitting.linear.posterior import Misses, Posterior, Primal, require_room_for
from deltapes.fitting.linear.problem import Problem, sampled_frames
from deltapes.fitting.linear.sharing import Sharing
from deltapes.molecule.geometry import freedoms, internal_directions
from deltapes.settings import MOST_WEIGHT, require
from deltapes.terms.uncertainty import Uncertainty, member_count
from deltapes.units import BOHR

#: A first prior is learned, and terms and Morse ranges are compared, on so many rows.
LEARNING_ROWS = 1800
#: θ is sampled on up to so many rows. On more, that costs much and moves the fit little.
SAMPLED_ROWS = 150


class Observed(NamedTuple):
    """Some frames of one dataset, with the directions along which their labels are taken.

    For energies those are the steps (frames, slopes, atoms, 3) of 1 bohr that give the slopes.
    """

    positions: Array
    directions: Array
    dataset: int


#: Gives each term's rows (terms, frames, width): for energies, its value and then its slopes.
Design = Callable[[Observed], Array]
#: Gives the directions and the labels of frames that have one width.
Observe = Callable[[Dataset, int], tuple[Array, Array]]


class Features(NamedTuple):
    """What a linear fitter brings.

    Attributes
    ----------
    prior : the variances of the coefficients, for labels of unit spread
    penalties : (terms,), each one's share of a ridge, in a fit that is given one
    sharing : the means that alike terms share. The prior then has their variances too
    is_selected : whether the terms and their prior were tuned on few frames. Those then look too
        good when left out, so they may widen the posterior's σ but not narrow it
    tuned : the share of the fit that the choice of its terms has drawn from these very labels
    """

    design: Design
    prior: Variances
    penalties: Array | float = 1.0
    sharing: Sharing | None = None
    is_selected: bool = False
    tuned: float = 0.0

    def columns(self, frames: Observed) -> Array:
        """Return the terms' rows, and then those of any shared means."""
        design = self.design(frames)
        return design if self.sharing is None else self.sharing.with_sums(design)

    def worth(self, fit: Posterior) -> Array:
        """Return (2, terms): what each is worth to a fit that has all the others.

        The first is the ratio of its signal to the noise, ``γ / (1 − γ)``, and the second is the
        fall in χ² that it brings. A term also gets its part of what its shared means are worth.
        """
        left = np.maximum(1 - fit.determined, fit.resolution)
        worths = np.array([fit.determined, fit.mean**2 / fit.variances]) / left
        if self.sharing is None:
            return worths
        of_terms, of_sets = np.split(worths, [self.sharing.sets.shape[1]], axis=1)
        return of_terms + of_sets @ self.sharing.means

    def folded(self, coefficients: Array) -> Array:
        """Turn the coefficients (..., columns) into the terms'."""
        return coefficients if self.sharing is None else self.sharing.folded(coefficients)


@dataclass(frozen=True, eq=False)
class Labels:
    """The energies and derivatives of the frames that count, numbered through the datasets.

    A subclass for another quantity overrides ``widths_of``, ``sizes_of`` and ``observe``, and
    ``has_gradients`` if its slopes are not those of its value.

    Attributes
    ----------
    weights : (frames,), for a fit that learns no noise
    trusted : (frames,), those on which the uncertainty is calibrated
    audited : whether a fit looks for labels that the others contradict
    """

    datasets: Sequence[Dataset]
    noise: Noise
    weights: Array
    trusted: Mask
    audited: bool = False

    negligible = NEGLIGIBLE, NEGLIGIBLE_SLOPE
    has_gradients = True

    @classmethod
    def of(
        cls, datasets: Sequence[Dataset], weights: Array, heights: Array, force_weight: float | None
    ) -> Self:
        """Take centred labels, with their frames' weights and energies above the lowest."""
        if force_weight is not None:
            require("force_weight", force_weight, 0, MOST_WEIGHT)
        sizes = np.concatenate([cls.sizes_of(data) for data in datasets])
        noise = Noise.of(sizes, weights, heights, force_weight)
        labels = cls(datasets, noise, weights, np.ones(len(sizes), dtype=bool))
        # Very few labels are expected to scatter about a fit by half of their spread. That noise
        # stands for all that they cannot resolve, and draws the fit toward a constant.
        share = noise.share * (0.5 / noise.share) ** labels.doubt
        if labels._has_hessian.any():
            # A Hessian resolves its neighbourhood, however few its rows are.
            share = SMOOTH
        return replace(labels, noise=replace(noise, share=share))

    @staticmethod
    def widths_of(data: Dataset) -> Indices:
        """Return how many rows each frame has."""
        slopes = freedoms(data.positions)
        return 1 + data.has_forces * slopes + data.has("hessians") * curvatures.count(slopes)

    @staticmethod
    def sizes_of(data: Dataset) -> Array:
        """Return a number for each frame, whose rms is the labels' spread."""
        if data.hessians is None:
            return data.energies
        # A Hessian tells how far the energies about its frame would spread.
        swings = np.nan_to_num(np.linalg.norm(data.hessians, axis=(1, 2)))
        return np.hypot(data.energies, swings * (curvatures.LENGTH * BOHR) ** 2 / 2)

    @staticmethod
    def observe(data: Dataset, width: int) -> tuple[Array, Array]:
        """Return the directions, and the labels (frames, width), of frames that have one width."""
        if data.forces is None:
            return np.empty((len(data), 0, *data.shape[1:])), data.energies[:, None]
        directions = BOHR * internal_directions(data.positions)
        slopes = -np.einsum("fdak,fak->fd", directions, data.forces)
        rows = [data.energies, slopes]
        if data.hessians is not None:
            rows.append(curvatures.labels(data.hessians, directions))
        return directions, np.column_stack(rows)

    @cached_property
    def widths(self) -> Indices:
        return np.concatenate([self.widths_of(data) for data in self.datasets])

    @property
    def rows(self) -> int:
        return int(self.widths.sum())

    @property
    def doubt(self) -> float:
        """How far to take the prior for very few labels: 1 for few rows, ½ at 30, 0 for many."""
        return 1 / (1 + (self.rows / 30) ** 2)

    def sample(self, rows: float) -> Indices:
        """Return random frames with about so many rows, the same every time."""
        return sampled_frames(self.widths, rows)

    def problem(self, design: Design, terms: int) -> Problem:
        """Return the rows that some terms give these labels."""
        sizes = [len(data) for data in self.datasets]
        owners = np.repeat(np.arange(len(sizes)), sizes)
        places = np.concatenate([np.arange(size) for size in sizes])

        def rows(observe: Observe, frames: Indices) -> tuple[Array, Array]:
            dataset = owners[frames[0]]
            data = self.datasets[dataset][places[frames]]
            directions, values = observe(data, self.widths[frames[0]])
            if not self._has_hessian[frames[0]]:
                return design(Observed(data.positions, directions, dataset)), values
            steps = design(Observed(*curvatures.stepped(data.positions, directions), dataset))
            own = steps.reshape(terms * len(data), -1) @ curvatures.stencil(directions.shape[1]).T
            return own.reshape(terms, *values.shape), values

        problem = Problem(partial(rows, self.observe), self.widths, terms, owners)
        if not self.has_gradients or self._has_hessian.any():
            return problem
        axes = np.repeat([data.positions[0].size for data in self.datasets], sizes)
        widths = 1 + axes * (self.widths > 1)
        by_atom = Problem(partial(rows, _observe_axes), widths, terms, owners)
        return replace(problem, by_atom=by_atom)

    @cached_property
    def _has_hessian(self) -> Mask:
        have = np.concatenate([data.has("hessians") for data in self.datasets])
        return have & self.has_gradients

    def bayes(self, features: Features) -> Bayes:
        """Return the problem of some features, with their prior scaled to these labels."""
        base = features.prior.base + 2 * np.log(self.noise.spread)
        problem = self.problem(features.columns, len(base))
        return Bayes(problem, Variances(base, features.prior.traits), self.noise)


def _observe_axes(data: Dataset, width: int) -> tuple[Array, Array]:
    """Observe any forces along the atoms' own axes."""
    if data.forces is None:
        return Labels.observe(data, width)
    axes = BOHR * np.eye(data.positions[0].size).reshape(-1, *data.shape[1:])
    slopes = -BOHR * data.forces.reshape(len(data), -1)
    return np.tile(axes, (len(data), 1, 1, 1)), np.column_stack([data.energies, slopes])


class Solution(NamedTuple):
    """A fit's coefficients, and what it has learned. A plain fit has no θ, noise or error.

    Attributes
    ----------
    ridge : the one that was given, or the median that the prior amounts to at a penalty of 1
    error : the rms miss of the rows, each by the fit without its frame
    """

    coefficients: Array
    uncertainty: Uncertainty
    ridge: float
    theta: Array | None = None
    noise: NoiseLevels | None = None
    error: float = 0.0


def fit_linear(
    features: Features,
    labels: Labels,
    theta: Array | None = None,
    *,
    ridge: float | None = None,
    is_refined: bool = False,
) -> Solution:
    """Fit with a prior that is learned from ``theta`` on, or by plain least squares with a ridge.

    A θ that ``Bayes.refined`` has given for such features ``is_refined``, and is taken as it is.
    Audited labels may raise a ``Contradiction``, for which ``Fitter`` fits again.
    """
    bayes = labels.bayes(features)
    if ridge is not None:
        return _fit_plain(bayes.problem, labels, ridge, ridge * features.penalties)
    if theta is None:
        theta = bayes.sample(LEARNING_ROWS).learn(None).theta
    learned = theta.copy()
    bayes, free = bayes.holding(theta)
    fit, theta = bayes.fit(theta[free], is_refined=is_refined)
    learned[free] = theta
    misses, frames = fit.left_out()
    coefficients = fit.mean
    optimism = bayes.optimism(fit, theta, learned[~free], features.tuned)
    uncertainty = calibrated(fit, misses, frames, labels, at_least=features.is_selected)
    uncertainty = uncertainty.widened(optimism)
    ridge = median_ridge(fit, np.equal(features.penalties, 1))
    verdict = Verdict(theta, misses, log_probability(fit, theta))
    # The audit fits again, and needs the memory.
    del fit
    if labels.audited:
        Audit(bayes, verdict, labels.negligible).run()
    if labels.rows <= SAMPLED_ROWS:
        coefficients, uncertainty = _averaged(bayes.sampled_posteriors(theta), labels.trusted)
    coefficients = features.folded(coefficients)
    uncertainty = replace(uncertainty, members=features.folded(uncertainty.members))
    error = float(np.sqrt(np.mean(misses.errors**2)))
    return Solution(coefficients, uncertainty, ridge, learned, bayes.noise_levels(theta), error)


def first_theta(features: Features, labels: Labels, rows: float) -> tuple[Array, float]:
    """Return the likeliest θ on about so many rows, and its log probability.

    Audited labels are searched for a second zero of energy here, before it costs a large fit.
    """
    bayes = labels.bayes(features)
    sample = bayes.problem.sample(rows)
    theta, value, _ = bayes[sample].learn(None)
    if labels.audited:
        check_zeros(bayes, sample, theta)
    return theta, value


def audit_first(features: Features, labels: Labels, theta: Array) -> None:
    """Look for wrong labels with a first pool of terms, before they mislead the choice of more."""
    check_zeros(labels.bayes(features), labels.sample(LEARNING_ROWS), theta)
    fit_linear(features, labels, theta)


def median_ridge(fit: Posterior, highest: Mask) -> float:
    """Return the median ridge that a prior amounts to, on the terms of the highest degree."""
    signals = (fit.variances * fit.squares)[np.flatnonzero(highest)]
    return float(np.median(1 / np.maximum(signals, 1e-300)))


def penalties(degrees: Array) -> Array:
    """Return each term's share of a ridge: 1 at the highest degree, and a tenth for each less."""
    return np.where(degrees > 0, 10.0 ** (degrees - degrees.max()), 0)


def _fit_plain(problem: Problem, labels: Labels, ridge: float, ridges: Array | float) -> Solution:
    """Minimise ``|A c − b|² + Σ ridges[i]·|A[:, i]|²·c[i]²``, on rows that are weighted by hand."""
    require_room_for(problem.terms, problem.size, primal=True)
    weights = np.repeat(labels.weights, problem.widths)
    weights = weights * np.where(problem.is_slope, labels.noise.force_weight or 1.0, 1)
    fit = Primal(problem, np.full(problem.terms, np.inf), 1 / weights, ridges)
    return Solution(fit.mean, calibrated(fit, *fit.left_out(), labels), ridge)


def calibrated(
    fit: Posterior, misses: Misses, frames: Indices, labels: Labels, *, at_least: bool = False
) -> Uncertainty:
    """Return draws of the posterior, calibrated on the misses of those frames that are trusted."""
    rows = fit.problem.starts[frames[labels.trusted[frames]]]
    members = fit.draws(member_count(fit.problem.terms))
    variances, noises = fit.variances_of(misses)
    spreads = np.sqrt(variances[rows])
    if at_least:
        noise = float(np.median(noises[rows]) ** 0.5)
        return Uncertainty.of_mixture(members, spreads, misses.errors[rows], noise)
    return Uncertainty.calibrated(members, spreads, misses.errors[rows])


def _averaged(fits: Iterable[Posterior], trusted: Mask) -> tuple[Array, Uncertainty]:
    """Return the mean and the uncertainty of a mixture of posteriors, with a member from each."""
    means = []
    members = []
    misses = []
    noises = []
    for seed, fit in enumerate(fits):
        rows = fit.problem.starts[trusted]
        means.append(fit.mean)
        members.append(fit.mean + fit.draws(1, seed)[0])
        missed, _ = fit.left_out()
        variances, of_noise = fit.variances_of(missed)
        misses.append([missed.errors[rows], variances[rows]])
        noises.append(np.median(of_noise[rows]))
    mean = np.mean(means, axis=0)
    errors, variances = np.stack(misses, axis=1)
    spreads = np.sqrt(variances.mean(axis=0) + errors.var(axis=0))
    noise = float(np.sqrt(np.mean(noises)))
    return mean, Uncertainty.of_mixture(members - mean, spreads, errors.mean(axis=0), noise)
