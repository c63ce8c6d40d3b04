import shutil
from pathlib import Path

import numpy as np
import pytest
from ase.calculators.emt import EMT
from surfaces import labelled

import deltapes as dp
from deltapes.workflows import LabelStore


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_store_of_each_version_opens_and_goes_on(tmp_path, version):
    path = shutil.copy(Path(__file__).with_name(f"version-{version}.labels"), tmp_path)
    stored = LabelStore(path).dataset()
    np.testing.assert_allclose(
        stored.forces, [EMT().get_forces(each) for each in stored], atol=1e-9
    )
    dp.label([*stored, labelled(seed=1).atoms(0)], EMT(), path, workers=1)
    assert len(LabelStore(path).dataset()) == len(stored) + 1 == 4
