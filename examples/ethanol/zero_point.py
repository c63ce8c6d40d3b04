"""Ethanol's zero-point energy by diffusion Monte Carlo: ``python zero_point.py FOLDER``.

The main run is checked against a quarter of the walkers, and those at half the time step. All three
take about 45 minutes on one core, and resume from ``FOLDER``. The walkers and the steps may follow.
"""

import sys
import warnings
from pathlib import Path

import numpy as np

import deltapes as dp
from deltapes.report import table
from deltapes.units import WAVENUMBER


def main(folder: Path, walkers: int = 10_000, steps: int = 10_000) -> None:
    # Among 10⁸ geometries some are far from the data. The table says how many.
    warnings.simplefilter("ignore", dp.ExtrapolationWarning)
    folder.mkdir(parents=True, exist_ok=True)
    model = dp.pretrained("ethanol-ccsdt")
    runs = {
        "main": (walkers, 10.0),
        "quarter-population": (walkers // 4, 10.0),
        "quarter-population-half-step": (walkers // 4, 5.0),
    }
    rows = []
    for name, (count, timestep) in runs.items():
        state = dp.simulation.diffusion_monte_carlo(
            model,
            walkers=count,
            steps=steps,
            timestep_au=timestep,
            checkpoint=folder / f"{name}.h5",
        )
        energy = f"{state.zero_point_energy / WAVENUMBER:,.1f} ± {state.error / WAVENUMBER:.1f}"
        rows.append((name, f"{count:,}", f"{timestep:g}", energy, f"{state.guarded_share:.3%}"))
        if name == "main":
            state.plot(folder / "ethanol-dmc.png")
            shifts = [np.mean(model.energy(x) - model.bare.energy(x)) for x in state.snapshots]
            mean, spread = np.array([np.mean(shifts), np.std(shifts)]) / WAVENUMBER
            print(f"{state}\n\nThe guard raises the walkers' mean energy by {mean:.2f} cm⁻¹,")
            print(f"with a scatter of {spread:.2f} between snapshots.\n", flush=True)
    print(table(["run", "walkers", "step, a.u.", "zero-point energy, cm⁻¹", "guarded"], rows))
    harmonic = dp.analysis.frequencies(model, state.minimum).sum() / 2
    print(f"\nThe harmonic zero-point energy is {harmonic:,.0f} cm⁻¹.")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
