"""The features of a molecule's invariant polynomials, in any terms and Morse range."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from deltapes.arrays import Array, Indices, Mask
from deltapes.basis.action import Action
from deltapes.basis.design import design_matrix
from deltapes.basis.implicit import LinearRows
from deltapes.basis.monomials import Basis, sums_of_runs
from deltapes.basis.variables import Morse, Variables
from deltapes.errors import DataError
from deltapes.fitting.linear import curvatures
from deltapes.fitting.linear.evidence import Bayes
from deltapes.fitting.linear.fit import Design, Features, Labels, Observed, penalties
from deltapes.fitting.linear.noise import Variances
from deltapes.fitting.linear.traits import Traits, log_mean_squares
from deltapes.molecule.molecule import Molecule
from deltapes.molecule.symmetry import elements, order

#: How far (Å) a distance swings in an ordinary vibration.
VIBRATION = 0.1
#: Selecting terms goes through every element of the group.
LARGEST_GROUP = 2000


@dataclass(frozen=True)
class Polynomials:
    """Gives orbit sums their variables and their prior, from one dataset of labels."""

    molecule: Molecule
    labels: Labels

    #: Whether it has all polynomials of a degree, so that products of orbit sums span the same.
    is_complete = True

    @property
    def useful_degree(self) -> int:
        """The highest that a default fit takes."""
        return 16 if len(self.molecule.numbers) == 2 else 10

    @property
    def positions(self) -> Array:
        return self.labels.datasets[0].positions

    @cached_property
    def traits(self) -> Traits:
        return Traits(
            self.molecule, self.positions, self.labels.noise.usual_weights, self.labels.doubt
        )

    @cached_property
    def action(self) -> Action:
        """What every element of the group does to the variables."""
        self._require_small_group()
        return Action.permuting(elements(self.molecule.pair_symmetry))

    def scaled(self, morse_range: float, weights: Array) -> Variables:
        """Return Morse variables of zero mean and unit deviation on the weighted frames."""
        return self._finished(self._standard(morse_range, weights), weights)

    def variables(self, morse_range: float) -> Variables:
        """Return variables that are scaled on the frames, and on more than they show if few."""
        weights = self.labels.noise.usual_weights
        shown = self._standard(morse_range, weights)
        unseen = shown.mean * VIBRATION / morse_range * 3 / len(self.positions)
        return self._finished(replace(shown, deviation=np.hypot(shown.deviation, unseen)), weights)

    def admits(self, leaders: Indices) -> Mask:
        """Return which orbit sums may be terms, from their leading monomials."""
        return np.ones(len(leaders), dtype=bool)

    def prior(self, leaders: Indices, sizes: Indices) -> Variances:
        """Return the variances of orbit sums, from their leading monomials and their sizes."""
        return self.traits.variances(leaders, sizes)

    def importance(self, sums: Basis) -> Array:
        """Return the logarithm of the mean square that each sum usually adds to a surface."""
        prior = self.prior(sums.leaders, sums.sizes)
        return prior.base + log_mean_squares(sums.leaders, sums.sizes)

    def features(self, sums: Basis, morse_range: float) -> Features:
        design = polynomial_design(sums, self.variables(morse_range))
        return Features(design, self.prior(sums.leaders, sums.sizes), penalties(sums.degrees))

    def bayes(self, sums: Basis, morse_range: float) -> Bayes:
        return self.labels.bayes(self.features(sums, morse_range))

    def linear_rows(self, morse_range: float, frames: Indices) -> LinearRows:
        """Return the variables' own rows on some frames."""
        variables = self.variables(morse_range)
        count = len(variables)
        basis = sums_of_runs(np.arange(count)[:, None], np.ones(count, np.int64))
        design = polynomial_design(basis, variables)
        data = self.labels.datasets[0][frames]
        if data.hessians is None:
            problem = self.labels.problem(design, len(basis))[frames]
            return LinearRows.of(problem.whole[0][1:], problem.widths)
        # A Hessian's rows are sums of those of the frame's steps, each of which is a plain frame.
        parts = []
        stencils = []
        for frame, width in enumerate(self.labels.widths[frames]):
            one = data[frame]
            steps = one.positions, self.labels.observe(one, width)[0]
            if one.hessians is None:
                stencils.append(sparse.eye_array(width))
            else:
                stencils.append(curvatures.stencil(steps[1].shape[1]))
                steps = curvatures.stepped(*steps)
            parts += list(design(Observed(*steps, 0))[1:].swapaxes(0, 1))
        rows = LinearRows.of(np.hstack(parts), np.array([part.shape[1] for part in parts]))
        return rows._replace(stencil=sparse.block_diag(stencils, format="csr"))

    def _standard(self, morse_range: float, weights: Array) -> Variables:
        classes = self.molecule.pair_classes
        return Variables.from_frames(classes, self.positions, weights, Morse(float(morse_range)))

    def _finished(self, variables: Variables, weights: Array) -> Variables:
        """Return the scaled variables with any that a subclass adds."""
        return variables

    def _require_small_group(self) -> None:
        if (size := order(self.molecule.symmetry)) > LARGEST_GROUP:
            raise DataError(
                f"terms are selected for groups of up to {LARGEST_GROUP:,} permutations, and this "
                f"one has {size:,}: use GroupPIP, a smaller symmetry=, or a degree= without "
                "max_terms="
            )


def polynomial_design(basis: Basis, variables: Variables) -> Design:
    """Return what gives the values and the slopes of a basis's terms."""
    return lambda frames: design_matrix(basis, variables, frames.positions, frames.directions)
