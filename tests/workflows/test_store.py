import errno
import os
import sqlite3
import sys
from contextlib import closing

import numpy as np
import pytest
from ase import Atoms
from workflows.calculators import Spring, dimers

import deltapes as dp
from deltapes.units import HARTREE
from deltapes.workflows import LabelStore, PySCF

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX locks and limits")


def hydroxyls(*lengths):
    return [Atoms("OH", [(0, 0, 0), (0, 0, r)], info={"multiplicity": 2}) for r in lengths]


def as_version_1(path, change, *values):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("ALTER TABLE points DROP COLUMN version")
        database.execute("ALTER TABLE points DROP COLUMN dipole")
        database.execute("PRAGMA user_version = 1")
        database.execute(f"UPDATE points SET {change}", values)


def test_earlier_labels_are_kept_unless_their_scf_was_unstable(tmp_path, monkeypatch):
    pytest.importorskip("pyscf")
    frames, path = hydroxyls(2.2, 0.95, 1.0), tmp_path / "labels"
    right = dp.label(frames, "HF/6-31G", path, workers=1)
    as_version_1(path, "energy = ? WHERE number = 1", -75.12741 * HARTREE)
    with pytest.warns(UserWarning, match="1 of 3 earlier labels"):
        dp.label(frames[1:], "HF/6-31G", path, workers=1)
    assert "2 labelled, 0 failed, 1 waiting" in str(LabelStore(path))
    monkeypatch.delattr(PySCF, "_first_solution")  # Checked labels need no SCF again.
    dp.label(frames[1:], "HF/6-31G", path, workers=1)
    monkeypatch.undo()
    assert dp.label(frames, "HF/6-31G", path, workers=1).energies == pytest.approx(right.energies)


@pytest.mark.parametrize("fault", ["energy = energy + 0.01", "forces = zeroblob(48)"])
def test_no_label_joins_wrong_earlier_ones(tmp_path, fault):
    pytest.importorskip("pyscf")
    dp.label(hydroxyls(1.05), "HF/6-31G", path := tmp_path / "labels")
    as_version_1(path, fault)
    for _ in range(2):
        with pytest.raises(dp.DataError, match="wrong labels from an earlier version"):
            dp.label(hydroxyls(0.95), "HF/6-31G", path)
    assert len(LabelStore(path).dataset()) == 1


@posix
def test_a_disk_without_locks_works_also_after_a_kill(tmp_path, monkeypatch):
    def fail(*arguments):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.lockf", fail)
    (left_behind := tmp_path / "labels.lock").mkdir()
    os.utime(left_behind, (0, 0))
    assert len(dp.label(dimers(0.9, 1.1), Spring(tmp_path), tmp_path / "labels", workers=1)) == 2
    assert not left_behind.exists()


@posix
def test_a_full_disk_is_one_error_and_loses_nothing(tmp_path):
    import resource

    path, frames = tmp_path / "labels", dimers(*np.linspace(0.8, 1.4, 300))
    dp.label(frames[:2], Spring(tmp_path), path, workers=1)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size, limits[1]))
    try:
        with pytest.raises(OSError, match="the disk is full"):
            dp.label(frames, Spring(tmp_path), path, workers=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "2 labelled, 0 failed" in str(LabelStore(path))


def test_a_full_scratch_disk_is_not_held_against_the_point(tmp_path):
    class Cramped(Spring):
        def calculate(self, *arguments):
            raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(OSError, match="scratch files is full"):
        dp.label(dimers(0.9), Cramped(tmp_path), tmp_path / "labels")
    assert "0 failed, 1 waiting" in str(LabelStore(tmp_path / "labels"))
