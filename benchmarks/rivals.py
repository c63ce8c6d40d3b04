"""MACE, sGDML and MOLPIPx beside deltapes, on one thread, with forces. ``speed.py`` runs this."""

import logging
import os
import sys
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
from ase import Atoms
from yardstick import best_time, show

import deltapes as dp
from deltapes.units import KCAL_PER_MOL, WAVENUMBER

SGDML_FILE = Path("build/sgdml-ethanol.npz")
#: The features of a small MACE, of its default, and of a large one.
MACE_SIZES = "32x0e", "128x0e + 128x1o", "256x0e + 256x1o + 256x2e"


def compare(model, seconds, rmd17):
    """Print the rivals that are installed. ``seconds`` is the model's time for one geometry."""
    works = {
        "mace": lambda: mace(rmd17),
        "sgdml": lambda: sgdml(model, seconds),
        "molpipx": molpipx,
    }
    logging.disable(logging.INFO)  # sGDML turns on every package's debugging log.
    for package, work in works.items():
        if find_spec(package):
            work()
        else:
            print(f"\n{package} is not installed: pip install -r benchmarks/rivals.txt")


def mace_network(features):
    """Return an untrained MACE of two layers. Its time does not depend on its weights."""
    import torch
    from mace import modules  # isort: skip (it makes e3nn importable)
    from e3nn import o3

    return modules.MACE(
        r_max=5.0,
        num_bessel=8,
        num_polynomial_cutoff=5,
        max_ell=3,
        interaction_cls=modules.RealAgnosticResidualInteractionBlock,
        interaction_cls_first=modules.RealAgnosticResidualInteractionBlock,
        num_interactions=2,
        num_elements=3,
        hidden_irreps=o3.Irreps(features),
        MLP_irreps=o3.Irreps("16x0e"),
        atomic_energies=np.zeros(3),
        avg_num_neighbors=8.0,
        atomic_numbers=[1, 6, 8],
        correlation=3,
        gate=torch.nn.functional.silu,
    )


def mace(ours):
    """Time MACE in single precision beside our fit to rMD17's 1,000 frames of ethanol."""
    import torch
    from mace import data, tools

    torch.set_num_threads(1)
    _, test = dp.datasets.split("rmd17-ethanol")
    elements = tools.AtomicNumberTable([1, 6, 8])
    configurations = [data.config_from_atoms(Atoms(test.numbers, x)) for x in test.positions[:32]]
    graphs = [data.AtomicData.from_config(each, elements, 5.0) for each in configurations]
    batches = {n: tools.torch_geometric.Batch.from_data_list(graphs[:n]) for n in (1, 8, 32)}
    in_batch = best_time(lambda: ours.energy_and_forces(test.positions)) / len(test)
    x = test.positions[0]
    singly = best_time(lambda: ours.energy_and_forces(x), 200)
    rows = [("deltapes force MAE, meV/Å", ours.evaluate(test).force_mae, None)]
    rows += [("deltapes in a batch, µs", in_batch * 1e6, None), ("  alone", singly * 1e6, None)]
    for features in MACE_SIZES:
        network = mace_network(features)
        times = [
            best_time(lambda net=network, batch=batch: net(batch.to_dict()), 5) / size
            for size, batch in batches.items()
        ]
        rows.append((f"times faster than {features}, in a batch", min(times) / in_batch, None))
        rows.append(("  alone", times[0] / singly, None))
    show("MACE on ethanol", rows)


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
