import numpy as np
import pytest
from ase.build import molecule
from surfaces import Springs, labelled

import deltapes as dp
from deltapes.units import WAVENUMBER


def test_errors_of_known_size():
    data = labelled(frames=4)
    misses = np.array([3, -4, 0, 5]) * WAVENUMBER
    data = data.replace(
        energies=data.energies - misses, forces=[data.forces[0] + 0.002, None, None, None]
    )
    report = Springs(molecule("H2O")).evaluate(data)
    assert (report.rmse, report.mae, report.largest, report.offset) == pytest.approx(
        (12.5**0.5, 3, 5, 1)
    )
    assert (report.force_rmse, report.force_mae) == pytest.approx((2, 2))
    assert Springs(molecule("H2O")).evaluate(data, "eV").largest == pytest.approx(5 * WAVENUMBER)


def test_another_level_shows_its_offset():
    assert "constant offset of 80,655" in str(
        Springs(molecule("H2O")).evaluate(labelled(offset=-4210.0))
    )


def test_the_baseline_stands_beside_the_model(methanol, tmp_path):
    model, test = methanol
    report = model.evaluate(test)
    assert report.baseline.rmse == pytest.approx(model.baseline.evaluate(test).rmse_without_offset)
    assert sum(band.frames for band in report.bands.values()) == len(test)
    assert "baseline, offset removed" in str(report)
    figure = report.plot(tmp_path / "parity.png")
    np.testing.assert_allclose(figure.axes[0].collections[1].get_offsets()[:, 1], report.predicted)
    assert (tmp_path / "parity.png").read_bytes()[:4] == figure._repr_png_()[:4] == b"\x89PNG"
    with pytest.raises(dp.DataError, match=r"\.png"):
        report.plot(tmp_path / "parity.doc")
