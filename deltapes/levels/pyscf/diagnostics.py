"""Whether one determinant is a sound reference, from CCSD's amplitudes in a small basis."""

from typing import Any

import numpy as np
from pyscf import cc

from deltapes.levels.pyscf.correlation import Correlation

#: The usual bounds of T₁, for closed shells (Lee and Taylor, Int. J. Quantum Chem. 36, 199, 1989)
#: and for open ones (Rienstra-Kiracofe, Allen and Schaefer, J. Phys. Chem. A 104, 9823, 2000).
MOST_T1, MOST_OPEN_T1 = 0.02, 0.044
#: The bound of any doubles amplitude (Wang, Manivasagam and Wilson, JCTC 11, 5865, 2015).
MOST_DOUBLE = 0.15
#: ⟨S²⟩ may exceed S(S + 1) by this share.
MOST_CONTAMINATION = 0.1


def doubt(field: Any, correlation: Correlation) -> str:
    """Return a sentence on each sign of more than one reference; nothing if there is none."""
    core = correlation.core_orbitals(field.mol)
    electrons = field.mol.nelectron - 2 * core
    # CCSD is exact for two electrons.
    if electrons <= 2:
        return ""
    solver = cc.CCSD(field, frozen=core or None).run(conv_tol=1e-5, conv_tol_normt=1e-3)
    is_open = field.mol.spin > 0
    singles, doubles = (solver.t1, solver.t2) if is_open else (2 * [solver.t1], [solver.t2])
    t1 = np.sqrt(sum(np.square(spin).sum() for spin in singles) / (2 * electrons))
    largest = max(abs(block).max(initial=0) for block in doubles)
    pure = field.mol.spin / 2 * (field.mol.spin / 2 + 1)
    squared = field.spin_square()[0] if is_open else 0
    signs = {
        f"T₁ is {t1:.3f}": t1 > (MOST_OPEN_T1 if is_open else MOST_T1),
        f"a doubles amplitude is {largest:.2f}": largest > MOST_DOUBLE,
        f"⟨S²⟩ is {squared:.2f} for {pure:.2f}": squared > (1 + MOST_CONTAMINATION) * pure,
    }
    found = [sign for sign, is_shown in signs.items() if is_shown]
    return f"single-reference theory is doubtful here: {', and '.join(found)}" if found else ""
