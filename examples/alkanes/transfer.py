"""Fit a GroupPIP to butane through octane, test it on longer chains, and run C30H62 on it."""

import warnings
from pathlib import Path

import cyclopts
from chains import alkane

import deltapes as dp
from deltapes.report import table

TRAINING = ("butane", "pentane", "hexane", "heptane", "octane")
UNSEEN = ("decane", "dodecane")
FITTED = Path(__file__).with_name("alkanes.h5")
UNIT = "cm-1/bohr"


def main(
    folder: Path = Path(),
    *,
    offline: bool = False,
    frames: int = 300,
    picoseconds: float = 10.0,
):
    """Carry a surface from short alkanes to long ones.

    Parameters
    ----------
    folder
        Where to put the model, the figure and the trajectory.
    offline
        Run the dynamics alone, on the stored fit, without the public data.
    frames
        How many random frames of each short alkane to train on.
    picoseconds
        The length of the dynamics; 0 leaves it out.
    """
    folder.mkdir(parents=True, exist_ok=True)
    if offline:
        model = dp.load(FITTED)
    else:
        model = dp.GroupPIP()
        # The files are sorted by energy, so the frames must be drawn at random.
        tests, trains = zip(
            *(dp.datasets.load(name).split(frames) for name in TRAINING), strict=True
        )
        print(model.fit(trains))
        model.save(folder / FITTED.name, f"Fitted to data of {trains[0].credit}")
        show_errors(model, [*tests, *map(dp.datasets.load, UNSEEN)], folder)
    if picoseconds:
        run_dynamics(model, picoseconds, folder)


def show_errors(model, tests, folder):
    """Print the errors on frames that were not fitted, and draw those of the longest chain."""
    rows = []
    for name, data in zip(TRAINING + UNSEEN, tests, strict=True):
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always", dp.ExtrapolationWarning)
            errors = model.evaluate(data, force_unit=UNIT)
        figures = errors.force_rmse, errors.rmse_without_offset, errors.offset
        rows.append((name, len(data), *figures, "yes" if warned else "no"))
    print("\nErrors on frames that were not fitted, in cm⁻¹/bohr and cm⁻¹")
    print(table(("", "frames", "gradient RMSE", "energy RMSE", "offset", "guard acts"), rows))
    errors.plot(folder / f"{name}.png")


def run_dynamics(model, picoseconds, folder):
    start = dp.analysis.minimize(model, alkane(30))
    steps = round(2000 * picoseconds)
    run = dp.simulation.dynamics(
        model, start, steps=steps, timestep_fs=0.5, temperature_K=500, damping_fs=200, interval=20
    )
    print(f"\nC30H62 at 500 K\n{run}")
    run.write(folder / "c30h62.traj")


if __name__ == "__main__":
    cyclopts.run(main)
