"""A third Δ, from CCSD(T)/cc-pVTZ towards the paper's F12: ``python basis_set.py [MODEL.h5]``.

It is fitted to the difference of the two MP2 levels that ``basis_labels.py`` computes.
"""

from pathlib import Path

import cyclopts
from checks import POINTS, Survey, guesses, mae, show
from fits import LABELS, PAPER, PUBLISHED

import deltapes as dp


def differences(surface):
    """Return the surface's own labels, plus the large basis's MP2 less the small one's."""
    small, large = (
        dp.read(LABELS / f"ethanol-mp2-{basis}.npz") for basis in ("cc-pvtz", "heavy-aug-cc-pvqz")
    )
    energies, forces = surface.bare.energy_and_forces(small)
    return small.replace(
        energies=energies + large.energies - small.energies,
        forces=forces + large.forces - small.forces,
        level="fitted CCSD(T)/cc-pVTZ + MP2 basis-set correction",
    )


def corrected():
    """Return ``ethanol-ccsdt`` with its correction for the basis set."""
    surface = dp.pretrained("ethanol-ccsdt")
    return dp.DeltaModel(surface, dp.PIP()).fit(differences(surface))


def main(output: Path | None = None, /):
    """Print the stationary points and frequencies, and save the surface if given a file."""
    print(model := corrected())
    if output:
        model.save(output)
    surveys = [Survey(each, guesses(each)) for each in (model.baseline, model)]
    direct, theirs = PAPER["direct"], PUBLISHED["B3LYP"]["corrected"]
    header = ["cc-pVTZ", "+ basis set", "the paper's B3LYP + Δ", "F12"]

    rows = [
        [point, *(each.height(point) for each in surveys), paper, own]
        for point, paper, own in zip(
            list(POINTS)[1:], theirs["energies"], direct["energies"], strict=True
        )
    ]
    barriers = (each.barrier(relax=True) for each in surveys)
    rows.append(["methyl", *barriers, theirs["barrier"], direct["barrier"]])
    show("Energies above trans", "In cm⁻¹. Our methyl rotor is relaxed.", ["", *header], rows)
    for point in POINTS:
        columns = [*(each.frequencies[point] for each in surveys), theirs[point], direct[point]]
        rows = [[mode + 1, *row] for mode, row in enumerate(zip(*columns, strict=True))]
        rows.append(["MAE from F12", *(mae(each, direct[point]) for each in columns[:3]), None])
        show(f"Frequencies of {point}", "In cm⁻¹.", ["mode", *header], rows)


if __name__ == "__main__":
    cyclopts.run(main)
