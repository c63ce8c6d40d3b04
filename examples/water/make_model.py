"""Fit the shipped ``water`` again: ``python make_model.py FILE``. It needs tblite.

Its monomer is ``h2o-ccsdt``. Its pairs are MP2, corrected to CCSD(T) at the basis set limit. Its
triples are GFN2-xTB, and are labelled here.
"""

import tempfile
from pathlib import Path

import ase.io
import cyclopts
import numpy as np
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_predict

import deltapes as dp
from deltapes.units import WAVENUMBER
from deltapes.workflows import label_clusters, sample_clusters

LABELS = Path(__file__).with_name("labels")
#: For each round of triples, their number and the share of walkers among them.
TRIPLES = (1500, 0.25), (300, 0.9)
FOLDS = 5


def in_larger_basis(high):
    """Add what haTZ changes in CCSD(T) less MP2, from a regression on every ninth frame."""
    gains = [atoms.info["mp2_gain"] for atoms in ase.io.read(LABELS / "dimer-ccsdt.xyz", ":")]
    traits, known = np.column_stack([gains, high.energies]), dp.read(LABELS / "dimer-basis.xyz")
    line = LinearRegression(fit_intercept=False)
    misses = cross_val_predict(line, traits[::9], known.energies, cv=len(known)) - known.energies
    print(
        f"Held-out RMSE of the basis's share: {np.sqrt(np.mean(misses**2)) / WAVENUMBER:.1f} cm⁻¹"
    )
    added = line.fit(traits[::9], known.energies).predict(traits)
    return high.replace(energies=high.energies + added)


def main(output: Path, /):
    """Fit the model and save it, and estimate the error of its pairs."""
    monomer = dp.pretrained("h2o-ccsdt")
    low, high = (dp.read(LABELS / f"dimer-{name}.xyz") for name in ("mp2", "ccsdt"))
    high = in_larger_basis(high)
    pairs, modes = dp.ManyBody().fit([monomer, low]), dp.analysis.normal_modes(monomer)
    baseline, frames = pairs, []
    with tempfile.TemporaryDirectory() as folder:
        # Triples bind a trimer more tightly, so the second round takes walkers of a fit with them.
        for seed, (count, walkers) in enumerate(TRIPLES):
            frames += sample_clusters([modes] * 3, count, baseline, walkers=walkers, seed=seed)
            triples = label_clusters(frames, "GFN2-xTB", Path(folder, "trimers.labels"))
            baseline = dp.ManyBody().fit([monomer, low, triples])
    # Few energies need few terms, and each adds to the time of the baseline's.
    correction = dp.ManyBody(max_terms=150)
    print(model := dp.DeltaModel(baseline, correction).fit(high))
    model.save(output)

    misses, folds = np.empty(len(high)), np.arange(len(high)) % FOLDS
    for fold in range(FOLDS):
        own = dp.DeltaModel(pairs, correction).fit(high[folds != fold])
        test = high[folds == fold]
        misses[folds == fold] = own.energy(test) - pairs.by_order(test)[:, 0] - test.energies
    error = np.sqrt(np.mean(misses[high.energies < 0] ** 2)) / WAVENUMBER
    print(f"Held-out RMSE of the correction, where the pair attracts: {error:.1f} cm⁻¹")


if __name__ == "__main__":
    cyclopts.run(main)
