"""``deltapes md``."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import deltapes as dp
from deltapes.cli.common import check_output, isotopes, open_geometry, open_model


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
    mass: list[str] | None = None,
    seed: int = 0,
    length_unit: str | None = None,
    isolated: bool = False,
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
        The time step, in fs.
    temperature
        The temperature (K) of the initial velocities, and of the bath if there is one.
    damping_fs
        The time constant of a Langevin bath. Without it the energy is conserved.
    trajectories
        How many to run at once.
    interval
        The number of steps between those that are written.
    mass
        An isotope, by element or by atom index from 0: H=D, 0=13C or 8=2.014. May be repeated.
    seed
        Seed of the initial velocities and the thermostat.
    length_unit
        The unit of the geometry's positions, where the file does not say.
    isolated
        Read a molecule in a periodic box as isolated.
    overwrite
        Replace the output if it exists.
    """
    from deltapes.simulation.trajectories import trajectory_paths

    for path in trajectory_paths(output, trajectories):
        check_output(path, overwrite, [model, geometry])
    run = dp.simulation.dynamics(
        open_model(model),
        open_geometry(geometry, length_unit, isolated),
        steps=steps,
        timestep_fs=timestep_fs,
        temperature_K=temperature,
        damping_fs=damping_fs,
        trajectories=trajectories,
        masses=isotopes(mass),
        interval=interval,
        seed=seed,
    )
    first, *others = run.write(output)
    print(f"{run}\n\nWrote {first}" + (f" to {others[-1]}" if others else ""))
