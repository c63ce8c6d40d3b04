import zipfile
from functools import cache

import numpy as np
import pooch
import pytest
from ase.units import invcm

from deltapes import DataError
from deltapes.data import datasets, read

load_once = cache(datasets.load)


@pytest.fixture
def public_sets(public_data, monkeypatch):
    """Let the tests that only look at the public sets share one reading of each."""
    monkeypatch.setattr(datasets, "load", load_once)


def test_offline_it_says_which_file_to_put_where(monkeypatch, tmp_path):
    def offline(*arguments, **options):
        raise ConnectionError

    monkeypatch.delenv("DELTAPES_DATA", raising=False)
    monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path)
    monkeypatch.setattr(pooch, "retrieve", offline)
    with pytest.raises(DataError, match=r"https://\S+/Methane\.zip") as error:
        datasets.load("methane")
    assert str(tmp_path / "Methane.zip") in str(error.value)


def test_a_missing_or_altered_file_in_the_data_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("DELTAPES_DATA", str(tmp_path))
    with pytest.raises(DataError, match=r"lacks Methane\.zip"):
        datasets.load("methane")
    (tmp_path / "Methane.zip").write_text("something else")
    with pytest.raises(DataError, match="not the published file"):
        datasets.load("methane")


def test_unknown_names_list_the_known():
    with pytest.raises(DataError, match="ethanol-b3lyp"):
        datasets.load("ethanol")
    with pytest.raises(DataError, match="rmd17-aspirin"):
        datasets.split("methane")


@pytest.mark.parametrize(("name", "forces"), [("h3o-b3lyp", True), ("h3o-ccsdt", False)])
def test_bundled_sets(name, forces):
    data = datasets.load(name)
    assert (data.numbers.tolist(), data.charge, data.multiplicity) == ([8, 1, 1, 1], 1, 1)
    assert (data.has_forces == forces).all()


@pytest.mark.parametrize("name", [name for name in datasets.names() if "h3o" not in name])
def test_public_sets_are_in_electronvolts_with_a_possible_spin(public_sets, name):
    data = datasets.load(name)
    assert data.level and data.credit
    assert (data.numbers.sum() - data.charge + data.multiplicity) % 2 == 1
    assert 500 < (np.median(data.energies) - data.energies.min()) / invcm < 60_000


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("ethanol-b3lyp", (8500, 2511)),
        ("ethanol-ccsdt", (800, 200)),
        ("formaldehyde-b3lyp", (3000, 1001)),
        ("formaldehyde-ccsdt", (25, 1001)),
        ("rmd17-ethanol", (1000, 1000)),
    ],
)
def test_standard_splits(public_sets, name, sizes):
    train, test = datasets.split(name)
    assert (len(train), len(test)) == sizes


def test_both_levels_of_formaldehyde_share_their_test_frames(public_sets):
    low, high = (datasets.split(f"formaldehyde-{level}")[1] for level in ("b3lyp", "ccsdt"))
    np.testing.assert_allclose(low.positions, high.positions, atol=1e-5)


@pytest.mark.parametrize("name", ["Ethanol.zip", "OCHCO_cation.zip", "N-methylacetamide.zip"])
def test_files_in_one_atom_order_keep_it(public_data, name):
    with zipfile.ZipFile(public_data / name) as archive:
        lines = archive.read(min(archive.namelist(), key=len)).decode().splitlines()
    atom_lines = [line for line in lines if line.lstrip()[:1].isalpha()]
    untouched = np.loadtxt(atom_lines, usecols=(1, 2, 3))
    np.testing.assert_array_equal(read(public_data / name).positions.reshape(-1, 3), untouched)
