"""The fits of the study. ``python fits.py fitted`` makes the stored ones from the public data.

They follow the paper: a polynomial of degree 2, fitted to energies alone by plain least squares.
"""

import sys
import tomllib
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from ase import Atoms

import deltapes as dp
from deltapes.units import KCAL_PER_MOL, WAVENUMBER

HERE = Path(__file__).parent
PAPER = tomllib.loads((HERE / "published.toml").read_text(encoding="utf-8"))

#: The form of each field's bonds, and its convention. The paper reads its constants without the ½.
FIELDS = {
    "harmonic-published": ("harmonic", "k"),
    "morse-published": ("morse", "k"),
    "harmonic-half": ("harmonic", "k/2"),
    "morse-half": ("morse", "k/2"),
    "none": None,
}
RANGES = ["full", "10000", "5000"]


@dataclass
class Data:
    """Training and test frames at CCSD(T), and for each functional whose labels are at hand."""

    high: tuple[dp.Dataset, dp.Dataset]
    low: dict[str, tuple[dp.Dataset, dp.Dataset]]

    @classmethod
    def load(cls):
        return cls(
            dp.datasets.split("ethanol-ccsdt"), {"B3LYP": dp.datasets.split("ethanol-b3lyp")}
        )


@dataclass
class Fits:
    """The low-level surfaces by functional, and the small fits on them by the name of their file.

    Corrections are kept apart from their baselines, so that no baseline is stored twice.
    """

    low: dict[str, dp.Potential]
    small: dict[str, dp.Potential]

    @classmethod
    def load(cls):
        return cls(shipped(), {path.stem: dp.load(path) for path in HERE.glob("fitted/*.h5")})

    @classmethod
    def fit(cls, low, data):
        fits = cls(low, {name: correction(surface, data.high[0]) for name, surface in low.items()})
        field = dp.ForceField("morse", table_8(), convention="k/2", multiplicities=[3])
        fits.small["force-field"] = field.fit(data.low["B3LYP"][0])
        for span, (train, _) in fits.ranges(data, seed=0).items():
            for name in FIELDS:
                fits.small[f"{name}-{span}"] = correction(fits.field(name), train)
        return fits

    @property
    def functionals(self):
        """For each functional, its low-level surface and its corrected surface."""
        return {name: (low, low + self.small[name]) for name, low in self.low.items()}

    def field(self, name):
        """Return one of the ``FIELDS``. They share one table of parameters, as in the paper."""
        if FIELDS[name] is None:
            return None
        matched, (bonds, convention) = self.small["force-field"], FIELDS[name]
        atoms = Atoms(matched.molecule.numbers, matched.molecule.positions)
        return dp.ForceField(bonds, matched.parameters_, convention, [3]).for_molecule(atoms)

    def corrected_field(self, name, span):
        return added(self.field(name), self.small[f"{name}-{span}"])

    def ranges(self, data, seed):
        """Return training and test frames for each of the ``RANGES``.

        The public CCSD(T) energies end near 12,000 cm⁻¹ above the minimum. So the full range is
        as many B3LYP geometries as the paper has, labelled by the corrected B3LYP surface.
        """
        corrected, pool = self.functionals["B3LYP"][1], data.low["B3LYP"][0]
        drawn = pool[np.random.default_rng(seed).permutation(len(pool))[:2319]]
        with warnings.catch_warnings(action="ignore", category=dp.ExtrapolationWarning):
            labelled = dp.Dataset(drawn.numbers, drawn.positions, corrected.energy(drawn))
        positions = np.concatenate([part.positions for part in data.high])
        energies = np.concatenate([part.energies for part in data.high])
        high = dp.Dataset(data.high[0].numbers, positions, energies)
        heights = (energies - dp.analysis.minimize(corrected).get_potential_energy()) / WAVENUMBER
        cut = {span: high[heights < int(span)].split(0.1, seed) for span in RANGES[1:]}
        return {"full": labelled.split(250, seed), **cut}


def shipped():
    """Return the low-level surfaces that come with deltapes."""
    return {"B3LYP": dp.pretrained("ethanol-b3lyp")}


def table_8():
    """Return the paper's bond parameters in eV and Å."""
    return {
        name: {key: value * (1 if key == "length" else KCAL_PER_MOL) for key, value in row.items()}
        for name, row in PAPER["bonds"].items()
    }


def correction(baseline, train, forces=False):
    """Return the polynomial that lifts a baseline to the frames, or fits them without one."""
    polynomial = dp.PIP(degree=2, ridge=0, guard=False)
    train = train if forces else train.without_forces()
    if baseline is None:
        return polynomial.fit(train).surface
    return dp.DeltaModel(baseline, polynomial, guard=False).fit(train).correction_.surface


def added(baseline, polynomial):
    return polynomial if baseline is None else baseline + polynomial


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    data = Data.load()
    note = (
        "A fit of the ethanol study; those named -full are to labels from a fitted surface. "
        f"Data: {data.high[0].credit}; {data.low['B3LYP'][0].credit}"
    )
    for name, model in Fits.fit(shipped(), data).small.items():
        model.save(folder / f"{name}.h5", note)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
