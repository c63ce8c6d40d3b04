"""Molecules with labels at two levels of theory, for the benchmark of few labels.

The method was shaped on the molecules of ``SHAPED``, and is judged on those of ``JUDGED``.
``python benchmarks/two_levels.py FOLDER NAME...`` computes their labels and surfaces ahead.
"""

import warnings
from dataclasses import dataclass
from pathlib import Path

import cyclopts
from ase import Atoms
from ase.build import molecule
from spectra import fitted
from tblite.ase import TBLite

import deltapes as dp
from deltapes.learning.sampling import sample_path

#: A computed set has so many displaced frames, and so many along the path between two wells.
DISPLACED, ON_PATH = 300, 60


@dataclass(frozen=True)
class TwoLevels:
    """A baseline, labels of the high level, and a surface that is fitted to all of those labels."""

    baseline: dp.Potential
    labels: dp.Dataset
    reference: dp.Potential
    tunnels: bool


def computed(folder, name, atoms, low, high, tunnels):
    """Label displacements of up to 1.2 eV, and any tunnelling path, at both levels."""
    xtb = TBLite(method="GFN2-xTB", verbosity=0, accuracy=0.01)
    minimum = dp.analysis.minimize(xtb, atoms)

    def labelled(frames, level, role):
        data = dp.label(frames, level, folder / f"{name}-{role}.labels", workers=1)
        return data.replace(dipoles=None)

    def fit_sampler():
        frames = dp.workflows.sample_modes(xtb, 200, 1.5, atoms=minimum, seed=1)
        return dp.PIP(max_terms=500).fit(labelled(frames, "GFN2-xTB", "sampler"))

    frames = dp.workflows.sample_modes(xtb, DISPLACED, 1.2, atoms=minimum)
    if tunnels:
        frames += sample_path(fitted(folder, f"{name}-sampler", fit_sampler), minimum, ON_PATH, 0)
    baseline = fitted(
        folder, f"{name}-low", lambda: dp.PIP(max_terms=2000).fit(labelled(frames, low, "low"))
    )
    return corrected(folder, name, baseline, labelled(frames, high, "high"), tunnels)


def corrected(folder, name, baseline, labels, tunnels=False):
    model = dp.DeltaModel(baseline, dp.PIP(max_terms=2000), check_labels=False)
    reference = fitted(folder, f"{name}-reference", lambda: model.fit(labels))
    return TwoLevels(baseline, labels, reference, tunnels)


def hydronium(folder):
    baseline = fitted(folder, "hydronium-low", lambda: dp.PIP(6).fit(dp.datasets.load("h3o-b3lyp")))
    return corrected(folder, "hydronium", baseline, dp.datasets.load("h3o-ccsdt"), tunnels=True)


def formaldehyde(folder):
    low, high = (
        dp.datasets.load(f"formaldehyde-{level}").split(400)[1].replace(dipoles=None)
        for level in ("b3lyp", "ccsdt")
    )
    baseline = fitted(folder, "formaldehyde-low", lambda: dp.PIP(max_terms=2000).fit(low))
    return corrected(folder, "formaldehyde", baseline, high)


def methane(folder):
    """Correct GFN2-xTB to the public B3LYP labels below 1.5 eV."""
    high = dp.datasets.load("methane").below(1.5).split(400)[1].replace(dipoles=None)
    low = dp.label(list(high), "GFN2-xTB", folder / "methane-low.labels", workers=1)
    low = low.replace(dipoles=None)
    baseline = fitted(folder, "methane-low", lambda: dp.PIP(max_terms=2000).fit(low))
    return corrected(folder, "methane", baseline, high)


def from_levels(name, atoms, low, high, tunnels=False):
    return lambda folder: computed(folder, name, atoms, low, high, tunnels)


def amine(element, length):
    """Return NH₂X."""
    positions = [(0, 0, 0), (length, 0, 0), (-0.3, 0.8, 0.55), (-0.3, -0.8, 0.55)]
    return Atoms(["N", element, "H", "H"], positions)


XTB = "GFN1-xTB", "GFN2-xTB"
HARTREE_FOCK = "GFN2-xTB", "HF/6-31G"
SHAPED = {
    "hydronium": hydronium,
    "formaldehyde": formaldehyde,
    "water": from_levels("water", molecule("H2O"), *XTB),
    "ammonia": from_levels("ammonia", molecule("NH3"), *XTB, tunnels=True),
    "hocl": from_levels("hocl", molecule("HOCl"), *XTB),
}
JUDGED = {
    "methane": methane,
    "hcn": from_levels("hcn", molecule("HCN"), *HARTREE_FOCK),
    "h2s": from_levels("h2s", molecule("SH2"), "HF/6-31G", "MP2/cc-pVDZ"),
    "peroxide": from_levels("peroxide", molecule("H2O2"), "HF/cc-pVDZ", "MP2/cc-pVDZ", True),
    "chloramine": from_levels("chloramine", amine("Cl", 1.75), *XTB, tunnels=True),
    "fluoramine": from_levels("fluoramine", amine("F", 1.43), *HARTREE_FOCK, tunnels=True),
}


def two_levels(folder: Path, name: str) -> TwoLevels:
    """Return a molecule's labels and surfaces, which the folder keeps."""
    folder.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings(action="ignore", category=dp.ExtrapolationWarning):
        return (SHAPED | JUDGED)[name](folder)


def main(folder: Path, /, *names: str):
    for name in names:
        case = two_levels(folder, name)
        print(name, case.reference, sep="\n", flush=True)


if __name__ == "__main__":
    cyclopts.run(main)
