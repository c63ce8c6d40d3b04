import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

SCRIPT = """
import deltapes as dp
from deltapes.backends import jit
assert dp.__file__.startswith({site!r})
assert "NullCache" in type(jit.kernel(jit.thread_count)._cache).__name__
data = dp.datasets.load("h3o-b3lyp")
model = dp.pretrained("ethanol-ccsdt")
dp.export(model, "ethanol.c")
print(len(data), round(model.energy(model.molecule.positions)))
"""


def test_the_wheel_works_where_no_folder_is_writable(tmp_path):
    wheels = pytest.importorskip("hatchling.builders.wheel")
    (wheel,) = wheels.WheelBuilder(str(Path(__file__).parents[1])).build(
        directory=str(tmp_path), versions=["standard"]
    )
    site, blocked = tmp_path / "site", tmp_path / "a file"
    zipfile.ZipFile(wheel).extractall(site)
    # Root may write anywhere, so files take the place of the folders that a cache would use.
    blocked.touch()
    for folder in {path.parent for path in site.rglob("*.py")}:
        (folder / "__pycache__").touch()
    homes = dict.fromkeys(
        ["HOME", "XDG_CACHE_HOME", "LOCALAPPDATA", "NUMBA_CACHE_DIR"], str(blocked)
    )
    result = subprocess.run(
        [sys.executable, "-c", SCRIPT.format(site=str(site))],
        cwd=tmp_path,
        env=os.environ | homes | {"PYTHONPATH": str(site)},
        capture_output=True,
        text=True,
    )
    assert result.stdout == "600 -4211\n", result.stderr


@pytest.mark.parametrize(
    ("work", "spared"),
    [
        ("pass", {"numba", "sklearn", "h5py", "matplotlib"}),
        ("main(['--help'])", {"numba", "numpy"}),
        ("main(['frequencies', 'h2o-ccsdt'])", {"sklearn", "pandas", "matplotlib"}),
    ],
)
def test_a_start_imports_only_what_it_needs(work, spared):
    script = (
        f"import sys; from deltapes.cli import main; {work}; print({spared} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", script], encoding="utf-8")
    assert output.endswith("set()\n")
