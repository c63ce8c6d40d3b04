"""Reactions: learned surfaces and their rates against the truth, and the speed of collisions.

    python benchmarks/reactions.py FOLDER [theory | h3 | oh3 | ch5 | default | shipped | step]

The folder keeps every label, so a run that is stopped goes on. It needs PySCF and gfortran. On two
cores, oh3 and ch5 take about half an hour each, and the others minutes.
"""

import os
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from reference_surfaces import Reference

import deltapes as dp
from deltapes.learning.reactive import Landscape
from deltapes.molecule.reaction import parted
from deltapes.report import table
from deltapes.simulation import stepper
from deltapes.simulation.scattering.collisions import flown
from deltapes.simulation.scattering.flight import BATCH
from deltapes.simulation.scattering.starts import Source
from deltapes.storage.loading import SHIPPED
from deltapes.units import KCAL_PER_MOL, WAVENUMBER

TEMPERATURES = [200, 250, 300, 400, 600, 1000]
H3, OH3, CH5 = "H + H2 -> H2 + H", "OH + H2 -> H2O + H", "H + CH4 -> H2 + CH3"
#: By default there is a worker for each core.
WORKERS = int(os.environ.get("WORKERS", 0)) or None
DFT = "DF-B3LYP/cc-pVDZ"
#: Exact quantum rates of H + H₂ on BKMP2, cm³/s (doi:10.1063/1.1946740, Table VII).
EXACT = {200: 2.01e-18, 250: 3.67e-17, 300: 3.24e-16, 600: 1.57e-13, 1000: 2.69e-12}
#: Its quasi-classical cross sections for v = j = 0 from a separate program, with their errors, Å².
CROSS_SECTIONS = {0.5: (0.466, 0.011), 1.0: (1.291, 0.017)}


def theory(folder):
    """The theories themselves, on BKMP2."""
    truth = Reference("BKMP2")
    rates = dp.analysis.rates(truth, H3, list(EXACT))
    print(rates)
    print("from the exact rates, %:", np.round(100 * (rates.constants / list(EXACT.values()) - 1)))
    for energy, (area, error) in CROSS_SECTIONS.items():
        run = dp.simulation.collisions(truth, "H + H2", energy=energy, trajectories=30_000)
        gap = (run.cross_section - area) / np.hypot(run.error, error)
        print(
            f"{energy} eV: {run.cross_section:.3f} ± {run.error:.3f} Å², {gap:+.1f} σ from {area}"
        )


def h3(folder):
    truth = Reference("CCI")
    compare(folder / "h3", H3, [DFT, truth], truth, budget=20, seeds=8)


def oh3(folder):
    """No public surface serves, so the truth is a direct fit to many more labels of the level."""
    level = "CCSD(T)/cc-pVDZ"
    truth = dp.learn(
        OH3,
        levels=[level],
        folder=folder / "oh3-truth",
        target=0,
        budget=400,
        forces=True,
        seed=100,
        workers=WORKERS,
    )
    print(truth)
    print(dp.analysis.rates(truth.model, temperatures=TEMPERATURES))
    compare(folder / "oh3", OH3, [DFT, level], truth.model, budget=60, seeds=1)


def ch5(folder):
    truth = Reference("CBE")
    compare(folder / "ch5", CH5, [DFT, truth], truth, budget=200, seeds=1, trajectories=300)


def compare(folder, equation, levels, truth, budget, seeds, trajectories=3000):
    """Spend a budget of gradients at the top level, and compare one theory on both surfaces."""
    exact = dp.analysis.rates(truth, equation, TEMPERATURES)
    rows = []
    for seed in range(seeds):
        options = {
            "budget": budget,
            "low_budget": 300,
            "target": WAVENUMBER,
            "forces": True,
            "workers": WORKERS,
        }
        run = dp.learn(equation, levels=levels, folder=folder / str(seed), seed=seed, **options)
        with warnings.catch_warnings(action="ignore"):
            rates = dp.analysis.rates(run.model, temperatures=TEMPERATURES)
            collisions = dp.simulation.collisions(run.model, energy=1.0, trajectories=trajectories)
        misses = rates.constants / exact.constants - 1
        row = [
            " + ".join(str(rung.labels) for rung in run.rungs),
            (rates.barrier - exact.barrier) / KCAL_PER_MOL,
            100 * misses[abs(misses).argmax()],
            abs(misses * rates.constants / rates.errors).max(),
            coupling(run.model) / WAVENUMBER,
            100 * np.mean(collisions.drifts > 0.01),
            100 * np.mean(collisions.left_data),
        ]
        rows.append(row)
        print(row, np.round(100 * misses, 1), file=sys.stderr, flush=True)
    header = ["labels", "barrier", "worst rate, %", "in σ", "coupling", "drift, %", "outside, %"]
    print(equation, table(header, rows), sep="\n")


def coupling(model):
    """Return the most by which one fragment's vibration changes the other's energy at 50 Å, eV."""
    rng = np.random.default_rng(0)
    largest = 0.0
    for side in model.validation_.reaction.sides:
        first, second = (parted(rng.normal([side.positions] * 200, 0.06), side.parts) for _ in "ab")
        is_first = (side.parts == 0)[:, None]
        mixed = np.where(is_first, first, second), np.where(is_first, second, first)
        energies = [model.compute(side.numbers, x)[0] for x in (first, second, *mixed)]
        largest = max(largest, abs(np.dot([1, 1, -1, -1], energies)).max())
    return largest


def default(folder):
    """From the name to the rates, at the default levels. The folder should be empty."""
    start = time.perf_counter()
    run = dp.learn(H3, folder=folder / "default")
    print(run, dp.analysis.rates(run.model), sep="\n")
    print(f"{(time.perf_counter() - start) / 60:.1f} minutes")


def shipped(folder):
    """Learn the shipped model of H + H₂, and set it beside CCI, which is all but exact."""
    run = dp.learn(
        H3, folder=folder / "shipped", target=10 * WAVENUMBER, max_energy=1.5, workers=WORKERS
    )
    note = "H + H₂ at the default levels, for collisions up to 1.5 eV. Its labels are from PySCF."
    run.model.save(SHIPPED / "h3-focal.h5", note)
    ours, exact = (
        dp.analysis.rates(each, H3, TEMPERATURES) for each in (run.model, Reference("CCI"))
    )
    print(run, ours, np.round(100 * (ours.constants / exact.constants - 1)), sep="\n")


def step(folder):
    """A step of a full batch of collisions, over the surface's own time for that batch."""
    model = dp.pretrained("h3-focal")
    land = Landscape(model, model.validation_.reaction, None)
    source = Source(land.term, land.reaction.reactants, 1.0, 0.0)
    rng = np.random.default_rng(0)
    flight = flown(source, 2 * rng.random(20 * BATCH), 0.1, rng)
    surface = flight.surface
    spent = []

    def timed(positions):
        start = time.perf_counter()
        result = surface(positions)
        spent.append(time.perf_counter() - start)
        return result

    flight.surface = timed
    stepper.run(flight, 100)
    spent.clear()
    start = time.perf_counter()
    stepper.run(flight, 2100)
    whole = time.perf_counter() - start
    each = 1e6 * whole / 2000 / BATCH
    print(f"{whole / sum(spent):.2f}, at {each:.2f} µs a step")


if __name__ == "__main__":
    parts = {"theory": theory, "h3": h3, "oh3": oh3, "ch5": ch5}
    parts |= {"default": default, "shipped": shipped, "step": step}
    for name in sys.argv[2:] or parts:
        parts[name](Path(sys.argv[1]))
