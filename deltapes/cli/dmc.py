"""``deltapes dmc``."""

from pathlib import Path

import deltapes as dp
from deltapes.cli.common import check_output, isotopes, open_geometry, open_model


def dmc(
    model: str,
    geometry: str | None = None,
    /,
    *,
    walkers: int = 5000,
    steps: int = 5000,
    timestep_au: float = 10.0,
    equilibration: int | None = None,
    mass: list[str] | None = None,
    checkpoint: Path | None = None,
    plot: Path | None = None,
    snapshot: Path | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> None:
    """Find the zero-point energy by diffusion Monte Carlo.

    Parameters
    ----------
    model
        A model file, or a shipped model.
    geometry
        A file with one geometry near the minimum. The default is the model's own.
    walkers
        The size of the population.
    steps
        The number of steps.
    timestep_au
        The step in imaginary time, in atomic units.
    equilibration
        How many steps to leave out; by default a fifth.
    mass
        An isotope, by element or by atom index from 0: H=2.014 or 8=2.014. May be repeated.
    checkpoint
        A file to keep the run in, and to go on from if it exists.
    plot
        An image to draw the convergence in.
    snapshot
        An XYZ file for the last snapshot of the walkers.
    seed
        Of the random numbers.
    overwrite
        Replace the plot and the snapshot if they exist.
    """
    import ase.io

    from deltapes.files import atomic_write

    check_output(plot, overwrite)
    check_output(snapshot, overwrite)
    state = dp.simulation.diffusion_monte_carlo(
        open_model(model),
        open_geometry(geometry),
        walkers=walkers,
        steps=steps,
        timestep_au=timestep_au,
        equilibration=equilibration,
        masses=isotopes(mass),
        checkpoint=checkpoint,
        seed=seed,
    )
    print(state)
    if snapshot is not None:
        with atomic_write(snapshot) as draft:
            ase.io.write(draft, state.walkers(), format="extxyz")
    if plot is not None:
        state.plot(plot)
