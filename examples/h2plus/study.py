"""Repeat Table 1 and Figure 1 of P. Johnston's H₂⁺ note: ``python study.py [FOLDER] [--quick]``.

The note is "Does force training move where Coulomb subtraction helps an H2+ neural potential?",
pvjohnston.com, 2026-07-21. ``--quick`` runs the first of its five seeds alone.
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
from protocol import CUTOFFS, SEEDS, Case, crossover, draw_ratios, errors_of, run

from deltapes.plots import finish, new_figure
from deltapes.report import table

#: The note's median ratios at each cutoff, by force weight.
NOTE = {
    0: (53.371, 21.738, 12.158, 10.746, 10.012, 1.779, 1.700, 0.583),
    1: (1830.353, 212.412, 23.837, 8.918, 5.765, 3.072, 0.261, 0.334),
}
LOSSES = {0: "energy", 1: "energy + force"}


def main(folder, seeds=SEEDS):
    cases = [Case("lcao", "adam", *settings) for settings in product(NOTE, CUTOFFS, seeds)]
    results = dict(run(cases))
    figure, axes = new_figure()
    for weight, published in NOTE.items():
        direct, on_coulomb = errors_of(results, CUTOFFS, "lcao", "adam", weight, seeds=seeds)
        report(LOSSES[weight], direct, on_coulomb, published)
        draw_ratios(axes, CUTOFFS, direct / on_coulomb, label=LOSSES[weight])
        axes.plot(CUTOFFS, published, "ko", fillstyle="none", label="the note" if weight else None)
    axes.legend(frameon=False)
    folder.mkdir(parents=True, exist_ok=True)
    finish(figure, folder / "h2plus.png")


def report(loss, direct, on_coulomb, published):
    ratios = np.median(direct / on_coulomb, axis=1)
    columns = (
        map(str, CUTOFFS),
        np.median(direct, axis=1),
        np.median(on_coulomb, axis=1),
        (f"{ratio:.3f}" for ratio in ratios),
        (f"{ratio:.3f}" for ratio in published),
        (f"{gap:+.2%}" for gap in ratios / published - 1),
    )
    print(f"Loss: {loss}. Medians of {direct.shape[1]} of the note's 5 seeds")
    header = ["cutoff (bohr)", "A (cm⁻¹)", "B (cm⁻¹)", "A / B", "the note", "difference"]
    print(table(header, zip(*columns, strict=True)))
    ours, theirs = crossover(CUTOFFS, ratios), crossover(CUTOFFS, published)
    print(f"Crossover: {ours} bohr (the note: {theirs})\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path())
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_args()
    main(arguments.folder, SEEDS[:1] if arguments.quick else SEEDS)
