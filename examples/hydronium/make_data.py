"""Compute the bundled H3O+ sets with PySCF: ``python make_data.py FOLDER``.

The geometries run along the umbrella coordinate, from one pyramid through the
planar barrier to the other, with the bonds and angles displaced at random.
Each finished point is kept in ``FOLDER``, so an interrupted run resumes.
"""

import sys
from pathlib import Path

import ase.io
import numpy as np
from ase import Atoms, units
from ase.calculators.singlepoint import SinglePointCalculator
from pyscf import cc, dft, gto, scf


def geometry(rng: np.random.Generator) -> Atoms:
    """Return one H3O+; ``heat`` makes cold frames as common as hot ones."""
    heat = rng.uniform(0.15, 1.0)
    bonds = 0.98 * np.exp(0.085 * heat * rng.normal(size=3))
    tilt = np.radians(rng.uniform(-32, 32) + 5 * heat * rng.normal(size=3))
    turn = np.radians(np.array([0, 120, 240]) + 11 * heat * rng.normal(size=3))
    directions = [np.cos(tilt) * np.cos(turn), np.cos(tilt) * np.sin(turn), np.sin(tilt)]
    hydrogens = bonds[:, None] * np.transpose(directions)
    return Atoms("OH3", np.vstack([np.zeros(3), hydrogens]).round(6))


def cation(atoms: Atoms, basis: str) -> gto.Mole:
    nuclei = list(zip(atoms.symbols, atoms.positions, strict=True))
    return gto.M(atom=nuclei, basis=basis, charge=1, verbose=0)


def converged(method):
    method.kernel()
    if not method.converged:
        raise RuntimeError(f"{type(method).__name__} did not converge")
    return method


def b3lyp(atoms: Atoms) -> dict:
    method = dft.RKS(cation(atoms, "6-311+g(d,p)"), xc="b3lyp5").set(conv_tol=1e-10)
    method.grids.level = 4
    gradient = converged(method).nuc_grad_method().set(grid_response=True).kernel()
    return {
        "energy": method.e_tot * units.Hartree,
        "forces": -gradient * units.Hartree / units.Bohr,
    }


def ccsdt(atoms: Atoms) -> dict:
    reference = converged(scf.RHF(cation(atoms, "aug-cc-pvtz")).set(conv_tol=1e-10))
    method = converged(cc.CCSD(reference, frozen=1))
    return {"energy": (method.e_tot + method.ccsd_t()) * units.Hartree}


def main(folder: Path) -> None:
    rng = np.random.default_rng(0)
    geometries = [geometry(rng) for _ in range(600)]
    for compute, level, count in [
        (b3lyp, "B3LYP/6-311+G(d,p)", 600),
        (ccsdt, "CCSD(T)/aug-cc-pVTZ", 200),
    ]:
        path = folder / f"hydronium-{compute.__name__}.xyz"
        done = len(ase.io.read(path, ":")) if path.exists() else 0
        for atoms in geometries[done:count]:
            atoms.info = {"charge": 1, "multiplicity": 1, "level": level}
            atoms.calc = SinglePointCalculator(atoms, **compute(atoms))
            ase.io.write(path, atoms, format="extxyz", append=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
