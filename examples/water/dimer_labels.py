"""Label water dimers with Psi4: ``python dimer_labels.py GEOMETRIES [FOLDER]``.

Each label is a pair energy with the counterpoise correction, a frozen core and fitted integrals.
The basis sets are augmented on oxygen alone. Every geometry gets MP2/haDZ with forces. The first
quarter also get an estimate of CCSD(T) at the basis set limit: Hartree–Fock in haQZ, MP2's
correlation extrapolated from haTZ and haQZ, and CCSD(T) less MP2 in haDZ. Their ``mp2_gain`` is
what haTZ adds to MP2's correlation in haDZ.

The stored geometries are those of ``labels/dimer-mp2.xyz``. Nine tenths were drawn on GFN2-xTB,
at random and from rigid walks, each with displaced monomers. The rest are the minimum and Monte
Carlo walkers of a fit to those. The script needs Psi4 (``conda install -c conda-forge psi4
libxc-c=7.0``), and goes on from the files in ``FOLDER``.
"""

from pathlib import Path

import ase.io
import cyclopts
import numpy as np
import psi4
from ase import Atoms
from ase.units import Bohr, Hartree

LABELS = Path(__file__).with_name("labels")
#: The atoms of each part, and its sign in the pair energy.
PARTS = (range(6), 1), (range(3), -1), (range(3, 6), -1)


def parts(atoms):
    for real, sign in PARTS:
        rows = zip(atoms.symbols, atoms.positions, strict=True)
        text = "".join(
            f"{'@' * (n not in real)}{s} {x} {y} {z}\n" for n, (s, (x, y, z)) in enumerate(rows)
        )
        yield sign, psi4.geometry(f"{text}symmetry c1\nno_com\nno_reorient")
        psi4.core.clean()


def pair_energies(atoms, level):
    """Return the pair's energy at Hartree–Fock, at MP2 and at the level itself, eV."""
    total = np.zeros(3)
    for sign, part in parts(atoms):
        energy = psi4.energy(level, molecule=part)
        total += sign * np.array(
            [*map(psi4.variable, ["SCF TOTAL ENERGY", "MP2 TOTAL ENERGY"]), energy]
        )
    return total * Hartree


def at_mp2(atoms):
    energy, forces = 0.0, np.zeros((6, 3))
    for sign, part in parts(atoms):
        gradient, wave = psi4.gradient("mp2/heavy-aug-cc-pvdz", molecule=part, return_wfn=True)
        energy, forces = energy + sign * wave.energy(), forces - sign * gradient.np
    info = {"energy": energy * Hartree, "level": "MP2/haDZ, 2-body with counterpoise"}
    labelled = Atoms(atoms.numbers, atoms.positions, info=info)
    labelled.arrays["forces"] = forces * Hartree / Bohr
    return labelled


def at_ccsdt(atoms):
    triple, quadruple = (pair_energies(atoms, f"mp2/heavy-aug-cc-pv{n}z") for n in "tq")
    first, second, coupled = pair_energies(atoms, "ccsd(t)/heavy-aug-cc-pvdz")
    limit = (64 * (quadruple[1] - quadruple[0]) - 27 * (triple[1] - triple[0])) / 37
    info = {
        "energy": quadruple[0] + limit + coupled - second,
        "mp2_gain": (triple[1] - triple[0]) - (second - first),
        "level": "CCSD(T)/CBS, 2-body with counterpoise",
    }
    return Atoms(atoms.numbers, atoms.positions, info=info)


def main(geometries: Path, folder: Path = LABELS, /):
    """Add the labels that the folder lacks. The atoms must stand as O, H, H, O, H, H."""
    psi4.core.be_quiet()
    psi4.set_memory("3GB")
    psi4.set_options({"freeze_core": True, "cc_type": "df", "scf_type": "df"})
    frames = ase.io.read(geometries, ":")
    for name, method, wanted in (
        ("mp2", at_mp2, frames),
        ("ccsdt", at_ccsdt, frames[: len(frames) // 4]),
    ):
        path = folder / f"dimer-{name}.xyz"
        for atoms in wanted[len(ase.io.read(path, ":")) if path.exists() else 0 :]:
            ase.io.write(path, method(atoms), append=True)


if __name__ == "__main__":
    cyclopts.run(main)
