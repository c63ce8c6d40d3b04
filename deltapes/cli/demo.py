"""``deltapes demo``."""

from pathlib import Path
from typing import Any

import numpy as np

import deltapes as dp
from deltapes.files import atomic_write


def demo(folder: Path = Path("deltapes-demo"), /) -> None:
    """Lift H3O+ from B3LYP to CCSD(T) on the bundled data, and run it in ASE.

    Parameters
    ----------
    folder
        Where to write hydronium.h5, hydronium.png and hydronium.traj.
    """
    folder.mkdir(parents=True, exist_ok=True)
    low, high = dp.datasets.load("h3o-b3lyp"), dp.datasets.load("h3o-ccsdt")
    # The CCSD(T) geometries are the first of the B3LYP set. Neither fit sees the test frames.
    test, low, train = high[:50], low[50:], high[50:]

    print(f"1. Fitting {len(low)} {low.level} energies and forces (a first run also compiles)")
    dft = dp.PIP().fit(low)
    print(f"   {dft.molecule}: {dft.n_terms_} terms, training {dft.training_errors_}")

    print(f"2. Correcting that with {len(train)} {high.level} energies")
    model = dp.DeltaModel(dft, dp.PIP()).fit(train)
    report = model.evaluate(test)
    print(f"\nOn {len(test)} held-out CCSD(T) frames. {report}\n")
    model.save(folder / "hydronium.h5", note="H3O+ from deltapes demo")
    report.plot(folder / "hydronium.png")

    print("3. Running 0.5 ps of ASE dynamics on the saved model")
    totals = _run_dynamics(dp.load(folder / "hydronium.h5"), folder / "hydronium.traj")
    print(f"   The total energy stayed within {1000 * np.ptp(totals):.2f} meV")
    print(f"\nWrote hydronium.h5, hydronium.png and hydronium.traj to {folder}")


def _run_dynamics(model: Any, path: Path) -> list[float]:
    from ase import Atoms, units
    from ase.md import VelocityVerlet

    atoms = Atoms(model.molecule.numbers, model.molecule.positions, calculator=model.calculator())
    spread = np.sqrt(atoms.get_masses() * units.kB * 600)[:, None]
    atoms.set_momenta(np.random.default_rng(0).normal(0, spread, (len(atoms), 3)))
    with (
        atomic_write(path) as draft,
        VelocityVerlet(atoms, 0.2 * units.fs, trajectory=str(draft), loginterval=10) as dynamics,
    ):
        return [atoms.get_total_energy() for _ in dynamics.irun(2500)]
