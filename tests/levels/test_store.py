import errno
import sys
import threading
import time
import warnings

import numpy as np
import pytest
from ase import Atoms
from levels.calculators import Spring, chains, dimers, finished

import deltapes as dp
from deltapes.levels import journal
from deltapes.levels.store import Point
from deltapes.units import HARTREE
from deltapes.workflows import LabelStore, PySCF, label_clusters

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX locks and limits")


def hydroxyls(*lengths):
    return [Atoms("OH", [(0, 0, 0), (0, 0, r)], info={"multiplicity": 2}) for r in lengths]


def as_version(version, path, change=lambda entry: None):
    """Let a store's labels be those of an earlier version, with a change to each entry."""
    entries = [entry for entry in journal.read(path).entries if entry["energy"] is not None]
    for entry in entries:
        entry["version"] = version
        change(entry)
    journal.rewrite(path, entries)


def shift_energy(entry):
    entry["energy"] += 0.01


def shift_forces(entry):
    entry["forces"][0][2] += 0.01


LENGTHS = [0.8, 0.9, 1.1]


@pytest.fixture
def store(tmp_path):
    dp.label(dimers(*LENGTHS), Spring(tmp_path), tmp_path / "labels", workers=1)
    return LabelStore(tmp_path / "labels")


def numbers(data):
    return data.positions.tolist(), data.energies.tolist(), data.forces.tolist(), data.charge


def flipped(whole, place, bit=0):
    return whole[:place] + bytes([whole[place] ^ 1 << bit]) + whole[place + 1 :]


def relabelled(store):
    """Label the frames again, and return their numbers and the lengths that were computed."""
    folder = store.path.parent
    (folder / "finished").write_text("", encoding="utf-8")
    with pytest.warns(UserWarning, match="is damaged.* It is mended"):
        data = dp.label(dimers(*LENGTHS), Spring(folder), store.path, workers=1)
    assert "damaged" not in str(store)
    return numbers(data), finished(folder)[0]


def test_a_flipped_bit_anywhere_is_found_and_costs_one_label_at_most(store):
    whole, right = store.path.read_bytes(), numbers(store.dataset())
    labels = list(zip(*right[:3], strict=True))
    line_ends = [place for place, byte in enumerate(whole) if byte == ord("\n")]
    for place in [*range(0, len(whole), 3), *line_ends]:
        store.path.write_bytes(flipped(whole, place, place % 8))
        with pytest.warns(UserWarning, match="is damaged") as caught:
            left = numbers(store.dataset(skip_damaged=True))
        lost = [n for n in range(3) if f"its frame {n}" in str(caught[0].message)]
        kept = [label for n, label in enumerate(labels) if n not in lost]
        assert list(zip(*left[:3], strict=True)) == kept


@pytest.mark.parametrize(("line", "lost"), [(0, []), (2, []), (8, [0.8]), (10, [0.9]), (12, [1.1])])
def test_labelling_mends_a_store_and_computes_only_what_was_lost(store, line, lost):
    right = numbers(store.dataset())
    lines = store.path.read_bytes().split(b"\n")
    lines[line] = flipped(lines[line], 30)
    store.path.write_bytes(b"\n".join(lines))
    if lost:
        with pytest.raises(dp.DataError, match=f"labels of its frame {LENGTHS.index(*lost)}"):
            store.dataset()
    assert relabelled(store) == (right, lost)


def test_a_store_that_is_cut_anywhere_is_refused(store):
    whole = store.path.read_bytes()
    for size in range(0, len(whole) - 1, 3):
        store.path.write_bytes(whole[:size])
        with pytest.raises(dp.DataError, match="damaged" if size else "no labels"):
            store.dataset()


@pytest.mark.parametrize(("lines", "lost"), [(11, [1.1]), (9, [0.9, 1.1]), (3, LENGTHS)])
def test_a_cut_store_keeps_the_labels_before_the_cut(store, lines, lost):
    right = numbers(store.dataset())
    store.path.write_bytes(b"".join(store.path.read_bytes().splitlines(True)[:lines]))
    assert relabelled(store) == (right, lost)


def test_a_store_without_its_first_block_still_knows_its_settings(store):
    right = numbers(store.dataset())
    store.path.write_bytes(bytes(512) + store.path.read_bytes()[512:])
    with pytest.raises(dp.DataError, match=r"k was 2\.0"):
        dp.label(dimers(1.3), Spring(store.path.parent, k=3.0), store.path)
    assert relabelled(store) == (right, [])


@pytest.mark.filterwarnings("error")
def test_a_write_that_was_cut_short_is_no_damage(store):
    whole = store.path.read_bytes()
    store.path.write_bytes(whole + b"\n" + whole.splitlines()[-1][:50])
    dp.label(dimers(1.3), Spring(store.path.parent), store.path)
    assert store.dataset().positions[:, 1, 2].tolist() == [*LENGTHS, 1.3]


@pytest.mark.filterwarnings("error")
def test_windows_line_ends_are_no_damage(store):
    right = numbers(store.dataset())
    store.path.write_bytes(store.path.read_bytes().replace(b"\n", b"\r\n"))
    assert numbers(store.dataset()) == right
    dp.label(dimers(1.3), Spring(store.path.parent), store.path)
    assert len(store.dataset()) == 4


def test_a_store_of_a_later_version_is_refused(store):
    store.path.write_bytes(journal._header_line(journal.Header(0, 0, version=5)))
    with pytest.raises(dp.DataError, match="a newer deltapes wrote it"):
        dp.label(dimers(1.3), Spring(store.path.parent), store.path)


def test_several_writers_and_a_reader_share_a_store(store):
    def write(lengths):
        for length in lengths:
            dp.label(dimers(length), Spring(store.path.parent), store.path, workers=1)

    parts = np.linspace(1.2, 1.5, 24).reshape(3, -1)
    writers = [threading.Thread(target=write, args=[part]) for part in parts]
    with warnings.catch_warnings(action="error"):
        for writer in writers:
            writer.start()
        while any(writer.is_alive() for writer in writers):
            assert len(store.dataset()) >= 3
            time.sleep(0.01)
    assert sorted(store.dataset().positions[:, 1, 2]) == [*LENGTHS, *parts.ravel()]
    assert [point.number for point in store.points().values()] == list(range(27))


def test_earlier_labels_are_kept_unless_their_scf_was_unstable(tmp_path, monkeypatch):
    pytest.importorskip("pyscf")
    frames, path = hydroxyls(2.2, 0.95, 1.0), tmp_path / "labels"
    right = dp.label(frames, "HF/6-31G", path, workers=1)
    unstable = {"energy": -75.12741 * HARTREE}
    as_version(1, path, lambda entry: entry.update(unstable if entry["number"] == 0 else {}))
    with pytest.warns(UserWarning, match="1 of 3 earlier labels"):
        dp.label(frames[1:], "HF/6-31G", path, workers=1)
    assert "2 labelled, 0 failed, 1 waiting" in str(LabelStore(path))
    # Checked labels need no SCF again.
    monkeypatch.delattr("deltapes.levels.pyscf.calculation.Calculation.first_solution")
    dp.label(frames[1:], "HF/6-31G", path, workers=1)
    monkeypatch.undo()
    assert dp.label(frames, "HF/6-31G", path, workers=1).energies == pytest.approx(right.energies)


@pytest.mark.parametrize("fault", [shift_energy, shift_forces])
def test_no_label_joins_wrong_earlier_ones(tmp_path, fault):
    pytest.importorskip("pyscf")
    dp.label(hydroxyls(1.05), "HF/6-31G", path := tmp_path / "labels")
    as_version(1, path, fault)
    for _ in range(2):
        with pytest.raises(dp.DataError, match="wrong labels from an earlier version"):
            dp.label(hydroxyls(0.95), "HF/6-31G", path)
    assert len(LabelStore(path).dataset()) == 1


def test_earlier_labels_that_lack_a_basis_function_are_computed_again(tmp_path):
    pytest.importorskip("pyscf")
    frames, path = chains(0.7, 0.3), tmp_path / "labels"
    right = dp.label(frames, "HF/6-31++G", path, workers=1, forces=False).energies
    as_version(3, path, lambda entry: entry["number"] == 1 and shift_energy(entry))
    with pytest.warns(UserWarning, match="1 of 2 earlier labels .* lack a basis function"):
        again = dp.label(frames, "HF/6-31++G", path, workers=1, forces=False).energies
    assert again == pytest.approx(right, abs=1e-5)


@pytest.mark.parametrize(
    ("run", "frames", "level"),
    [
        (label_clusters, Atoms("He2", [(0, 0, 0), (0, 0, 3)]), "STO-3G"),
        (dp.label, dimers(0.74), "ccECP-cc-pVDZ"),
    ],
)
def test_no_label_joins_those_that_pyscf_2_15_0_got_wrong(tmp_path, run, frames, level):
    pytest.importorskip("pyscf")
    calculator, path = PySCF(f"SVWN5/{level}", grid=0), tmp_path / "labels"
    run(frames, calculator, path)
    as_version(3, path, shift_forces)
    with pytest.raises(dp.DataError, match=r"wrong labels .* before 2\.15\.1"):
        run(frames, calculator, path)


@posix
def test_a_disk_without_locks_works_also_after_a_kill(tmp_path, monkeypatch):
    def fail(*arguments):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.lockf", fail)
    (left_behind := tmp_path / "labels.lock").mkdir()
    monkeypatch.setattr(journal, "PATIENCE", 0.05)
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


def test_every_entry_has_the_fields_that_the_manual_lists():
    entry = Point(0, np.zeros((2, 3)), {}).entry({})
    assert {entry[name] for name in ("energy", "forces", "dipole", "error")} == {None}
