"""sGDML and MOLPIPx beside deltapes, on one thread, energies and forces. ``speed.py`` runs this."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
from yardstick import best_time, show

import deltapes as dp
from deltapes.units import KCAL_PER_MOL, WAVENUMBER

SGDML_FILE = Path("build/sgdml-ethanol.npz")


def compare(model, seconds):
    """Print the rivals that are installed. ``seconds`` is the model's time for one geometry."""
    for package, work in [("sgdml", lambda: sgdml(model, seconds)), ("molpipx", molpipx)]:
        if find_spec(package):
            work()
        else:
            print(f"\n{package} is not installed: pip install -r benchmarks/rivals.txt")


def train_sgdml():
    """Train on the 800 points with σ = 12, once: it takes minutes and 10 GB."""
    np.in1d = np.isin  # noqa: NPY201 (sGDML 1.0.3 still calls it)
    from sgdml.train import GDMLTrain

    if not SGDML_FILE.exists():
        train, _ = dp.datasets.split("ethanol-ccsdt")
        data = {"name": np.array("ethanol"), "theory": np.array("CCSD(T)"), "z": train.numbers}
        data |= {
            "R": train.positions,
            "E": train.energies / KCAL_PER_MOL,
            "F": train.forces / KCAL_PER_MOL,
        }
        trainer, quiet = GDMLTrain(max_processes=1), lambda *_, **__: None
        task = trainer.create_task(data, len(train), data, 0, sig=12, callback=quiet)
        SGDML_FILE.parent.mkdir(exist_ok=True)
        fitted = trainer.train(task, callback=quiet)
        np.savez(SGDML_FILE, **{k: v for k, v in fitted.items() if np.asarray(v).dtype != object})
    return dict(np.load(SGDML_FILE))


def sgdml(model, seconds):
    import torch

    torch.set_num_threads(1)
    fitted = train_sgdml()
    from sgdml.predict import GDMLPredict

    _, test = dp.datasets.split("ethanol-ccsdt")
    flat, times = test.positions.reshape(len(test), -1), []
    for use_torch in (True, False):
        predictor = GDMLPredict(fitted, max_processes=1, use_torch=use_torch)
        times.append(best_time(lambda p=predictor: p.predict(flat), repeats=3) / len(test))
    errors = predictor.predict(flat)[0] * KCAL_PER_MOL - test.energies
    rows = [
        ("sGDML, the faster of its two paths, µs", min(times) * 1e6, None),
        ("deltapes, µs", seconds * 1e6, None),
        ("times faster", min(times) / seconds, "100"),
        ("sGDML test RMSE, cm⁻¹", np.sqrt(np.mean(errors**2)) / WAVENUMBER, None),
        ("deltapes test RMSE, cm⁻¹", model.evaluate(test).rmse, None),
    ]
    show("Ethanol, 800 CCSD(T) points", rows)


def molpipx(degree=5):
    # XLA has no switch for its threads, but it keeps to the cores that the process may use.
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    # Its Gaussian processes, which are not used here, do not import with a current GPJax.
    sys.modules["molpipx.pipgp_flax"] = MagicMock()
    import jax
    import molpipx

    jax.config.update("jax_enable_x64", True)
    data = dp.datasets.load("methane")
    ours = dp.PIP(degree).fit(data[::5])
    theirs = molpipx.EnergyPIP(*molpipx.get_functions("A4B", degree))
    frames = jax.numpy.asarray(data.positions)
    # The time does not depend on the coefficients, so theirs stay as they are drawn.
    weights = theirs.init(jax.random.PRNGKey(0), frames[:1])
    call = jax.jit(lambda x: molpipx.get_energy_and_forces(theirs.apply, x, weights))
    times = [
        best_time(lambda x=frames[:size]: jax.block_until_ready(call(x))) / size
        for size in (500, len(frames))
    ]
    seconds = best_time(lambda: ours.energy_and_forces(data.positions)) / len(data)
    rows = [
        ("terms in MOLPIPx", jax.tree.leaves(weights)[0].size, None),
        ("terms in deltapes", ours.n_terms_, None),
        ("MOLPIPx, the faster of two batch sizes, µs", min(times) * 1e6, None),
        ("deltapes, µs", seconds * 1e6, None),
        ("times faster", min(times) / seconds, "≥ 5"),
    ]
    show(f"Methane, degree {degree}", rows)
