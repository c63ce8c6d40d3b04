"""The manual's ``python`` blocks run, in order within each page, offline and in an empty folder."""

import ast
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
OPTIONAL = {"distributed", "pyscf", "pyvibdmc", "sella", "tblite"}
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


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
