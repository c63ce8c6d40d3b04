import numpy as np
import pytest
from ase.build import molecule
from surfaces import Springs, labelled

import deltapes as dp
from deltapes import analysis


def test_gradient_errors_tell_size_from_direction():
    data, stiff = labelled(frames=8), Springs(molecule("H2O"), stiffness=1.5)
    errors = analysis.gradient_errors(stiff, data, "eV/Å")
    assert errors.cosines == pytest.approx(1)
    assert errors.magnitudes == pytest.approx(np.abs(data.forces).mean(axis=(1, 2)) / 2)
    assert errors.rmse == pytest.approx(stiff.evaluate(data, force_unit="eV/Å").force_rmse)
    turned = data.replace(forces=np.cross(data.forces, [0, 0, 1]))
    assert analysis.gradient_errors(stiff, turned).cosines == pytest.approx(0, abs=1e-12)


def test_gradient_errors_stand_beside_the_baselines_on_frames_with_forces(tmp_path):
    data, baseline = labelled(frames=40), Springs(molecule("H2O"), stiffness=1.1)
    model = dp.DeltaModel(baseline, dp.PIP(3)).fit(data)
    errors = analysis.gradient_errors(model, data.replace(forces=[*data.forces[:30], *[None] * 10]))
    assert errors.baseline.rmse == pytest.approx(analysis.gradient_errors(baseline, data[:30]).rmse)
    assert errors.rmse < errors.baseline.rmse / 10
    assert "30 frames" in str(errors) and "baseline" in str(errors)
    assert len(errors.plot(tmp_path / "gradients.png").axes[0].lines) == 2
    with pytest.raises(dp.DataError, match="with forces"):
        analysis.gradient_errors(model, data.without_forces())


def test_a_learning_curve_shows_what_the_baseline_saves(tmp_path):
    train, test = labelled(frames=60).split(20)
    # Checking the labels would take most of the time of these small fits.
    fitter = dp.PIP(2, check_labels=False)
    model = dp.DeltaModel(Springs(molecule("H2O"), stiffness=1.1), fitter)
    curve = analysis.learning_curve(model, train, test, [8, 40], repeats=2)
    assert not hasattr(model, "correction_")
    # The residual is a tenth of the surface, and the fit is linear in it.
    assert curve.rmse["Δ-model"][1] == pytest.approx(curve.rmse["direct fit"][1] / 10, rel=0.05)
    assert curve.rmse["direct fit"][1] == pytest.approx(fitter.fit(train).evaluate(test).rmse, 0.1)
    assert len(set(curve.rmse["Δ-model"][0])) == 2
    assert str(curve).splitlines()[1].split() == ["frames", "Δ-model", "direct", "fit"]
    assert len(curve.plot(tmp_path / "curve.png").axes[0].lines) == 2
    with pytest.raises(dp.DataError, match="from 2 to 40"):
        analysis.learning_curve(model, train, test, [41])
