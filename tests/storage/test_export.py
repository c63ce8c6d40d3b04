import shutil
import subprocess

import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from ase.calculators.emt import EMT
from surfaces import Springs, labelled

import deltapes as dp
from deltapes import PIP, DeltaModel
from deltapes.cli import main
from deltapes.units import BOHR, HARTREE

pytestmark = pytest.mark.filterwarnings("ignore::deltapes.ExtrapolationWarning")

COMPILERS = {".c": ["gcc", "-std=c99"], ".f90": ["gfortran", "-std=f2003"]}
CALLERS = {
    ".c": """#include <stdio.h>
int pes_energy(const double *, double *, double *);
int main(void) {
  for (double x[SIZE], g[SIZE], e;;) {
    for (int i = 0; i < SIZE; i++) if (scanf("%lf", x + i) != 1) return 0;
    printf("%d ", pes_energy(x, &e, g));
    printf("%.17g", e);
    for (int i = 0; i < SIZE; i++) printf(" %.17g", g[i]);
    puts("");
  }
}
""",
    ".f90": """program caller
  use pes_surface
  real(kind(1d0)) :: x(SIZE), g(SIZE), e
  logical :: outside
  do
    read(*, *, iostat=i) x
    if (i /= 0) exit
    call pes_energy(x, e, g, outside)
    print '(i1, 99es27.17e3)', merge(1, 0, outside), e, g
  end do
end program
""",
}


@pytest.fixture(params=COMPILERS)
def suffix(request):
    if not shutil.which(COMPILERS[request.param][0]):
        pytest.skip(f"needs {COMPILERS[request.param][0]}")
    return request.param


def run(*sources, given=""):
    folder = sources[0].parent
    strict = ["-O2", "-Wall", "-Wextra", "-pedantic", "-Werror"]
    command = [*COMPILERS[sources[0].suffix], *strict, *sources, "-lm", "-o", "program"]
    subprocess.run(command, cwd=folder, check=True)
    return subprocess.run([folder / "program"], input=given, capture_output=True, text=True)


def compiled(model, path, x, **options):
    dp.export(model, path, driver=False, **options)
    (caller := path.with_stem("caller")).write_text(
        CALLERS[path.suffix].replace("SIZE", str(x[0].size))
    )
    given = "".join(" ".join(map(repr, frame.ravel().tolist())) + "\n" for frame in x)
    rows = np.loadtxt(run(path, caller, given=given).stdout.splitlines())
    return rows[:, 0].astype(bool), rows[:, 1], rows[:, 2:].reshape(x.shape)


@pytest.fixture(scope="module")
def models(ethanol):
    methanol, curve = labelled("CH3OH", 80), labelled("H2", 40)
    cluster = labelled(Atoms("He2Ne2", [(1, 0, 0), (-1, 0, 0), (0, 1, 1.4), (0, -1, 1.4)]), 300)
    network = dp.NeuralNet((4, 3))
    return {
        "ethanol": ethanol,
        "force field": DeltaModel(dp.ForceField().fit(methanol), PIP(2)).fit(methanol),
        "harmonic": dp.ForceField(bonds="harmonic").fit(labelled("C2H2", 40)),
        "network": DeltaModel(dp.Coulomb(), network).fit(labelled(frames=40)),
        "distances": DeltaModel(dp.Coulomb(), network).fit(curve),
        "sum": PIP(3).fit(cluster) + PIP(2).fit(labelled(cluster.atoms(0)[::-1], 40)),
    }


@pytest.mark.parametrize(
    "kind", ["ethanol", "force field", "harmonic", "network", "distances", "sum"]
)
def test_compiled_code_agrees_with_python_near_the_data_and_far(models, kind, suffix, tmp_path):
    model = models[kind]
    spreads = np.geomspace(0.01, 0.6, 200)[:, None, None]
    x = np.random.default_rng(0).normal(model.molecule.positions, spreads)
    outside, energies, gradients = compiled(model, tmp_path / f"pes{suffix}", x)
    expected, forces = model.energy_and_forces(x)
    np.testing.assert_allclose(energies, expected, rtol=0, atol=1e-9)
    np.testing.assert_allclose(gradients, -forces, rtol=1e-8, atol=1e-8)
    assert not outside[0]
    assert outside[-20:].any()


def test_a_reaction_agrees_with_python_as_its_fragments_part(suffix, tmp_path):
    model = dp.pretrained("h3-focal")
    x = np.random.default_rng(0).normal([[0, 0, 0], [0, 0, 0.75], [0, 0.5, 1]], 0.05, (60, 3, 3))
    x[:, 2, 2] += np.geomspace(0.7, 60, len(x))
    outside, energies, gradients = compiled(model, tmp_path / f"pes{suffix}", x)
    expected, forces = model.energy_and_forces(x)
    np.testing.assert_allclose(energies, expected, rtol=0, atol=1e-9)
    np.testing.assert_allclose(gradients, -forces, rtol=1e-7, atol=1e-8)
    assert not outside.any()


@pytest.mark.parametrize("suffix", [".c"], indirect=True)  # It is long, and slow to compile.
def test_a_cluster_agrees_with_python_where_it_is_switched_and_guarded(suffix, tmp_path):
    trimer = molecule("H2O") + molecule("H2O") + molecule("H2O")
    trimer.positions += np.repeat([(0, 0, 0), (3, 0, 0.5), (1.5, 3.5, -1)], 3, axis=0)
    model, rng = dp.pretrained("water").on(trimer), np.random.default_rng(0)
    shifts = rng.normal(0, 1.0, (100, 3, 3)).repeat(3, axis=1)
    x = rng.normal(trimer.positions + shifts, 0.03)
    outside, energies, gradients = compiled(model, tmp_path / f"pes{suffix}", x)
    expected, forces = model.energy_and_forces(x)
    np.testing.assert_allclose(energies, expected, rtol=0, atol=1e-9)
    np.testing.assert_allclose(gradients, -forces, rtol=1e-8, atol=1e-8)
    assert 0.05 < outside.mean() < 0.95


def test_atomic_units(methanol, suffix, tmp_path):
    model, data = methanol
    _, energies, gradients = compiled(
        model, tmp_path / f"pes{suffix}", data.positions / BOHR, atomic_units=True
    )
    expected, forces = model.energy_and_forces(data)
    np.testing.assert_allclose(energies * HARTREE, expected, rtol=0, atol=1e-9)
    np.testing.assert_allclose(gradients * HARTREE / BOHR, -forces, atol=1e-9)
    assert "Units: hartree and bohr" in (tmp_path / f"pes{suffix}").read_text()


def test_the_driver_checks_and_users_text_stays_text(suffix, tmp_path):
    text = "*/ boom(); \\\nstop 7 ??/\r\n#error $name & Δ\0 \\"
    PIP(3).fit(labelled().replace(level=text, source=text)).save(tmp_path / "water.h5", note=text)
    path = tmp_path / f"2 my-water{suffix}"
    assert main(["export", str(tmp_path / "water.h5"), str(path)]) == 0
    source = path.read_text()
    assert "Atom order: 1:O 2:H 3:H" in source
    assert "my_water_energy" in source
    assert (result := run(path)).returncode == 0
    assert result.stdout.startswith("OK")
    path.write_text(source.replace("exp(", "0.9 * exp("))
    assert (result := run(path)).returncode == 1
    assert result.stdout.startswith("FAILED")


def test_what_cannot_be_exported_is_named(methanol, tmp_path):
    data = labelled(frames=20)
    for model, path, message in [
        (DeltaModel(EMT(), PIP(2)).fit(data), "a.c", "EMT .*cannot"),
        (DeltaModel(Springs(molecule("H2O"), 0.9), PIP(2)).fit(data), "a.c", "Springs cannot"),
        (dp.Coulomb(), "a.f90", r"Coulomb\(\) cannot.* pass the atoms"),
        (methanol[0], "a.f", r"\.f90"),
    ]:
        with pytest.raises(dp.DataError, match=message):
            dp.export(model, tmp_path / path)
    with pytest.raises(dp.DataError, match="name must"):
        dp.export(methanol[0], tmp_path / "a.c", name="x(); //")
    assert not list(tmp_path.iterdir())
