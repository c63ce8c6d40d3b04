"""The manual's ``python`` blocks run, in order within each page, offline and in an empty folder."""

import ast
import doctest
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from ase.build import molecule
from ase.calculators.emt import EMT
from sklearn.base import BaseEstimator

import deltapes as dp

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
OPTIONAL = {"distributed", "pyscf", "pyvibdmc", "sella", "tblite"}
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "examples/h2plus/README.md"]


def lacks_a_package(block):
    nodes = [
        node for node in ast.parse(block).body if isinstance(node, ast.Import | ast.ImportFrom)
    ]
    names = {getattr(node, "module", node.names[0].name).split(".")[0] for node in nodes}
    return not all(map(find_spec, names & OPTIONAL))


@pytest.mark.filterwarnings("ignore::deltapes.ExtrapolationWarning", "ignore:.*cannot be stored")
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))],
    ids=lambda page: page.stem,
)
def test_a_pages_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DELTAPES_DATA", str(tmp_path))
    names, blocks = {"__name__": __name__}, BLOCK.findall(page.read_text("utf-8"))
    runnable = [block for block in blocks if not lacks_a_package(block)]
    for block in runnable:
        exec(compile(block, page.name, "exec"), names)
    if len(runnable) < len(blocks):
        pytest.skip("some blocks need an optional package")


def test_the_manual_builds_without_a_warning(tmp_path):
    pytest.importorskip("mkdocstrings")
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    subprocess.run(command, cwd=ROOT, check=True)
    assert "diffusion_monte_carlo" in (tmp_path / "api/index.html").read_text("utf-8")


PUBLIC = [
    getattr(package, name)
    for package in (dp, dp.analysis, dp.simulation, dp.workflows)
    for name in package.__all__
]
WITH_EXAMPLES = {each.__name__: each for each in PUBLIC if ">>>" in (each.__doc__ or "")}


@pytest.fixture(scope="module")
def names(ethanol):
    """What the API page says that the examples start from."""
    low, high = dp.datasets.load("h3o-b3lyp"), dp.datasets.load("h3o-ccsdt")
    given = {"low": low, "high": high, "dft": dp.PIP(6).fit(low), "ethanol": ethanol}
    return given | {"dp": dp, "molecule": molecule, "EMT": EMT}


@pytest.mark.filterwarnings("ignore::deltapes.ExtrapolationWarning")
@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_a_docstrings_example_runs(name, names, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names["low"][:3].write("hydronium.xyz")
    shutil.copy(ROOT / "deltapes/storage/models/ethanol-ccsdt.h5", "ethanol.h5")
    test = doctest.DocTestParser().get_doctest(
        WITH_EXAMPLES[name].__doc__, dict(names), name, "", 0
    )
    doctest.DebugRunner().run(test)


def test_a_fitted_models_public_names_are_on_the_api_page(names):
    page, high = (ROOT / "docs/api.md").read_text("utf-8"), names["high"]
    fitters = [dp.PIP(2), dp.NeuralNet(3, steps=2), dp.ForceField(), dp.GroupPIP(2)]
    listed = set(re.findall(r"\w+", " ".join(re.findall(r"members: \[(.*)\]", page))))
    for model in [*fitters, dp.DeltaModel(names["dft"], dp.PIP(2))]:
        kinds = [each for each in type(model).__mro__ if each.__module__.startswith("deltapes")]
        entries = re.findall(r"(?m)^ +([\w, ]+) :", "\n".join(each.__doc__ for each in kinds))
        known = listed | set(re.findall(r"\w+", " ".join(entries))) | set(dir(BaseEstimator))
        public = {name for name in dir(model.fit(high)) if not name.startswith("_")}
        assert {name for name in public - known if not name.endswith("_request")} == set()
