"""The ``NeuralNet`` fitter."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from deltapes.arrays import Indices
from deltapes.basis.monomials import MOST_DEGREE, Basis, highest_degree, pair_basis
from deltapes.basis.products import full_basis
from deltapes.basis.variables import Distance, Morse, Variables
from deltapes.errors import DataError
from deltapes.fitting.fitter import Fitter
from deltapes.fitting.neural.examples import Examples
from deltapes.fitting.neural.loss import loss_on
from deltapes.fitting.neural.training import Trained, adam, descend
from deltapes.fitting.pip.planning import audit
from deltapes.fitting.task import Check, Task
from deltapes.memory import require_memory
from deltapes.molecule.geometry import distances
from deltapes.molecule.molecule import Molecule
from deltapes.molecule.symmetry import Symmetry
from deltapes.settings import MOST_STEPS, MOST_WEIGHT, require
from deltapes.terms import layers
from deltapes.terms.network import Network
from deltapes.units import BOHR

#: Each optimiser's most steps, unless ``steps`` is given.
STEPS = {"lm": 500, "lbfgs": 10_000, "adam": 20_000}


class NeuralNet(Fitter):
    """A tanh network with a linear output, fitted to ``MSE(energy) + λ·MSE(slope)``.

    Energies are standardised. Slopes are taken along each internal degree of freedom, in the
    same units per standard deviation of the distances.

    >>> model = dp.NeuralNet(hidden=(5, 5), steps=10).fit(high)

    Parameters
    ----------
    hidden : the units of one to three layers. ``"auto"`` is 15 for a diatomic, else (10, 10)
    inputs : ``"pip"`` for invariant polynomials, or ``"distances"``, which a molecule with
        like atoms refuses. ``"auto"`` takes the distance of a diatomic, else polynomials. It takes
        them too for a whole curve whose distances span a factor of over 20, except under Adam
    force_weight : λ. At 0 the forces are not used
    optimizer : ``"lm"`` (Levenberg–Marquardt), ``"lbfgs"``, or full-batch ``"adam"``.
        ``"auto"`` is the first up to 2,000 weights, and the second above
    random_state : the seed of the first weights and of the held-out frames
    degree, morse_range : of the polynomials. ``"auto"`` is the highest degree from 2 to 4 that
        gives at most 150 terms
    steps : the most steps; by default 500, 10,000 and 20,000 for the three optimisers
    validation : the share of frames that tells ``"lm"`` and ``"lbfgs"`` when to stop
    prior : the size of weight that those two expect. Less smooths a fit to noisy labels
    learning_rate : Adam's first, which falls to a hundredth along a cosine
    symmetry, energy_weighting, guard, check_labels : as for ``PIP``

    Attributes
    ----------
    n_inputs_, n_weights_, optimizer_ : the network's size, and the optimiser that was used
    loss_history_, validation_history_ : the training and held-out losses after 0, 1, … steps.
        The second is None if no frame was held out
    best_step_ : the step whose weights were kept, and then refined on any held-out frames
    """

    _fits_hessians = False

    def __init__(
        self,
        hidden: int | Sequence[int] | str = "auto",
        inputs: str = "auto",
        force_weight: float = 1.0,
        optimizer: str = "auto",
        random_state: int | None = 0,
        *,
        degree: int | str = "auto",
        morse_range: float = 2 * BOHR,
        steps: int | None = None,
        validation: float = 0.1,
        prior: float = 10.0,
        learning_rate: float = 1e-3,
        symmetry: Symmetry = "auto",
        energy_weighting: float | None = None,
        guard: bool = True,
        check_labels: Check = True,
    ) -> None:
        self.hidden = hidden
        self.inputs = inputs
        self.force_weight = force_weight
        self.optimizer = optimizer
        self.random_state = random_state
        self.degree = degree
        self.morse_range = morse_range
        self.steps = steps
        self.validation = validation
        self.prior = prior
        self.learning_rate = learning_rate
        self.symmetry = symmetry
        self.energy_weighting = energy_weighting
        self.guard = guard
        self.check_labels = check_labels

    def _fit_term(self, task: Task) -> Network:
        self._check_settings()
        used = task.weights > 0
        data = task.target[used] if self.force_weight else task.target[used].without_forces()
        sizes = self._hidden_sizes(task.molecule)
        if task.check:
            audit(task, None if self.force_weight else 0)
        basis, variables = self._inputs(task)
        examples = Examples.of(data, task.weights[used], basis, variables)

        self.n_inputs_ = len(basis) - 1
        plan = layers.make_plan([self.n_inputs_, *sizes, 1])
        self.n_weights_ = count = int(plan[:, 2] @ plan[:, 3])
        # L-BFGS keeps 60 past vectors of the weights' size, and a gradient has one in each lane.
        require_memory(100 * 8 * count, f"a network of {count:,} weights", "use fewer units")
        # A step of Levenberg–Marquardt costs the cube of the weights, so on many L-BFGS is quicker.
        automatic = "lm" if count <= 2000 else "lbfgs"
        self.optimizer_ = automatic if self.optimizer == "auto" else self.optimizer
        trained = self._train(plan, examples)
        weights, self.best_step_, self.loss_history_, self.validation_history_ = trained
        matrices = examples.in_raw_units(layers.matrices(plan, weights))
        return Network(basis, variables, matrices, float(examples.offset))

    def _inputs(self, task: Task) -> tuple[Basis, Variables]:
        """Return the invariant polynomials, or else each distance as a term of its own."""
        molecule, classes = task.molecule, task.molecule.pair_classes
        frames = task.target.positions[task.weights > 0], task.weights[task.weights > 0]
        if self._morse_range(molecule) or self._has_narrow_wall(task):
            # The degree matters more than the layers do: below 4, methane has distinct geometries
            # that no network can tell apart.
            degree = highest_degree(molecule, 4, 150) if self.degree == "auto" else int(self.degree)
            variables = Variables.from_frames(classes, *frames, Morse(self.morse_range))
            return full_basis(molecule.pair_symmetry, degree), variables
        if classes.max() + 1 < len(classes):
            raise DataError(
                f"a network on bare distances would break the symmetry of {molecule}: "
                'use inputs="pip", or give the symmetry up with symmetry=[]'
            )
        return pair_basis(classes, 1), Variables.from_frames(classes, *frames, Distance())

    def _train(self, plan: Indices, examples: Examples) -> Trained:
        """Train from random weights. A descent stops by held-out frames, and finishes on all."""
        random = np.random.default_rng(self.random_state)
        start = layers.initial_weights(plan, random)
        frames = random.permutation(len(examples.weights))
        loss = partial(loss_on, plan, examples, self.force_weight)
        steps = self.steps or STEPS[self.optimizer_]
        if examples.scale == 0:
            return Trained(0 * start, 0, np.zeros(1))
        if self.optimizer_ == "adam":
            return adam(loss(frames), start, steps, self.learning_rate)

        descent = partial(descend, self.optimizer_, self.prior)
        held_out = examples.ordinary(frames)[: int(self.validation * len(frames))]
        if len(held_out) < 5:
            # So few frames cannot tell when to stop.
            return descent(loss(frames), start, steps)
        stopped = descent(loss(frames[~np.isin(frames, held_out)]), start, steps, loss(held_out))
        # The model vouches for the range of all its frames, so it must have learned from them all.
        finished = descent(loss(frames), stopped.weights, 3 + stopped.best_step // 5)
        return stopped._replace(weights=finished.weights)

    def _morse_range(self, molecule: Molecule) -> float:
        is_bare = self.inputs == "distances" or (
            self.inputs == "auto" and len(molecule.numbers) == 2
        )
        require("morse_range", self.morse_range, 0, above=True)
        return 0.0 if is_bare else self.morse_range

    def _has_narrow_wall(self, task: Task) -> bool:
        """Whether a curve's wall is too small a part of its range for the bare distance."""
        lengths = distances(task.covered)
        is_free = self.inputs == "auto" and self.optimizer != "adam" and not task.is_correction
        return is_free and lengths.max() > 20 * lengths.min()

    def _hidden_sizes(self, molecule: Molecule) -> list[int]:
        sizes = np.array(self.hidden, dtype=object, ndmin=1).tolist()
        if sizes == ["auto"]:
            return [15] if len(molecule.numbers) == 2 else [10, 10]
        if not 1 <= len(sizes) <= 3:
            raise DataError(f"hidden must give the units of 1 to 3 layers, not {self.hidden!r}")
        for size in sizes:
            require("the size of a hidden layer", size, 1, 100_000, whole=True)
        return sizes

    def _check_settings(self) -> None:
        for name, allowed in (("inputs", ["pip", "distances"]), ("optimizer", list(STEPS))):
            if (value := getattr(self, name)) not in ["auto", *allowed]:
                raise DataError(f"{name} must be one of {['auto', *allowed]}, not {value!r}")
        for name, unset, least, most in (
            ("degree", "auto", 1, MOST_DEGREE),
            ("steps", None, 1, MOST_STEPS),
            ("random_state", None, 0, np.inf),
        ):
            if (value := getattr(self, name)) != unset:
                require(f"{name}, unless {unset!r},", value, least, most, whole=True)
        require("force_weight", self.force_weight, 0, MOST_WEIGHT)
        require("prior", self.prior, 0, above=True)
        require("learning_rate", self.learning_rate, 0, above=True)
        require("validation", self.validation, 0, 0.5)

    def _details(self) -> dict[str, object]:
        size = f"{self.n_inputs_:,} inputs, {self.n_weights_:,} weights"
        steps = f"step {self.best_step_:,} of {len(self.loss_history_) - 1:,}"
        return {"network": f"{size}; {self.optimizer_}, {steps}"}
