"""Limits of memory and size, bad settings, and disks that are full or cannot lock."""

import errno
import os
import shutil
import subprocess
import sys
import tomllib
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
import pytest
from ase.build import molecule
from packaging.requirements import Requirement
from surfaces import labelled

import deltapes as dp
from deltapes import hdf5, memory
from deltapes.backends.jit import kernel
from deltapes.files import write_geometries

linux = pytest.mark.skipif(sys.platform != "linux", reason="sets Linux's limits on a process")
NAN, GB = float("nan"), 10**9


@pytest.fixture(scope="module")
def water():
    return dp.PIP(4).fit(labelled(frames=100, spread=0.1))


@contextmanager
def limited(name, value):
    import resource

    kind = getattr(resource, name)
    before = resource.getrlimit(kind)
    resource.setrlimit(kind, (value, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(kind, before)


@linux
@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/job/step\n",
            {
                "job/step/memory.max": "max",
                "job/step/memory.current": "1000",
                "job/memory.max": "9000",
                "job/memory.current": "5000",
                "job/memory.stat": "anon 3500\nactive_file 200\ninactive_file 300",
            },
        ),
        (
            "5:cpu,cpuacct:/other\n4:memory:/hidden/in/a/container\n0::/\n",
            {
                "memory/memory.limit_in_bytes": "9000",
                "memory/memory.usage_in_bytes": "5000",
                "memory/memory.stat": "inactive_file 1\ntotal_inactive_file 500",
            },
        ),
    ],
)
def test_a_parent_cgroup_limits_the_memory_less_its_cache(membership, files, tmp_path, monkeypatch):
    for name, text in (files | {"cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n" * (name != "cgroup"), encoding="ascii")
    monkeypatch.setattr(memory, "MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    assert memory.available_memory() == 4500


@linux
@pytest.mark.parametrize(("limit", "usage"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_a_fit_is_refused_under_a_ulimit(limit, usage, water):
    import psutil

    data = labelled("CH3CH2OH", 400)
    with limited(limit, getattr(psutil.Process().memory_info(), usage) + GB // 2):
        assert memory.available_memory() < 0.6 * GB
        with pytest.raises(dp.DataError, match=r"14,752 terms .* and \d+ MB is available"):
            dp.PIP(4).fit(data)


RUNS = {
    "dynamics": lambda model, **given: dp.simulation.dynamics(model, **{"steps": 10} | given),
    "dmc": lambda model, **given: dp.simulation.diffusion_monte_carlo(model, **given),
    "holes": lambda model, **given: dp.analysis.find_holes(model, **given),
    "minimize": lambda model, **given: dp.analysis.minimize(model, **given),
    "modes": lambda model, **given: dp.workflows.sample_modes(
        model, **{"count": 5, "max_energy": 0.5} | given
    ),
    "hot": lambda model, **given: dp.workflows.sample_dynamics(
        model, **{"count": 5, "temperature_K": 300} | given
    ),
    "curve": lambda model, **given: dp.analysis.learning_curve(
        model, labelled(), labelled(), **given
    ),
    "pip": lambda _, **given: dp.PIP(**{"degree": 2} | given).fit(labelled()),
    "network": lambda _, **given: dp.NeuralNet(**given).fit(labelled()),
}
COUNTS = {
    "dynamics": "steps trajectories",
    "dmc": "walkers steps",
    "holes": "samples minimisations",
    "minimize": "steps",
    "modes": "count",
    "hot": "count trajectories",
    "curve": "repeats",
    "pip": "degree",
    "network": "degree steps hidden",
}
SETTINGS = {
    "dynamics": "seed timestep_fs temperature_K damping_fs interval",
    "dmc": "seed timestep_au equilibration snapshot_interval",
    "holes": "seed spreads",
    "minimize": "fmax",
    "modes": "seed max_energy torsions",
    "hot": "seed temperature_K spacing_fs timestep_fs",
    "curve": "seed",
    "pip": "morse_range force_weight ridge max_terms energy_weighting",
    "network": "random_state validation prior learning_rate",
}


def cases(*tables):
    return [(run, name) for table in tables for run in table for name in table[run].split()]


@pytest.mark.parametrize(("run", "name"), cases(COUNTS))
def test_an_absurd_count_meets_a_stated_limit(run, name, water):
    with pytest.raises(dp.DataError, match=rf"{name}.* must be at most [\d,]+, not 10,000,000,000"):
        RUNS[run](water, **{name: 10**10})


@pytest.mark.parametrize(("run", "name"), cases(COUNTS, SETTINGS))
def test_a_bad_setting_is_named(run, name, water):
    for value in (-1, NAN, float("inf")):
        with pytest.raises(dp.DataError, match=name):
            RUNS[run](water, **{name: value})


@pytest.mark.parametrize(
    ("run", "given"),
    [
        ("dynamics", {"steps": 10**6, "trajectories": 1000}),
        ("dmc", {"walkers": 10**7}),
        ("dmc", {"walkers": 10**4, "steps": 10**5, "snapshot_interval": 1}),
        ("holes", {"samples": 10**7}),
        ("modes", {"count": 10**7}),
        ("hot", {"count": 10**7}),
        ("network", {"hidden": (10**4, 10**4)}),
    ],
)
def test_a_run_that_outgrows_the_memory_is_refused(run, given, water, monkeypatch):
    monkeypatch.setattr(memory, "available_memory", lambda: GB)
    with pytest.raises(dp.DataError, match=r"GB of memory, and 1\.0 GB is available"):
        RUNS[run](water, **given)


def test_a_full_basis_of_buckminsterfullerene_is_refused(monkeypatch):
    monkeypatch.setattr(memory, "available_memory", lambda: 1000 * GB)
    cage, moves = molecule("C60"), np.random.default_rng(0).normal(0, 0.02, (3, 60, 3))
    data = dp.Dataset(cage.numbers, cage.positions + moves, np.sum(moves**2, axis=(1, 2)))
    with pytest.raises(dp.DataError, match=r"45 atoms.*1,770"):
        dp.PIP(2, check_labels=False).fit(data)


def test_a_small_file_that_unpacks_to_petabytes_is_refused(water, tmp_path):
    water.save(path := tmp_path / "model.h5")
    with h5py.File(path, "r+") as file:
        file.create_dataset("probe_more", (10**8, 10**7), float, chunks=(100, 100))
    with pytest.raises(dp.DataError, match=r"model\.h5: reading it needs 8,000,000\.0 GB"):
        dp.load(path)


@linux
@pytest.mark.parametrize(
    "name", ["model.h5", "walk.h5", "a.traj", "a.xyz", "a.png", "a.pdf", "a.svg", "a.c"]
)
def test_a_full_disk_gives_one_error_and_leaves_what_was_there(name, water, tmp_path):
    images = dp.simulation.dynamics(water, steps=30, temperature_K=300).images()
    write = {
        "model.h5": water.save,
        "walk.h5": lambda path: RUNS["dmc"](water, walkers=20, steps=20, checkpoint=path),
        "a.traj": lambda path: write_geometries(path, images),
        "a.xyz": lambda path: write_geometries(path, images),
        "a.c": lambda path: dp.export(water, path),
    }.get(name, water.evaluate(labelled()).plot)
    write(path := tmp_path / name)
    if name == "walk.h5":
        write = lambda path: RUNS["dmc"](water, walkers=20, steps=30, checkpoint=path)  # noqa: E731
    whole = path.read_bytes()
    for room in (0, len(whole) - 100):
        with pytest.raises(OSError, match=f"cannot write .*{name}") as caught:  # noqa: SIM117
            with limited("RLIMIT_FSIZE", room):
                write(path)
        assert caught.value.errno in (errno.EFBIG, None)
        assert list(tmp_path.iterdir()) == [path]
        assert path.read_bytes() == whole


@linux
def test_files_open_where_a_lock_is_refused(water, tmp_path):
    import fcntl

    water.save(path := tmp_path / "model.h5")
    with path.open("rb") as holder:
        fcntl.flock(holder, fcntl.LOCK_EX)
        assert hdf5.format_of(path) == hdf5.MODEL
        assert dp.load(path).n_terms_ == water.n_terms_
        water.save(path, "again")
    assert dp.load(path).note == "again"


def test_a_checkpoint_and_a_model_are_told_apart(water, tmp_path):
    water.save(model := tmp_path / "model.h5")
    RUNS["dmc"](water, walkers=20, steps=20, checkpoint=(walk := tmp_path / "walk.h5"))
    with pytest.raises(dp.DataError, match="a checkpoint, not a model"):
        dp.load(walk)
    with pytest.raises(dp.DataError, match="a model, not a checkpoint"):
        RUNS["dmc"](water, checkpoint=model)


@pytest.mark.parametrize("name", ["pes.c", "pes.f90", "pes.F90"])
def test_a_note_stays_text_under_the_preprocessor(name, water, tmp_path):
    compiler = "gcc" if name.endswith("c") else "gfortran"
    if shutil.which(compiler) is None:
        pytest.skip(f"needs {compiler}")
    water.save(tmp_path / "a.h5", "jobs/*.log, it's in C:\\runs\\\nwhy??/\n\"Gödel\\ \n#error /*")
    dp.export(dp.load(tmp_path / "a.h5"), tmp_path / name)
    source = (tmp_path / name).read_text(encoding="ascii")
    assert "jobs/ *.log, it's in C:\\runs\\" in source
    command = [compiler, "-Werror", "-fsyntax-only", name] + ["-std=c99", "-Wcomment"] * (
        compiler == "gcc"
    )
    subprocess.run(command, cwd=tmp_path, check=True)


def test_dynamics_takes_isotopes(water):
    start = dp.analysis.minimize(water)
    start.positions[1] *= 1.02
    heavy = start.copy()
    heavy.set_masses([15.999, 2.014, 2.014])
    given = dp.simulation.dynamics(water, start, steps=20, masses={"H": 2.014})
    own, light = (dp.simulation.dynamics(water, atoms, steps=20) for atoms in (heavy, start))
    np.testing.assert_allclose(given.positions, own.positions, atol=1e-12)
    assert np.abs(given.positions - light.positions).max() > 1e-4
    assert given.images()[-1].get_masses()[1] == 2.014


@linux
@pytest.mark.parametrize("fault", ["a full disk", "a cut index", "cut code"])
def test_a_kernel_that_could_not_be_cached_is_right_in_the_next_run(fault, tmp_path):
    def compiled(factor):
        source = f"def scaled(x):\n    return {factor} * x\n"
        if not module.exists() or module.read_text(encoding="ascii") != source:
            module.write_text(source, encoding="ascii")
        names = {"__name__": "builtins"}
        exec(compile(source, module, "exec"), names)
        return kernel(names["scaled"])

    module = tmp_path / "scaling.py"
    first = compiled(2)
    assert first(1.0) == 2
    (index,) = Path(first._cache.cache_path).glob("*.nbi")
    (code,) = index.parent.glob("*.nbc")
    if fault == "a full disk":
        newer = compiled(300)
        with limited("RLIMIT_FSIZE", index.stat().st_size + 200):  # Room for the index alone.
            assert newer(1.0) == 300
    else:
        assert compiled(300)(1.0) == 300
        os.truncate(index if fault == "a cut index" else code, 40)
    assert compiled(300)(1.0) == 300
    cached = compiled(300)
    assert cached(1.0) == 300 and cached.stats.cache_hits


@pytest.mark.parametrize(
    ("system", "machine", "has_build"),
    [
        ("linux", "x86_64", True),
        ("linux", "aarch64", True),
        ("linux", "ppc64le", False),
        ("darwin", "x86_64", False),
        ("darwin", "arm64", False),
        ("win32", "AMD64", False),
    ],
)
def test_the_pyscf_extra_asks_for_dispersion_only_where_it_is_built(system, machine, has_build):
    text = (Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8")
    extra = map(Requirement, tomllib.loads(text)["project"]["optional-dependencies"]["pyscf"])
    platform = {"sys_platform": system, "platform_machine": machine}
    wanted = {
        each.name: each for each in extra if not each.marker or each.marker.evaluate(platform)
    }
    assert ("pyscf-dispersion" in wanted) == has_build
    assert "2.15.0" not in wanted["pyscf"].specifier


def test_the_blas_threads_wait_is_set_before_numpy_loads_and_a_users_is_kept():
    code = "import os, sys, deltapes; print(os.environ[sys.argv[1]], 'numpy' in sys.modules)"
    name = "OPENBLAS_THREAD_TIMEOUT"
    others = {key: value for key, value in os.environ.items() if key != name}
    for given, expected in ({}, b"18"), ({name: "25"}, b"25"):
        output = subprocess.check_output([sys.executable, "-c", code, name], env=others | given)
        assert output.split() == [expected, b"False"]
