"""Learned spectra beside measured ones: ``python benchmarks/experiment.py FOLDER [NAME...]``.

Each molecule of ``measured.csv`` is learned from its name, with the default settings. The folder
keeps its labels, and the time that its first whole run took. ``--extra`` adds a term to the top
level as one more rung, which is how other recipes are compared with the default.

Bands are paired in ascending order. Where the table names a band's Fermi partner, the higher of the
two computed levels is paired with the higher of the measured ones.
"""

import csv
import json
import time
import warnings
from pathlib import Path

import cyclopts
import numpy as np

import deltapes as dp
from deltapes.levels.defaults import default_ladder
from deltapes.molecule.names import named_molecule
from deltapes.report import table

with Path(__file__).with_name("measured.csv").open(encoding="utf-8") as file:
    MEASURED = list(csv.DictReader(file))
NAMES = list(dict.fromkeys(row["name"] for row in MEASURED))


def compared(name, spectrum):
    """Return the measured and computed wavenumbers and the error bars, but for large amplitudes."""
    found = []
    place = 0
    for row in (row for row in MEASURED if row["name"] == name):
        measured = float(row["cm-1"])
        computed = spectrum.fundamentals[place : place + int(row["degeneracy"])].mean()
        if row["Fermi partner"]:
            label = spectrum.labels[place]
            holders = [band.wavenumber for band in spectrum.bands if label in band.shares]
            computed = (max if measured > float(row["Fermi partner"]) else min)(holders)
        if not row["large amplitude"]:
            found.append((measured, computed, spectrum.errors[place]))
        place += int(row["degeneracy"])
    return np.array(found).T


def learned(folder, name, extra):
    """Return a molecule's model, and what its first run took."""
    record = folder / name / "first-run.json"
    if extra:
        levels = default_ladder(named_molecule(name))
        levels.append(f"{levels[-1]} + {extra}")
        model = dp.learn(name, levels=levels, folder=folder / name).model
    elif record.exists():
        model = dp.learn(name, folder=folder / name).model
    else:
        is_fresh = not (folder / name).exists()
        planned = dp.learn(name, folder=folder / name, plan=True).seconds
        start = time.perf_counter()
        run = dp.learn(name, folder=folder / name)
        print(run, flush=True)
        seconds = time.perf_counter() - start if is_fresh else np.nan
        record.write_text(json.dumps({"minutes": seconds / 60, "planned": planned / 60}))
        model = run.model
    return model, json.loads(record.read_text())


def main(folder: Path, /, *names: str, extra: str | None = None, ship: Path | None = None):
    """Print the errors in cm⁻¹, and their means over all bands. --ship saves the models there."""
    warnings.simplefilter("ignore")
    rows = []
    small, every = [], []
    for name in names or NAMES:
        model, times = learned(folder, name, extra)
        if ship is not None:
            model.save(ship / f"{name.lower()}-focal.h5")
        spectrum = dp.analysis.spectrum(model)
        measured, computed, bars = compared(name, spectrum)
        errors = computed - measured
        listed = " ".join(f"{error:+.1f}" for error in errors)
        print(name, listed, "±", bars.round(1), flush=True)
        every += list(abs(errors))
        small += list(abs(errors)) * (len(spectrum.atoms) <= 4)
        labels = model.validation_.labels
        rows.append([name, labels, times["minutes"], times["planned"], abs(errors).mean(), listed])
    print(table(["", "labels", "minutes", "planned", "mean", "errors"], rows, left=["errors"]))
    for title, errors in {"Up to four atoms": small, "All": every}.items():
        print(f"{title}: {np.mean(errors):.1f} over {len(errors)} bands")


if __name__ == "__main__":
    cyclopts.run(main)
