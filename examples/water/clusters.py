"""Water from the dimer to the hexamer, on the shipped ``water``: ``python clusters.py [SIZES]``."""

import warnings

import cyclopts
import numpy as np

import deltapes as dp
from deltapes.report import table
from deltapes.units import WAVENUMBER


def lowest_minimum(model, count, starts=60):
    """Return the lowest of the minima below the best of some sampled clusters."""
    monomer = dp.analysis.minimize(dp.pretrained("h2o-ccsdt"))
    with warnings.catch_warnings(action="ignore", category=dp.ExtrapolationWarning):
        frames = dp.workflows.sample_clusters([monomer] * count, starts, model)
        best = np.argsort(model.energy(frames))[: starts // 4]
        return min((dp.analysis.minimize(model, frames[n]) for n in best), key=model.energy)


def main(*sizes: int, walkers: int = 2500, steps: int = 4000):
    """Find each cluster's minimum, search for holes, and run diffusion Monte Carlo."""
    model, rows = dp.pretrained("water"), []
    for count in sizes or range(2, 7):
        minimum = lowest_minimum(model, count)
        depth = dp.analysis.binding_energy(model, minimum) / WAVENUMBER
        rows.append([count, depth, model.by_order(minimum)[2] / WAVENUMBER, None, None])
        if count in (2, 3, 6):
            holes = dp.analysis.find_holes(model, minimum, samples=walkers * 2, minimisations=20)
            state = dp.simulation.diffusion_monte_carlo(
                model, minimum, walkers=walkers, steps=steps
            )
            energy, error = np.divide(dp.simulation.dissociation_energy(model, state), WAVENUMBER)
            rows[-1][3:] = f"{energy:,.0f} ± {error:.0f}", round(holes.lowest / WAVENUMBER)
            print(holes, state, sep="\n", end="\n\n", flush=True)
    print(
        table(
            ["monomers", "Dₑ, cm⁻¹", "of it from triples", "D₀", "lowest of the hole search"], rows
        )
    )


if __name__ == "__main__":
    cyclopts.run(main)
