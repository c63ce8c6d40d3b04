"""Selected bases: ``python benchmarks/selection.py ethanol | aspirin | n-methylacetamide``."""

import resource
import sys
import time
import warnings

from yardstick import best_time, limit, show, threads

import deltapes as dp
from deltapes.units import BOHR

# Energies in meV and forces in meV/Å count equally.
RMD17 = {"morse_range": 3.0, "force_weight": 1 / BOHR**2}
MODELS = {
    "ethanol": (dp.PIP(6, max_terms=7000, **RMD17), "≤ 5.5"),
    "aspirin": (dp.PIP(5, max_terms=10_000, **RMD17), "≤ 17"),
}


def rmd17(name):
    model, target = MODELS[name]
    train, test = dp.datasets.split(f"rmd17-{name}")
    start, processor = time.perf_counter(), time.process_time()
    model.fit(train)
    rows = [
        ("terms", f"{model.n_terms_:,}", "≤ 10,000"),
        ("test force MAE, meV/Å", model.evaluate(test).force_mae, target),
        ("test energy MAE, meV", model.evaluate(test, "meV").mae, None),
        ("minutes", (time.perf_counter() - start) / 60, "≤ 10"),
        ("core-minutes", (time.process_time() - processor) / 60, None),
        ("peak memory, GB", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9, "≤ 4"),
    ]
    options = {"steps": 20_000, "timestep_fs": 0.5, "temperature_K": 500, "damping_fs": 100}
    run = dp.simulation.dynamics(model, list(test[:16]), interval=50, **options)
    with threads(1):
        seconds = best_time(lambda: model.energy_and_forces(test.positions)) / len(test)
    rows.append(("intact after 10 ps at 500 K", int(run.intact.sum()), "16"))
    show(f"rMD17 {name}", [*rows, ("energy and forces, batch, L", seconds / limit(), None)])
    return model


def methylacetamide():
    train, test = dp.datasets.load("n-methylacetamide").split(0.2)
    for model in (dp.PIP(3), dp.PIP(5, max_terms=4000)):
        report = model.fit(train).evaluate(test, force_unit="cm-1/bohr")
        rows = [
            ("terms", f"{model.n_terms_:,}", None),
            ("test RMSE, cm⁻¹", report.rmse, None),
            ("test gradient RMSE, cm⁻¹/bohr", report.force_rmse, None),
        ]
        show(f"N-methylacetamide, {model!r}", rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", dp.ExtrapolationWarning)
    (name,) = sys.argv[1:]
    rmd17(name) if name in MODELS else methylacetamide()
