"""``deltapes md``."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import deltapes as dp
from deltapes.cli.common import check_output, open_geometry, open_model


def md(
    model: str,
    geometry: str | None = None,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")] = Path("md.traj"),
    steps: int = 4000,
    timestep_fs: float = 0.25,
    temperature: float = 300.0,
    damping_fs: float | None = None,
    trajectories: int = 1,
    interval: int = 20,
    seed: int = 0,
    overwrite: bool = False,
) -> None:
    """Run molecular dynamics, and write ASE trajectories.

    Parameters
    ----------
    model
        A model file, or a shipped model.
    geometry
        A file with one geometry to start from. The default is the model's own.
    output
        A .traj or .xyz file. Several trajectories are numbered: md-0.traj, md-1.traj.
    steps
        The number of steps.
    timestep_fs
        The time step.
    temperature
        In K: of the first velocities, and of the bath if there is one.
    damping_fs
        The time constant of a Langevin bath. Without it the energy is conserved.
    trajectories
        How many to run at once.
    interval
        The number of steps between those that are written.
    seed
        Of the random numbers.
    overwrite
        Replace the output if it exists.
    """
    from deltapes.simulation.trajectories import trajectory_paths

    for path in trajectory_paths(output, trajectories):
        check_output(path, overwrite)
    run = dp.simulation.dynamics(
        open_model(model),
        open_geometry(geometry),
        steps=steps,
        timestep_fs=timestep_fs,
        temperature_K=temperature,
        damping_fs=damping_fs,
        trajectories=trajectories,
        interval=interval,
        seed=seed,
    )
    first, *others = run.write(output)
    print(f"{run}\n\nWrote {first}" + (f" to {others[-1]}" if others else ""))
