"""How often ethanol is trans at 300 K, from 256 trajectories: ``python dynamics.py [STEPS]``."""

import sys

import numpy as np
from ase.build import molecule

import deltapes as dp


def main(steps: int = 20_000, start=None) -> None:
    run = dp.simulation.dynamics(
        dp.pretrained("ethanol-ccsdt"),
        start or molecule("CH3CH2OH"),
        trajectories=256,
        steps=steps,
        timestep_fs=0.5,
        temperature_K=300,
        damping_fs=100,
        interval=200,
    )
    print(run)
    # In ASE's ethanol, atoms 0 to 3 are C, C, O and the hydroxyl H.
    torsions = np.array(
        [[atoms.get_dihedral(0, 1, 2, 3) for atoms in run.images(each)] for each in range(len(run))]
    )
    trans = (np.abs(torsions[:, torsions.shape[1] // 2 :] - 180) < 60).mean(axis=1)
    print(
        f"\nIn the second half, {trans.mean():.1%} ± {trans.std() / len(run) ** 0.5:.1%} is trans."
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
