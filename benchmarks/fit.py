"""Time and memory of the paper's ethanol fit: ``python benchmarks/fit.py [--tenfold]``.

``--tenfold`` fits 85,000 frames instead, to show that memory does not grow with them. The extra
frames are displaced copies labelled by the shipped surface. Only a tenth as many frames keep their
forces, so that the run takes minutes and not an hour.
"""

import resource
import sys
import time

import numpy as np
from scipy.linalg.blas import dsyrk
from yardstick import best_time, show

import deltapes as dp


def bare_syrk(rows, terms, block=2048):
    """Return the time that the BLAS alone takes to sum so many rows, from a few blocks."""
    gram, design = np.zeros((terms, terms), order="F"), np.ones((block, terms), order="F")
    options = {"beta": 1.0, "c": gram, "trans": 1, "lower": 1, "overwrite_c": 1}
    return rows / block * best_time(lambda: dsyrk(1.0, design, **options), repeats=3)


def tenfold(data):
    positions = np.tile(data.positions, (10, 1, 1))
    positions += np.random.default_rng(0).normal(0, 0.005, positions.shape)
    energies, forces = dp.pretrained("ethanol-b3lyp").energy_and_forces(positions)
    forces[len(data) // 10 :] = np.nan
    return dp.Dataset(data.numbers, positions, energies, forces)


def main(many=False):
    train, test = dp.datasets.split("ethanol-b3lyp")
    train = tenfold(train) if many else train
    dp.PIP(2, ridge=1e-5).fit(train[:200])
    start = time.perf_counter()
    model = dp.PIP(4, ridge=1e-5).fit(train)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    bare = bare_syrk(len(train) + 21 * train.has_forces.sum(), model.n_terms_)
    rows = [
        ("seconds", seconds, None),
        ("times the bare syrk", seconds / bare, None if many else "≤ 1.5"),
        ("peak memory, GB", peak, "≤ 3.5"),
        ("test RMSE, cm⁻¹", model.evaluate(test).rmse, None if many else "≤ 51"),
    ]
    show(f"Degree 4 on {len(train):,} frames", rows)
    return model


if __name__ == "__main__":
    main("--tenfold" in sys.argv)
