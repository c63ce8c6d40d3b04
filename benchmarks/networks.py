"""Default networks beside linear polynomials of about their size: ``python networks.py [NAME …]``.

The names are hydronium, methane, ethanol and h2plus. The first three need the public data.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
from yardstick import best_time, limit, show, threads

import deltapes as dp


def random_split(name, frames):
    """Return training and test frames. Those between them served to choose the defaults."""
    data = dp.datasets.load(name)
    data = data[np.random.default_rng(0).permutation(len(data))]
    return data[:frames], data[2 * frames :]


def compare(name, train, test, degree, target, build=lambda fitter: fitter):
    """Fit the default network and a polynomial, show both, and return the first model."""
    start = time.perf_counter()
    model = build(dp.NeuralNet()).fit(train)
    seconds = time.perf_counter() - start
    linear = build(dp.PIP(degree)).fit(train)
    network, polynomial = (getattr(each, "correction_", each) for each in (model, linear))
    rows = [(f"training by {network.optimizer_} (s)", seconds, 300)]
    for label, fitted, bound in (
        (f"network of {network.n_weights_:,} weights", model, target),
        (f"PIP({degree}) of {polynomial.n_terms_:,} terms", linear, None),
    ):
        with warnings.catch_warnings(action="ignore", category=dp.ExtrapolationWarning):
            errors = fitted.evaluate(test)
        rows.append((f"{label}: test RMSE (cm⁻¹)", errors.rmse, bound))
        rows += [("  force MAE (meV/Å)", errors.force_mae, None)] if errors.force_mae else []
    show(f"{name}, {len(train):,} training and {len(test):,} test frames", rows)
    return model


def hydronium():
    compare("Hydronium", *random_split("hydronium", 5000), degree=8, target=25)


def methane():
    compare("Methane", *random_split("methane", 1000), degree=7, target=6)


def ethanol():
    dft, (train, test) = dp.pretrained("ethanol-b3lyp"), dp.datasets.split("ethanol-ccsdt")
    model = compare("Ethanol Δ", train, test, 3, 35, lambda fitter: dp.DeltaModel(dft, fitter))
    positions, unit = np.tile(train.positions, (10, 1, 1)), limit()
    with threads(1):
        added = best_time(lambda: model.correction_.energy_and_forces(positions)) / len(positions)
    show(
        "The guarded correction, energy and forces in a batch",
        [("per geometry (L)", added / unit, 5)],
    )


def h2plus():
    sys.path.append(str(Path(__file__).parents[1] / "examples" / "h2plus"))
    from protocol import SEEDS, out_of_fold_error

    rows = []
    for weight in (1.0, 0.0):
        networks = (dp.NeuralNet(force_weight=weight, random_state=seed) for seed in SEEDS)
        errors = [out_of_fold_error(dp.DeltaModel(dp.Coulomb(), each)) for each in networks]
        rows.append((f"force weight {weight:g}, worst of five seeds (cm⁻¹)", max(errors), 0.5))
    show("H₂⁺ on Coulomb, out of fold", rows)


if __name__ == "__main__":
    benchmarks = {each.__name__: each for each in (hydronium, methane, ethanol, h2plus)}
    for name in sys.argv[1:] or benchmarks:
        benchmarks[name]()
