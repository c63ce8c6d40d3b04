"""Label ethanol at MP2 in two basis sets: ``python basis_labels.py [FOLDER]``.

The difference between the two takes the public CCSD(T)/cc-pVTZ labels towards the paper's
CCSD(T)-F12. So the small basis has all electrons correlated, as those labels do, and the large one
has a frozen core, as F12 does. It is aug-cc-pVQZ on carbon and oxygen, and cc-pVQZ on hydrogen.
Both fit the integrals. They need Psi4 (``conda install -c conda-forge psi4 libxc-c=7.0``), since
PySCF has no forces for density-fitted MP2.

The most informative geometry comes first, and each is written as soon as it is finished. So the
files in ``FOLDER`` are useful at any length, and a new run goes on from them.
"""

import contextlib
import tempfile
from pathlib import Path

import ase.io
import cyclopts
from ase import Atoms
from ase.calculators.psi4 import Psi4
from ase.calculators.singlepoint import SinglePointCalculator

import deltapes as dp
from deltapes.units import WAVENUMBER
from deltapes.workflows import choose, sample_modes

LABELS = Path(__file__).parent / "fitted" / "labels"
#: Whether the core is frozen in each basis set.
FROZEN = {"cc-pVTZ": False, "heavy-aug-cc-pVQZ": True}
COUNT, POOL = 32, 1000
#: The highest harmonic energy of a displacement. The torsions come on top.
HIGHEST = 6_000 * WAVENUMBER


def geometries() -> list[Atoms]:
    """Return the frames from which a correction of degree 2 has most to learn, the best first."""
    surface = dp.pretrained("ethanol-ccsdt")
    pool = sample_modes(surface, POOL, HIGHEST, torsions=0.7)
    return [pool[index] for index in choose(dp.DeltaModel(surface, dp.PIP(2)), pool, COUNT)]


def at_mp2(atoms: Atoms, basis: str) -> Atoms:
    """Return a copy of the atoms that holds their energy and forces."""
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        calculator = Psi4(method="mp2", basis=basis, memory="6GB")
        options = {"freeze_core": FROZEN[basis], "scf_type": "df", "mp2_type": "df"}
        calculator.psi4.set_options(options)
        forces = calculator.get_forces(atoms)
        energy = calculator.get_potential_energy(atoms)
    labelled = atoms.copy()
    labelled.calc = SinglePointCalculator(labelled, energy=energy, forces=forces)
    return labelled


def main(folder: Path = LABELS, /) -> None:
    """Compute the labels that the folder lacks."""
    # Kept in a file, so that the geometries do not change with the surface that chose them.
    if not (chosen := folder / "ethanol-basis-geometries.xyz").exists():
        folder.mkdir(parents=True, exist_ok=True)
        ase.io.write(chosen, geometries())
    for index, atoms in enumerate(dp.read_geometries(chosen)):
        for basis, frozen in FROZEN.items():
            path = folder / f"ethanol-mp2-{basis.lower()}.npz"
            done = list(dp.read(path)) if path.exists() else []
            if len(done) == index:
                data = dp.Dataset.from_atoms([*done, at_mp2(atoms, basis)])
                level = f"DF-MP2{'' if frozen else '(full)'}/{basis}"
                data.replace(charge=0, multiplicity=1, level=level).write(path)
                print(f"Frame {index} is labelled in {basis}.", flush=True)


if __name__ == "__main__":
    cyclopts.run(main)
