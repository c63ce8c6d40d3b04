"""Compute the bundled H3O+ sets with PySCF: ``python make_data.py FOLDER``.

The geometries run along the umbrella coordinate, from one pyramid through the
planar barrier to the other, with the bonds and angles displaced at random.
Each finished point is kept in ``FOLDER``, so an interrupted run resumes.
"""

import sys
from pathlib import Path

import numpy as np
from ase import Atoms

import deltapes as dp


def geometry(rng: np.random.Generator) -> Atoms:
    """Return one H3O+; ``heat`` makes cold frames as common as hot ones."""
    heat = rng.uniform(0.15, 1.0)
    bonds = 0.98 * np.exp(0.085 * heat * rng.normal(size=3))
    tilt = np.radians(rng.uniform(-32, 32) + 5 * heat * rng.normal(size=3))
    turn = np.radians(np.array([0, 120, 240]) + 11 * heat * rng.normal(size=3))
    directions = [np.cos(tilt) * np.cos(turn), np.cos(tilt) * np.sin(turn), np.sin(tilt)]
    hydrogens = bonds[:, None] * np.transpose(directions)
    return Atoms("OH3", np.vstack([np.zeros(3), hydrogens]).round(6))


def main(folder: Path) -> None:
    rng = np.random.default_rng(0)
    geometries = [geometry(rng) for _ in range(600)]

    # B3LYP5 is PySCF's name for the B3LYP of Molpro, with the VWN5 correlation.
    low = dp.label(geometries, "B3LYP5/6-311+G(d,p)", folder / "b3lyp.labels", charge=1)
    low.replace(level="B3LYP/6-311+G(d,p)").write(folder / "hydronium-b3lyp.xyz")

    level = "CCSD(T)/aug-cc-pVTZ"
    high = dp.label(geometries[:200], level, folder / "ccsdt.labels", charge=1, forces=False)
    high.write(folder / "hydronium-ccsdt.xyz")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
