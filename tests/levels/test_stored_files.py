import shutil
import sqlite3
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from ase.calculators.emt import EMT
from surfaces import labelled

import deltapes as dp
from deltapes.workflows import LabelStore


def stored_file(version):
    return Path(__file__).with_name(f"version-{version}.labels")


@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_a_store_of_each_version_opens_and_goes_on(tmp_path, version):
    path = shutil.copy(stored_file(version), tmp_path)
    stored = LabelStore(path).dataset()
    np.testing.assert_allclose(
        stored.forces, [EMT().get_forces(atoms) for atoms in stored], atol=1e-9
    )
    dp.label([*stored, labelled(seed=1).atoms(0)], EMT(), path, workers=1)
    assert len(LabelStore(path).dataset()) == len(stored) + 1 == 4
    np.testing.assert_array_equal(LabelStore(path).dataset().energies[:3], stored.energies)


def test_an_old_store_opens_where_sqlite_takes_its_options_by_keyword(monkeypatch):
    connect = sqlite3.connect  # Python 3.15 takes nothing by position but the file.
    monkeypatch.setattr(sqlite3, "connect", lambda file, **options: connect(file, **options))
    assert len(LabelStore(stored_file(3)).dataset()) == 3


def test_a_damaged_old_store_gives_its_own_geometries_or_a_data_error(tmp_path):
    whole, store = stored_file(3).read_bytes(), LabelStore(tmp_path / "labels")
    right, opened = LabelStore(stored_file(3)).dataset().positions, 0
    for place in np.flatnonzero(np.frombuffer(whole, np.uint8))[::5]:
        store.path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        with suppress(dp.DataError), warnings.catch_warnings(action="ignore"):
            np.testing.assert_allclose(store.dataset().positions, right, atol=1e-8, rtol=0)
            opened += 1
    assert opened
