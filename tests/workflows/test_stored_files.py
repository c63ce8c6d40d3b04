import shutil
from pathlib import Path

import numpy as np
from ase.calculators.emt import EMT
from surfaces import labelled

import deltapes as dp
from deltapes.workflows import LabelStore


def test_a_version_1_store_opens_and_goes_on(tmp_path):
    path = shutil.copy(Path(__file__).with_name("version-1.labels"), tmp_path)
    stored = LabelStore(path).dataset()
    np.testing.assert_allclose(
        stored.forces, [EMT().get_forces(each) for each in stored], atol=1e-9
    )
    dp.label([*stored, labelled(seed=1).atoms(0)], EMT(), path, workers=1)
    assert len(LabelStore(path).dataset()) == len(stored) + 1 == 4
