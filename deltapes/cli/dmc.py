"""``deltapes dmc``."""

from pathlib import Path

import deltapes as dp
from deltapes.cli.common import (
    check_geometry_output,
    check_output,
    check_plot,
    isotopes,
    open_geometry,
    open_model,
)
from deltapes.files import write_geometries
from deltapes.memory import require_room_for_atoms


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
    snapshot_interval: int = 1000,
    seed: int = 0,
    length_unit: str | None = None,
    isolated: bool = False,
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
        An isotope, by element or by atom index from 0: H=D, 0=13C or 8=2.014. May be repeated.
    checkpoint
        A file to keep the run in, and to go on from if it exists.
    plot
        An image to draw the convergence in.
    snapshot
        An .xyz or .traj file for the last snapshot of the walkers.
    snapshot_interval
        The number of steps between the snapshots that the run keeps.
    seed
        Seed of the walkers' random moves.
    length_unit
        The unit of the geometry's positions, where the file does not say.
    isolated
        Read a molecule in a periodic box as isolated.
    overwrite
        Replace the plot and the snapshot if they exist.
    """
    from deltapes.analysis.common import resolve

    check_output(checkpoint, True, [model, geometry])
    check_plot(plot, overwrite, [model, geometry, checkpoint])
    check_geometry_output(snapshot, overwrite, [model, geometry, checkpoint, plot])
    potential, atoms = resolve(open_model(model), open_geometry(geometry, length_unit, isolated))
    if snapshot is not None:
        require_room_for_atoms(walkers, len(atoms), "use fewer walkers, or leave out --snapshot")
    state = dp.simulation.diffusion_monte_carlo(
        potential,
        atoms,
        walkers=walkers,
        steps=steps,
        timestep_au=timestep_au,
        equilibration=equilibration,
        masses=isotopes(mass),
        snapshot_interval=snapshot_interval,
        checkpoint=checkpoint,
        seed=seed,
    )
    print(state)
    if snapshot is not None:
        write_geometries(snapshot, state.walkers())
    if plot is not None:
        state.plot(plot)
