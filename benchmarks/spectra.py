"""Spectra and tunnelling on the public sets: ``python benchmarks/spectra.py NAME``.

``independent`` needs ``pip install overtone-vpt2``, which serves only as an oracle. Fits are kept
in ``--folder``, so that a second run does not repeat them.
"""

import contextlib
import io
import os
import tempfile
import time
import warnings
from pathlib import Path

import cyclopts
import numpy as np
from ase.build import molecule
from yardstick import show, threads

import deltapes as dp
from deltapes.analysis import spectrum, tunnelling
from deltapes.units import WAVENUMBER

app = cyclopts.App()
#: Formaldehyde's fundamentals (cm⁻¹) and intensities (km/mol), from NIST's CCCBDB.
BANDS = np.array([1167, 1249, 1500, 1746, 2782, 2843])
INTENSITIES = np.array([6.5, 9.9, 11.2, 74.0, 75.5, 87.6])


def fitted(folder, name, fit):
    if folder is None:
        return fit()
    folder.mkdir(parents=True, exist_ok=True)
    if not (path := folder / f"{name}.h5").exists():
        fit().save(path)
    return dp.load(path)


def timed(work):
    """Return a result, and the seconds of its second run on one thread."""
    with threads(1):
        work()
        start = time.perf_counter()
        return work(), time.perf_counter() - start


def formaldehyde_fits(folder):
    """Return the fits to 3,000 frames at F12 and at B3LYP, and the F12 frames in standard order."""
    frames = dp.datasets.load("formaldehyde-ccsdt")[np.random.default_rng(0).permutation(4001)]
    low = dp.datasets.split("formaldehyde-b3lyp")[0]
    full = fitted(folder, "formaldehyde-f12", lambda: dp.PIP().fit(frames[:3000]))
    return full, fitted(folder, "formaldehyde-b3lyp", lambda: dp.PIP().fit(low)), frames


@app.command
def hessian(*, folder: Path | None = None):
    """Correct B3LYP formaldehyde with one Hessian of the large F12 fit, at either minimum."""
    full, low, _ = formaldehyde_fits(folder)
    truth = spectrum(full).fundamentals
    rows = [("B3LYP alone: worst band", abs(spectrum(low).fundamentals - truth).max(), "")]
    for name, surface in {"F12": full, "B3LYP": low}.items():
        atoms = dp.analysis.minimize(surface)
        energy, forces = full.energy_and_forces(atoms)
        hessians = [full.hessian(atoms)]
        data = dp.Dataset(atoms.numbers, [atoms.positions], [energy], [forces], hessians=hessians)
        found = spectrum(dp.DeltaModel(low, dp.PIP()).fit(data))
        misses = abs(found.fundamentals - truth)
        rows.append((f"at the minimum of {name}: worst band", misses.max(), "≤ 15"))
        rows.append(("  largest miss, in error bars", (misses / found.errors).max(), ""))
    show("one Hessian", rows)


@app.command
def formaldehyde(*, folder: Path | None = None):
    """Compare with experiment, and try the basis, the cuts, the guard and the error bars."""
    full, low, frames = formaldehyde_fits(folder)
    ir, seconds = timed(lambda: spectrum(full))
    delta = dp.DeltaModel(low, dp.PIP()).fit(frames[:25])
    cheap = spectrum(delta, method="vpt2")
    print(ir, cheap, sep="\n\n")

    def moved(model, **options):
        return np.abs(spectrum(model, up_to=1, **options).fundamentals - ir.fundamentals).max()

    truth, scores = spectrum(full, method="vpt2").fundamentals, []
    for part in np.split(np.arange(500), 20):
        own = spectrum(dp.DeltaModel(low, dp.PIP()).fit(frames[1000 + part]), method="vpt2")
        scores += [*abs(own.fundamentals - truth) / own.errors]
    rows = [
        ("VCI: largest miss of a fundamental", np.abs(ir.fundamentals - BANDS).max(), "≤ 5"),
        ("  of an intensity, %", 100 * np.abs(ir.intensities / INTENSITIES - 1).max(), "≤ 25"),
        ("  seconds", seconds, "≤ 3"),
        ("  moved by the guard", moved(full.bare), ""),
        ("  moved by 10 quanta", moved(full, quanta=10), ""),
        ("  moved by 6-mode coupling", moved(full, coupling=6), ""),
        ("Δ on 25 frames, VPT2: largest miss", np.abs(cheap.fundamentals - BANDS).max(), "≤ 8"),
        ("  dipole RMSE, D", delta.evaluate(frames[3000:]).dipole_rmse, "≤ 0.003"),
        ("20 other sets of 25: % within 2σ", 100 * np.mean(np.array(scores) < 2), ""),
        ("  rms of the misses, in σ", np.sqrt(np.mean(np.square(scores))), ""),
    ]
    show("formaldehyde, cm⁻¹", rows)


@app.command
def independent(*, folder: Path | None = None):
    """Compare VPT2 without resonances with overtone-vpt2's, on the same surfaces."""
    from overtone import calculate_anharmonics

    rows = []
    for name, model in {"H2CO": formaldehyde_fits(folder)[0], "CH4": methane_fit(folder)}.items():
        ours = spectrum(
            model, dp.analysis.minimize(model, fmax=1e-7), method="vpt2", resonances=False
        )
        with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stderr(io.StringIO()):
            steps = {
                "harmonic_delta": 3e-4,
                "anharmonic_delta": 0.02,
                "derivative_source": "forces",
            }
            theirs = calculate_anharmonics(
                ours.atoms.copy(), model.calculator, Path(scratch), method="standard", **steps
            )
        gaps = np.sort(theirs.anharm_freq)[-len(ours.fundamentals) :] - ours.fundamentals
        rows.append((name, np.abs(gaps).max(), "≤ 0.05"))
    show("largest difference of a fundamental, cm⁻¹", rows)


def methane_fit(folder):
    return fitted(folder, "methane", lambda: dp.PIP().fit(dp.datasets.load("methane")))


@app.command
def methane(*, folder: Path | None = None):
    """Look for false splittings, and compare the zero-point energy with Monte Carlo's."""
    model, rows = methane_fit(folder), []
    for method in "vpt2", "vci":
        start = time.perf_counter()
        print(ir := spectrum(model, method=method))
        labels = np.array(ir.labels)
        widest = max(np.ptp(ir.fundamentals[labels == label]) for label in labels)
        rows += [
            (f"{method}: false splitting", widest, "≤ 0.2"),
            ("  seconds", time.perf_counter() - start, ""),
        ]
    print(
        state := dp.simulation.diffusion_monte_carlo(
            model, ir.atoms, walkers=10000, steps=5000, timestep_au=5
        )
    )
    gap = (ir.zero_point_energy - state.zero_point_energy) / state.error
    show("methane, cm⁻¹", [*rows, ("VCI less Monte Carlo, in its σ", gap, "± 3")])


@app.command
def ethanol():
    """Time VPT2 on the shipped CCSD(T) surface."""
    ir, seconds = timed(lambda: spectrum(dp.pretrained("ethanol-ccsdt"), molecule("CH3CH2OH")))
    print(ir)
    show("ethanol", [("seconds", seconds, "≤ 5")])


@app.command
def splittings(*, folder: Path | None = None):
    """Find the splittings of H₃O⁺ and of malonaldehyde, with hydrogen and with deuterium."""
    hydronium = fitted(folder, "hydronium", lambda: dp.PIP().fit(dp.datasets.load("hydronium")))
    frames = dp.read(Path(os.environ["DELTAPES_DATA"], "Malonaldehyde.zip"))
    # The first is the fit of defaults.py, which holds out a fifth of the frames.
    most = fitted(folder, "malonaldehyde", lambda: dp.PIP().fit(frames.split()[0]))
    whole = fitted(folder, "malonaldehyde-all", lambda: dp.PIP().fit(frames))
    well, rows = dp.analysis.minimize(most), []
    oxygens = np.flatnonzero(well.numbers == 8)
    proton = int(
        np.argsort(well.get_all_distances()[oxygens].sum(axis=0) + 99 * (well.numbers > 1))[0]
    )
    for name, model, masses, target in [
        ("H₃O⁺", hydronium, None, "51 to 56"),
        ("D₃O⁺", hydronium, {"H": "D"}, ""),
        ("malonaldehyde", most, None, "23 to 28"),
        ("  with OD", most, {proton: "D"}, "3.1 to 3.8"),
        ("fitted to all frames", whole, None, "23 to 28"),
        ("  with OD", whole, {proton: "D"}, "3.1 to 3.8"),
    ]:
        result, seconds = timed(lambda: tunnelling(model, masses=masses))  # noqa: B023
        print(result, f"{seconds:.1f} s\n", sep="\n")
        rows.append((name, result.splitting / WAVENUMBER, target))
    show("splitting, cm⁻¹", rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    app()
