"""Published surfaces of reactions, as potentials. They stand for the truth in ``reactions.py``.

The Fortran sources are POTLIB's, from the package chempotpy (Shu, Varga, Zhang and Truhlar,
J. Phys. Chem. A 127, 9635, 2023). The first use downloads that and compiles them, with gfortran.

=====  ====  ===========================================================================
BKMP2  H₃    Boothroyd, Keogh, Martin and Peterson, J. Chem. Phys. 104, 7139 (1996)
CCI    H₃    Mielke, Garrett and Peterson, J. Chem. Phys. 116, 4142 (2002)
CBE    CH₅   Corchado, Bravo and Espinosa-Garcia, J. Chem. Phys. 130, 184314 (2009)
=====  ====  ===========================================================================

Its surfaces of OH₃ cannot serve. The two of Shu and co-workers have deep holes beside the
path of OH + H₂, and that of Schatz and Elgersma tells the two hydrogens of water apart.
"""

import ctypes
import subprocess
import sys
import zipfile
from functools import cache
from pathlib import Path

import numpy as np

import deltapes as dp

FOLDER = Path.home() / ".cache" / "deltapes-reference-surfaces"
#: Calls a surface's own lines for each frame. They set e and g, in eV and Å, from x(atoms, 3).
DRIVER = """
subroutine batch(frames, positions, energies, forces) bind(c)
  integer, value :: frames
  integer :: frame
  integer, parameter :: atoms = {atoms}
  double precision :: positions(3, atoms, frames), energies(frames), forces(3, atoms, frames)
  double precision :: x(atoms, 3), e, g(atoms, 3), r(3), slopes(3), arms(3, 3), moved(3), pair(2)
  double precision :: p({states}), gs({states}, atoms, 3), d({states}, {states}, atoms, 3)
  logical, save :: is_first = .true.
  do frame = 1, frames
    x = transpose(positions(:, :, frame))
    {lines}
    is_first = .false.
    energies(frame) = e
    forces(:, :, frame) = -transpose(g)
  end do
end subroutine
"""
#: For surfaces of three distances, in atomic units.
OF_DISTANCES = """
    arms = cshift(x, 1) - x
    r = norm2(arms, 2) / 0.529177211d0
    {}
    e = e * 27.211386d0
    arms = arms * spread(slopes / r, 2, 3) * 27.211386d0 / 0.529177211d0**2
    g = cshift(arms, -1) - arms
"""
#: CCI has no gradients. Its own wrapper also omits the set-up, and then gives a wrong barrier.
DIFFERENCES = """
    if (is_first) call prepot
    call pot(r, e, 1)
    do k = 1, 3
      do j = 1, 2
        moved = r
        moved(k) = r(k) + (2 * j - 3) * 1d-4
        call pot(moved, pair(j), 1)
      end do
      slopes(k) = (pair(2) - pair(1)) / 2d-4
    end do
"""
LOWEST_STATE = "call pes(x, 1, p, gs, d); e = p(1); g = gs(1, :, :)"
#: Each surface's source, its atoms and electronic states, and the lines that call it.
SURFACES = {
    "BKMP2": (
        "H3/H3_GEN_BKMP3_1996.f90",
        3,
        1,
        OF_DISTANCES.format("call bkmp2(r, e, slopes, 1)"),
    ),
    "CCI": ("H3/H3_GEN_CCI_2002.f", 3, 1, OF_DISTANCES.format(DIFFERENCES)),
    "CBE": ("CH5/CH5_VBMM_CBG_2009.f", 6, 1, LOWEST_STATE),
}


class Reference(dp.Potential):
    """One of the surfaces, for its atoms in any order."""

    def __init__(self, name):
        self.name = name

    def compute(self, numbers, positions):
        orders = np.tile(np.argsort(numbers, kind="stable"), (len(positions), 1))
        frames = np.arange(len(positions))[:, None]
        if self.name == "CBE":
            # It takes the carbon second, and is right only if the last hydrogen is the farthest.
            carbon = positions[:, numbers == 6]
            orders = np.linalg.norm(positions - carbon, axis=2).argsort()[:, [1, 0, 2, 3, 4, 5]]
        x = np.ascontiguousarray(positions[frames, orders])
        energies = np.empty(len(x))
        pulls = np.empty(x.shape)
        pointers = (ctypes.c_void_p(array.ctypes.data) for array in (x, energies, pulls))
        compiled(self.name).batch(len(x), *pointers)
        return energies, pulls[frames, orders.argsort()]

    def __repr__(self):
        return self.name


@cache
def compiled(name):
    library = FOLDER / f"{name}.so"
    if not library.exists():
        source, atoms, states, lines = SURFACES[name]
        driver = FOLDER / f"{name}.f90"
        fortran = sources().extract(f"chempotpy/{source}", FOLDER)
        driver.write_text(DRIVER.format(atoms=atoms, states=states, lines=lines))
        options = ["-O1", "-shared", "-fPIC", "-w", "-std=legacy", "-ffree-line-length-none"]
        subprocess.run(
            ["gfortran", *options, "-o", library, fortran, driver], cwd=FOLDER, check=True
        )
    return ctypes.CDLL(library)


def sources():
    if not any(FOLDER.glob("*.whl")):
        pip = [sys.executable, "-m", "pip", "download", "--no-deps", "--dest", FOLDER]
        subprocess.run([*pip, "chempotpy==1.0.7"], check=True)
    return zipfile.ZipFile(next(FOLDER.glob("*.whl")))
