import os
import runpy
from pathlib import Path

import pytest
from hypothesis import settings
from surfaces import labelled

import deltapes as dp

# Tests change their working folder.
if os.environ.get("DELTAPES_DATA"):
    os.environ["DELTAPES_DATA"] = str(Path(os.environ["DELTAPES_DATA"]).resolve())

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    """Workers share the cores, so each gets one thread."""
    if config.getoption("numprocesses", None):
        os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def public_data():
    """The folder of public reference data; a test that takes it is skipped without one."""
    if not os.environ.get("DELTAPES_DATA"):
        pytest.skip("needs the public data: set DELTAPES_DATA")
    return Path(os.environ["DELTAPES_DATA"])


@pytest.fixture(scope="session")
def ethanol():
    """The shipped CCSD(T) surface. Tests do not change it."""
    return dp.pretrained("ethanol-ccsdt")


@pytest.fixture(scope="session")
def methanol():
    """A Δ-model of made-up methanol, with the high-level frames that it has not seen."""
    low = dp.PIP(3).fit(labelled("CH3OH", 150, spread=0.06))
    train, test = labelled("CH3OH", 140, seed=1, stiffness=1.1, offset=-4210.0).split(100)
    return dp.DeltaModel(low, dp.PIP(2)).fit(train), test


ALKANES = Path(__file__).parents[1] / "examples" / "alkanes"


@pytest.fixture(scope="session")
def alkane():
    """Builds the stretched chain of so many carbons."""
    return runpy.run_path(str(ALKANES / "chains.py"))["alkane"]


@pytest.fixture(scope="session")
def alkanes():
    """The example's fit to B3LYP data of butane to octane."""
    return dp.load(ALKANES / "alkanes.h5")
