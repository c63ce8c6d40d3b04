"""Fixtures that spare a test of learning or labelling the work that it is not about."""

from contextlib import contextmanager, suppress
from functools import cache

import pytest

from deltapes.learning import sampling


@contextmanager
def quick_samplers():
    """Leave out dynamics and the tunnelling path, and let a quarter of the walkers walk."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sampling, "sample_dynamics", lambda *_, **__: [])
        patch.setattr(sampling, "sample_path", lambda *_, **__: [])
        patch.setitem(sampling.WALK, "walkers", sampling.WALK["walkers"] // 4)
        yield


@pytest.fixture
def quick_sampling():
    with quick_samplers():
        yield


@pytest.fixture(scope="module", autouse=True)
def basis_files_read_once():
    """PySCF searches a large file for the first guess of each SCF, which is half of a small one."""
    with pytest.MonkeyPatch.context() as patch:
        with suppress(ImportError):
            from pyscf.gto.basis import parse_nwchem

            search = cache(parse_nwchem.search_seg)
            patch.setattr(parse_nwchem, "search_seg", lambda *names: list(search(*names)))
        yield
