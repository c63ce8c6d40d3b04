import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    """The folder of public reference data; a test that takes it is skipped without one."""
    if not os.environ.get("DELTAPES_DATA"):
        pytest.skip("needs the public data: set DELTAPES_DATA")
    return Path(os.environ["DELTAPES_DATA"])
