import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from ase.calculators.calculator import Calculator
from ase.calculators.emt import EMT
from ase.calculators.mixing import SumCalculator
from levels.calculators import Spring, dimers, finished
from surfaces import Springs, labelled

import deltapes as dp
from deltapes.data.quantities import DIPOLES, QUANTITIES, Axis
from deltapes.levels.level import CalculatorLevel, Level
from deltapes.levels.workers import attempt, in_scratch_folder
from deltapes.workflows import LabelStore

LENGTHS = np.array([0.8, 0.9, 1.1, 1.2, 1.3, 1.4])


@pytest.fixture
def run(tmp_path):
    def run(*lengths, k=2.0, workers=1, **options):
        frames, path = dimers(*lengths), tmp_path / "labels"
        return dp.label(frames, Spring(tmp_path, k), path, workers=workers, **options)

    return run


def assert_right(data, lengths):
    np.testing.assert_array_equal(data.positions[:, 1, 2], lengths)
    np.testing.assert_allclose(data.energies, -30 + (np.array(lengths) - 1) ** 2, rtol=1e-15)
    np.testing.assert_allclose(data.forces[:, 0, 2], 2 * (np.array(lengths) - 1), rtol=1e-15)


def test_a_store_grows_round_after_round_and_computes_nothing_twice(run, tmp_path):
    assert_right(run(0.8, 0.9, 0.8), [0.8, 0.9, 0.8])
    assert_right(run(1.2, 0.9), [1.2, 0.9])
    assert_right(run(1.2 + 1e-12), [1.2])
    assert finished(tmp_path)[0] == [0.8, 0.9, 1.2]
    assert_right(LabelStore(tmp_path / "labels").dataset(), [0.8, 0.9, 1.2])


def test_a_second_run_keeps_the_points_that_the_first_waits_for(run, tmp_path):
    class Interrupted(Spring):
        def calculate(self, *arguments):
            run(1.4)
            super().calculate(*arguments)

    Interrupted.__name__ = "Spring"
    assert_right(dp.label(dimers(0.8), Interrupted(tmp_path), tmp_path / "labels"), [0.8])
    assert_right(LabelStore(tmp_path / "labels").dataset(), [0.8, 1.4])


def test_a_killed_script_resumes_and_needs_no_main_guard(tmp_path):
    (tmp_path / "script.py").write_text(f"""
import sys
sys.path.append({str(Path(__file__).parents[1])!r})
import deltapes as dp
from levels.calculators import Spring, dimers

class Mine(Spring):
    pass

dp.label(dimers(*{LENGTHS.tolist()}), Mine("."), "labels", workers=int(sys.argv[1]))
""")
    (tmp_path / "once-1.2").touch()
    command, store = [sys.executable, "script.py"], LabelStore(tmp_path / "labels")
    assert subprocess.run([*command, "1"], cwd=tmp_path).returncode == -9
    assert "3 labelled, 0 failed, 3 waiting" in str(store)
    subprocess.run([*command, "2"], cwd=tmp_path, check=True)
    assert_right(store.dataset(), LENGTHS)
    lengths, processes = finished(tmp_path)
    assert (sorted(lengths), len(set(processes))) == (list(LENGTHS), 3)


def test_local_workers_may_die(run, tmp_path):
    (tmp_path / "once-0.9").touch()
    (tmp_path / "die-1.3").touch()
    with pytest.warns(UserWarning, match=r"1 of 6 frames failed .*\(4\).* worker died"):
        assert_right(run(*LENGTHS, workers=2), np.delete(LENGTHS, 4))
    assert sorted(finished(tmp_path)[0]) == list(np.delete(LENGTHS, 4))


def test_a_cluster_survives_a_killed_worker_and_gives_the_local_labels(run, tmp_path):
    distributed = pytest.importorskip("distributed")
    (tmp_path / "once-1.2").touch()
    (tmp_path / "die-1.5").touch()
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with (
        distributed.LocalCluster(
            host="127.0.0.1", scheduler_kwargs={"allowed_failures": 1}, **options
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        remote = run(*LENGTHS, workers=None, client=client)
        with pytest.warns(UserWarning, match="worker died"):
            assert len(run(1.4, 1.5, workers=None, client=client)) == 1
    assert not (tmp_path / "once-1.2").exists()
    local = dp.label(dimers(*LENGTHS), Spring(tmp_path), tmp_path / "local", workers=1)
    for name in "positions", "energies", "forces":
        np.testing.assert_array_equal(getattr(remote, name), getattr(local, name))


def test_failed_points_are_recorded_left_out_and_retried_on_request(run, tmp_path):
    faults = [tmp_path / "fail-0.9", tmp_path / "nan-1.1"]
    for fault in faults:
        fault.touch()
    with pytest.warns(UserWarning, match=r"2 of 4 .*\(1, 2\).* SCFError: no convergence"):
        assert_right(run(*LENGTHS[:4]), [0.8, 1.2])
    assert [x[1, 2] for x, _ in LabelStore(tmp_path / "labels").failures()] == [0.9, 1.1]
    for fault in faults:
        fault.unlink()
    with pytest.warns(UserWarning, match="2 of 4"):
        run(*LENGTHS[:4])
    assert_right(run(*LENGTHS[:4], retry=True), LENGTHS[:4])


def test_a_run_that_labels_nothing_is_an_error_and_binds_no_settings(run, tmp_path):
    (tmp_path / "fail-0.9").touch()
    with pytest.raises(dp.DataError, match=r"no frame of 1 .* no convergence"):
        run(0.9, k=5.0)
    (tmp_path / "fail-0.9").unlink()
    assert_right(run(0.9), [0.9])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"k": 3.0}, "k was 2.0 and is now 3.0"),
        ({"charge": 1}, "charge was 0 and is now 1"),
        ({"multiplicity": 3}, "multiplicity was 1 and is now 3"),
        ({"forces": False}, "forces was True and is now False"),
    ],
)
def test_other_settings_are_refused(run, tmp_path, change, message):
    run(0.9)
    with pytest.raises(dp.DataError, match=message):
        run(0.9, 1.1, **change)
    assert "1 labelled, 0 failed, 0 waiting" in str(LabelStore(tmp_path / "labels"))


def test_a_calculator_without_parameters_is_known_by_its_energy(tmp_path):
    data, water, path = labelled(frames=4), molecule("H2O"), tmp_path / "labels"
    dp.label(data[:2], Springs(water), path)
    np.testing.assert_allclose(dp.label(data, Springs(water), path).forces, data.forces)
    with pytest.raises(dp.DataError, match="other settings: its first energy"):
        dp.label(data, Springs(water, stiffness=1.1), path)
    with pytest.raises(dp.DataError, match="calculator was 'PotentialCalculator'"):
        dp.label(data, EMT(), path)


class Witness(Calculator):
    """Its energy spells the charge and the unpaired electrons that it was told of."""

    implemented_properties = ("energy",)

    def calculate(self, atoms, properties, system_changes):
        charge, unpaired = atoms.get_initial_charges(), atoms.get_initial_magnetic_moments()
        self.results = {"energy": 10 * charge.sum() + unpaired.sum()}


@pytest.mark.parametrize(
    ("frames", "options", "expected"),
    [
        (molecule("O2"), {}, (0, 3)),
        (molecule("O2"), {"multiplicity": 1}, (0, 1)),
        (molecule("H2O"), {"charge": -1}, (-1, 2)),
        (labelled(frames=2).replace(charge=2, multiplicity=3), {}, (2, 3)),
    ],
)
def test_charge_and_spin_reach_the_calculator(tmp_path, frames, options, expected):
    data = dp.label(frames, Witness(), tmp_path / "labels", forces=False, workers=1, **options)
    assert (data.charge, data.multiplicity, data.forces) == (*expected, None)
    assert data.energies[0] == 10 * expected[0] + expected[1] - 1


def test_a_calculator_that_cannot_be_copied_stays_in_this_process(tmp_path, monkeypatch):
    monkeypatch.setenv("DELTAPES_NUM_THREADS", "2")
    calculator = Spring(tmp_path)
    calculator.lock = threading.Lock()
    with pytest.raises(dp.DataError, match="cannot be copied"):
        dp.label(dimers(*LENGTHS), calculator, tmp_path / "labels", workers=2)
    assert_right(dp.label(dimers(*LENGTHS), calculator, tmp_path / "labels"), LENGTHS)


def test_parallel_points_share_no_folder(tmp_path):
    folders = []

    class Writer(Spring):
        def calculate(self, *arguments):
            folders.append(self.directory)
            super().calculate(*arguments)

    for atoms in dimers(0.9, 1.1):
        both = SumCalculator([Writer(tmp_path), Writer(tmp_path)])
        outcome = in_scratch_folder(
            CalculatorLevel(both), partial(attempt, atoms, ["energy", "forces"])
        )
        assert outcome.labels["energy"] == pytest.approx(-59.98)
    assert len(set(folders)) == 4


@pytest.mark.parametrize(
    ("frames", "calculator", "message"),
    [
        ([], EMT(), "must be Atoms"),
        (np.ones((1, 2, 3)), EMT(), "must be Atoms"),
        (dimers(1, 0), EMT(), "frame 1: .* same place"),
        ([molecule("H2O"), molecule("CO2")], EMT(), "expected the molecule"),
        (Atoms("OH", [(0, 0, 0), (0, 0, 1)]), EMT(), "an ion or a radical"),
        (dimers(1), EMT, "expected an ASE calculator"),
        (dimers(1), Witness(), "forces=False"),
    ],
)
def test_bad_input_is_refused_before_any_file_is_made(tmp_path, frames, calculator, message):
    with pytest.raises(dp.DataError, match=message):
        dp.label(frames, calculator, tmp_path / "labels")
    assert not list(tmp_path.iterdir())


def test_other_files_are_left_alone(run, tmp_path):
    (path := tmp_path / "labels").write_text("a day's work\n")
    with pytest.raises(dp.DataError, match="as a store of labels"):
        run(0.9)
    assert path.read_text() == "a day's work\n"
    path.unlink()
    with closing(sqlite3.connect(path)) as database:
        database.execute("CREATE TABLE points (x)")
    with pytest.raises(dp.DataError, match="another kind of database"):
        run(0.9)


def test_a_radicals_xtb_label_does_not_depend_on_the_point_before(tmp_path):
    pytest.importorskip("tblite")
    directions = np.random.default_rng(0).normal(size=(12, 3))
    bonds = 0.97 * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    frames = [Atoms("OH", [(0, 0, 0), bond]) for bond in bonds]
    data = dp.label(frames, "GFN2-xTB", tmp_path / "oh.labels", multiplicity=2)
    assert np.ptp(data.energies) < 1e-5


def test_a_new_kind_of_level_is_one_class(tmp_path):
    class Doubled(Level):
        name = "twice a spring"

        @property
        def settings(self):
            return super().settings | {"keywords": ("tight", "quiet"), "program": Path("spring")}

        def compute(self, atoms, wanted):
            labels = CalculatorLevel(Spring(tmp_path)).compute(atoms, wanted)
            return {quantity: 2 * value for quantity, value in labels.items()}

    data = dp.label(dimers(0.9, 1.2), Doubled(), tmp_path / "labels", workers=1)
    assert data.level == "twice a spring"
    assert data.energies == pytest.approx([-59.98, -59.92])
    assert data.forces[:, 0, 2] == pytest.approx([-0.4, 0.8])


def test_a_new_row_of_the_quantities_is_labelled_and_stored(tmp_path):
    class Charged(Spring):
        implemented_properties = ("energy", "forces", "charges")

        def calculate(self, atoms, *arguments):
            super().calculate(atoms, *arguments)
            self.results["charges"] = np.array([1, -1]) * atoms.get_distance(0, 1)

    row = replace(DIPOLES, name="charges", axes=(Axis.ATOM,), ase_key="charges", npz_key="Q")
    QUANTITIES.append(row)
    try:
        dp.label(dimers(0.9, 1.2), Charged(tmp_path), tmp_path / "labels", workers=1)
        stored = LabelStore(tmp_path / "labels").dataset().labels["charges"]
    finally:
        QUANTITIES.remove(row)
    assert stored.tolist() == [[0.9, -0.9], [1.2, -1.2]]
