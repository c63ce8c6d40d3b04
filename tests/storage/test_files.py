import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from ase.build import molecule
from surfaces import Springs, labelled

import deltapes as dp
from deltapes import PIP, DeltaModel
from deltapes.core import saving

STORED = sorted(Path(__file__).parent.glob("version-*/*.h5"))


@pytest.fixture
def saved(methanol, tmp_path):
    methanol[0].save(tmp_path / "model.h5", note="Δ <b>\n\0 note")
    return tmp_path / "model.h5"


def test_everything_comes_back(methanol, saved):
    (model, test), loaded = methanol, dp.load(saved)
    for ours, theirs in zip(
        loaded.energy_and_forces(test), model.energy_and_forces(test), strict=True
    ):
        np.testing.assert_array_equal(ours, theirs)
    np.testing.assert_array_equal(loaded.uncertainty(test), model.uncertainty(test))
    assert str(loaded).startswith(str(model))
    assert str(loaded.evaluate(test)) == str(model.evaluate(test))
    assert loaded.note == "Δ <b>\n\0 note"
    assert "&lt;b&gt;" in loaded._repr_mimebundle_()["text/html"]
    assert loaded.fit(test).provenance_.frames == len(test)


def test_settings_and_state_come_back(tmp_path):
    data = labelled().replace(charge=1, multiplicity=2, level="MP2/cc-pVDZ")
    model = PIP(np.int64(2), [(1, 2)], 1.5, 0.3, 1e-6, energy_weighting=0.5).fit(data)
    model.save(tmp_path / "water.h5")
    loaded = dp.load(tmp_path / "water.h5")
    assert loaded.get_params() == model.get_params()
    assert (loaded.provenance_.charge, loaded.provenance_.multiplicity) == (1, 2)
    assert (loaded.provenance_, loaded.training_errors_) == (
        model.provenance_,
        model.training_errors_,
    )


def test_sums_and_potentials_for_any_molecule(methanol, tmp_path):
    model, test = methanol
    other = PIP(2).fit(labelled(molecule("CH3OH")[::-1], spread=0.07))
    for potential in (dp.Coulomb(), model + other + dp.Coulomb()):
        potential.save(tmp_path / "sum.h5")
        np.testing.assert_array_equal(
            dp.load(tmp_path / "sum.h5").energy(test), potential.energy(test)
        )


def test_a_baseline_that_is_code_is_named_and_passed_again(tmp_path):
    data, path, water = labelled(), tmp_path / "model.h5", molecule("H2O")
    model = DeltaModel(Springs(water, 0.9), PIP(3)).fit(data)
    with pytest.warns(UserWarning, match="Springs.*baseline="):
        model.save(path)
    with pytest.raises(dp.DataError, match="Springs could not be stored"):
        dp.load(path)
    with pytest.raises(dp.DataError, match="not the one it was saved with"):
        dp.load(path, baseline=Springs(water, 0.8))
    np.testing.assert_array_equal(
        dp.load(path, baseline=Springs(water, 0.9)).energy(data), model.energy(data)
    )
    with pytest.raises(dp.DataError, match="Springs is code"):
        Springs(water).save(path)


def test_a_failed_save_leaves_the_old_file(methanol, saved, monkeypatch):
    before = saved.read_bytes()
    with pytest.raises(ValueError, match="not fitted"):
        PIP(2).save(saved)
    monkeypatch.setattr(saving.Writer, "_describe", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        methanol[0].save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_damage_anywhere_is_an_error_or_harmless(methanol, saved):
    (model, test), whole, errors = methanol, saved.read_bytes(), 0
    for place in np.linspace(0, len(whole) - 1, 60).astype(int):
        saved.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            np.testing.assert_array_equal(dp.load(saved).energy(test), model.energy(test))
        except dp.DataError as error:
            assert saved.name in str(error)
            errors += 1
    assert errors > 30
    for content in (b"", whole[: len(whole) // 2], b"\x80\x04cos\nsystem\n."):
        saved.write_bytes(content)
        with pytest.raises(dp.DataError, match=r"model\.h5 is damaged"):
            dp.load(saved)


def test_changed_numbers_fail_the_probes(saved):
    with h5py.File(saved, "r+") as file:
        file["potential/correction_/polynomial_/coefficients"][0] += 1e-4
    with pytest.raises(dp.DataError, match="misses its stored energies"):
        dp.load(saved)


def test_newer_and_other_files_say_what_they_are(saved, tmp_path):
    shutil.copy(saved, newer := tmp_path / "newer.h5")
    with h5py.File(newer, "r+") as file:
        file.attrs["version"] = 7
    with pytest.raises(dp.DataError, match=r"version 7.*upgrade"):
        dp.load(newer)
    with h5py.File(saved, "r+") as file:
        file["potential"].attrs["type"] = np.bytes_("os.system")
    with pytest.raises(dp.DataError, match="does not know"):
        dp.load(saved)
    labelled().write(tmp_path / "data.h5")
    with pytest.raises(dp.DataError, match=r"deltapes\.read"):
        dp.load(tmp_path / "data.h5")
    with pytest.raises(dp.DataError, match="model"):
        dp.read(newer)
    with pytest.raises(dp.DataError, match="ethanol-ccsdt"):
        dp.pretrained("../ethanol")


@pytest.mark.filterwarnings("ignore::deltapes.ExtrapolationWarning")
@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_files_of_each_version_give_the_same_numbers(path):
    """Never write these files again: they stand for what users have stored."""
    model, expected = dp.load(path), dp.read(path.with_suffix(".npz"))
    energies, forces = model.energy_and_forces(expected)
    np.testing.assert_allclose(energies, expected.energies, rtol=0, atol=1e-8)
    np.testing.assert_allclose(forces, expected.forces, rtol=0, atol=1e-7)
    if expected.dipoles is not None:
        np.testing.assert_allclose(model.dipole(expected), expected.dipoles, rtol=0, atol=1e-9)
    assert ("polynomial of" if path.stem == "sum" else "fitted to") in str(model)


@pytest.mark.filterwarnings("ignore::deltapes.ExtrapolationWarning")
@pytest.mark.parametrize(
    ("name", "released"), [("delta", [2.75959e-3, 2.79489e-3]), ("sum", [1.5222e-4, 1.5151e-4])]
)
def test_version_1_files_keep_the_uncertainty_that_their_release_gave(name, released):
    path = Path(__file__).with_name("version-1") / f"{name}.h5"
    deviations = dp.load(path).uncertainty(dp.read(path.with_suffix(".npz")))
    np.testing.assert_allclose(deviations[:2], released, rtol=0, atol=1e-8)


@pytest.mark.filterwarnings("ignore")
def test_a_version_3_file_keeps_its_error_bars():
    model = dp.load(Path(__file__).with_name("version-3") / "few-labels.h5")
    errors = dp.analysis.spectrum(model, method="vpt2").errors
    np.testing.assert_allclose(errors, [19.447, 4.7092, 2.4047], rtol=1e-3)


def test_older_files_gain_a_roughness():
    folder = Path(__file__).with_name("version-2")
    uncertainty = dp.load(folder / "learned.h5").correction_.committee_
    assert uncertainty.roughness == uncertainty.scale * uncertainty.floor > 0


@pytest.mark.parametrize(
    ("name", "domain", "start"),
    [
        ("version-1/groups", "its kinds of group", None),
        ("version-2/clusters", "any cluster", 6),
        ("version-4/clusters", "any cluster", 6),
        ("version-3/few-labels", "permutations of", 3),
    ],
)
def test_files_of_each_version_have_their_domain(name, domain, start):
    bare = dp.load(Path(__file__).parent / f"{name}.h5").bare
    assert domain in str(bare.domain)
    if start is not None:
        assert len(bare.domain.start()) == start
