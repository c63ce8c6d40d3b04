import runpy
from pathlib import Path

import numpy as np
import pytest
from ase.build import molecule

EXAMPLES = Path(__file__).parents[2] / "examples"
pytestmark = pytest.mark.filterwarnings("ignore::deltapes.ExtrapolationWarning")


def main_of(script):
    return runpy.run_path(str(EXAMPLES / script))["main"]


@pytest.mark.parametrize(("dihedral", "share"), [(180, "100.0%"), (60, " 0.0%"), (300, " 0.0%")])
def test_the_dynamics_study_tells_trans_from_gauche(capsys, dihedral, share):
    start = molecule("CH3CH2OH")
    start.set_dihedral(0, 1, 2, 3, dihedral)
    main_of("ethanol/dynamics.py")(steps=4, start=start)
    assert f"{share} ± 0.0% is trans" in capsys.readouterr().out


def test_the_zero_point_study_resumes_to_the_same_table(tmp_path, capsys):
    printed = []
    for _ in range(2):
        main_of("ethanol/zero_point.py")(tmp_path, walkers=40, steps=100)
        printed.append(capsys.readouterr().out)
    assert printed[0] == printed[1]
    assert "quarter-population" in printed[0]


def test_pyvibdmc_agrees_on_hydronium():
    pytest.importorskip("pyvibdmc")
    (ours, our_error), (theirs, their_error) = main_of("hydronium/zero_point.py")(
        2000, 2500
    ).values()
    assert abs(ours - theirs) < 3 * np.hypot(our_error, their_error) < 0.01 * ours
