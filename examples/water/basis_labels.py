"""Label what a larger basis adds to CCSD(T) less MP2: ``python basis_labels.py [COUNT]``.

Each label is the pair energy's CCSD(T) less MP2 in haTZ, less the same in haDZ, with counterpoise
and a frozen core. The geometries are every ninth of ``labels/dimer-ccsdt.xyz``.
The script needs PySCF, and goes on from the labels that it finds.
"""

from pathlib import Path

import ase.io
import cyclopts
from ase import Atoms
from ase.units import Hartree
from pyscf import cc, gto

LABELS = Path(__file__).with_name("labels")
#: The atoms of each part, and its sign in the pair energy.
PARTS = (range(6), 1), (range(3), -1), (range(3, 6), -1)
LEVEL = "CCSD(T) less MP2, haTZ less haDZ, 2-body with counterpoise"


def beyond_mp2(atoms, real, zeta):
    """Return CCSD(T) less MP2 in eV, for some atoms in the basis of all."""
    names = [s if n in real else f"X-{s}" for n, s in enumerate(atoms.symbols)]
    basis = {name: f"{'aug-' * ('O' in name)}cc-pv{zeta}z" for name in names}
    part = gto.M(atom=list(zip(names, atoms.positions, strict=True)), basis=basis, verbose=0)
    part.max_memory = 8000
    field = part.RHF().run()
    coupled = cc.CCSD(field, frozen=len(real) // 3).set(conv_tol=1e-6, conv_tol_normt=1e-4)
    coupled.kernel(eris=(integrals := coupled.ao2mo()))
    return (coupled.e_corr + coupled.ccsd_t(eris=integrals) - coupled.emp2) * Hartree


def main(count: int = 13, /):
    """Add labels until there are so many."""
    path = LABELS / "dimer-basis.xyz"
    done = len(ase.io.read(path, ":")) if path.exists() else 0
    for atoms in ase.io.read(LABELS / "dimer-ccsdt.xyz", "::9")[done:count]:
        gain = sum(
            sign * (beyond_mp2(atoms, real, "t") - beyond_mp2(atoms, real, "d"))
            for real, sign in PARTS
        )
        labelled = Atoms(atoms.numbers, atoms.positions, info={"energy": gain, "level": LEVEL})
        ase.io.write(path, labelled, append=True)


if __name__ == "__main__":
    cyclopts.run(main)
