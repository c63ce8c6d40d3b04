"""The ethanol study, against the paper's figures."""

from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import deltapes as dp

FOLDER = Path(__file__).parents[2] / "examples" / "ethanol"


@pytest.fixture(scope="module")
def example():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(FOLDER)
        yield import_module


@pytest.fixture(scope="module")
def fits(example):
    return example("fits").Fits.load()


@pytest.fixture(scope="module")
def paper(example):
    return example("fits").PAPER


@pytest.fixture(scope="module")
def data(example, public_data):
    return example("fits").Data.load()


def survey(example, surface):
    checks = example("checks")
    return checks.Survey(surface, checks.guesses(surface))


def test_the_b3lyp_surface_has_the_papers_frequencies(example, fits, paper):
    found = survey(example, fits.low["B3LYP"]).frequencies
    for point, imaginary in {"trans": 0, "gauche": 0, "anti": 1, "syn": 1}.items():
        assert np.abs(found[point] - paper["functionals"]["B3LYP"]["low"][point]).mean() < 2
        assert np.sum(found[point] < 0) == imaginary


def test_the_corrected_surfaces_have_the_papers_energies(example, fits, paper):
    for surface in fits.functionals["B3LYP"][1], dp.pretrained("ethanol-ccsdt"):
        heights = list(map(survey(example, surface).height, ["gauche", "anti", "syn"]))
        assert heights == pytest.approx(paper["direct"]["energies"], abs=60)


def test_the_band_between_trans_and_gauche_leads_to_anti(example, fits):
    found = survey(example, surface := fits.low["B3LYP"]).points
    saddle = dp.analysis.saddle(surface, found["trans"], found["gauche"])
    assert surface.energy(saddle) == pytest.approx(surface.energy(found["anti"]), abs=1e-6)


def test_energies_alone_cut_the_gradient_error_fivefold(fits, data):
    pair = fits.functionals["B3LYP"]
    before, after = (dp.analysis.gradient_errors(each, data.high[1]).rmse for each in pair)
    assert after < before / 5


def test_the_half_k_morse_field_is_corrected_to_550_wavenumbers(example, fits, data):
    test = fits.ranges(data, seed=0)["full"][1]
    assert example("checks").rmse(fits.corrected_field("morse-half", "full"), test) < 550


def test_verlet_keeps_the_energy(example):
    energies = example("drift").total_energies(dp.pretrained("ethanol-ccsdt"), 2000)
    assert abs(energies[:1000].mean() - energies[1000:].mean()) < 1e-3


def tables(text):
    titles = (line.split()[1] for line in text.splitlines() if line.startswith("Table "))
    return {int(title.rstrip(".abcde")) for title in titles}


def test_without_the_data_the_other_tables_are_printed(example, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("DELTAPES_DATA", str(tmp_path))
    example("reproduce").main(tmp_path)
    text = capsys.readouterr().out
    assert tables(text) == set(range(1, 18)) - {1, 2, 3, 9}
    assert "DELTAPES_DATA lacks" in text
    assert len(list(tmp_path.glob("*.png"))) == 4


def test_a_refit_gives_the_stored_fits_and_the_error_tables(
    example, fits, data, tmp_path, monkeypatch, capsys
):
    # The degree-4 fit takes minutes, so the shipped surface stands in for it.
    fit = dp.PIP.fit
    monkeypatch.setattr(
        dp.PIP, "fit", lambda pip, train: fits.low["B3LYP"] if pip.degree == 4 else fit(pip, train)
    )
    refitted = []
    monkeypatch.setattr(example("dft_part"), "show_surfaces", lambda *_: None)
    monkeypatch.setattr(
        example("force_field_part"), "show_surfaces", lambda f, _: refitted.append(f)
    )
    example("reproduce").main(tmp_path, refit=True, splits=1)
    assert tables(capsys.readouterr().out) == {1, 2, 3, 9}
    assert set(refitted[0].small) == set(fits.small)
    frames = data.high[1].below(0.2)
    for name, model in refitted[0].small.items():
        stored = fits.small[name].compute_energy(frames.numbers, frames.positions)
        assert model.compute_energy(frames.numbers, frames.positions) == pytest.approx(
            stored, abs=1e-3
        )
