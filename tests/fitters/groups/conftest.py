import runpy
from pathlib import Path

import pytest

import deltapes as dp

EXAMPLE = Path(__file__).parents[3] / "examples" / "alkanes"


@pytest.fixture(scope="session")
def alkane():
    """Builds the stretched chain of so many carbons."""
    return runpy.run_path(str(EXAMPLE / "chains.py"))["alkane"]


@pytest.fixture(scope="session")
def alkanes():
    """The example's fit to B3LYP data of butane to octane."""
    return dp.load(EXAMPLE / "alkanes.h5")
