"""Track the crossover through force weights, optimisers and curves: ``python sweep.py FOLDER``.

Each comparison is added to FOLDER/sweep.csv as it ends, and none that is there is run again. So
a run can be resumed, and this script's own folder gives the table and the figure at once.
"""

import csv
import sys
from itertools import pairwise, product
from pathlib import Path

import numpy as np
from protocol import CUTOFFS, SEEDS, Case, crossover, draw_ratios, errors_of, run

from deltapes.plots import finish, new_figure
from deltapes.report import table

FINE_CUTOFFS = sorted({*CUTOFFS, 1.25, 1.75, 2.25, 2.5, 2.75, 3.5, 4.0, 5.0})
COARSE_CUTOFFS = (*CUTOFFS, 5.0)
FORCE_WEIGHTS = (0, 0.001, 0.01, 0.1, 1, 10, 100, 1000)
#: Each panel's curve, optimiser, force weights and cutoffs.
PANELS = {
    "LCAO, Adam": ("lcao", "adam", FORCE_WEIGHTS, FINE_CUTOFFS),
    "exact, Adam": ("exact", "adam", (0, 1), COARSE_CUTOFFS),
    "LCAO, Levenberg–Marquardt": ("lcao", "auto", (0, 1), COARSE_CUTOFFS),
    "exact, Levenberg–Marquardt": ("exact", "auto", (0, 1), COARSE_CUTOFFS),
}


def cases():
    return [
        Case(curve, optimizer, *settings)
        for curve, optimizer, weights, cutoffs in PANELS.values()
        for settings in product(weights, cutoffs, SEEDS)
    ]


def completed(path, wanted):
    """Return the errors of all cases, after running those that the file lacks."""
    if not path.exists():
        path.write_text(
            ",".join([*Case._fields, "direct_cm-1", "on_coulomb_cm-1"]) + "\n", encoding="utf-8"
        )
    results = {}
    with path.open("r+", buffering=1, encoding="utf-8") as file:
        for curve, optimizer, *numbers in list(csv.reader(file))[1:]:
            weight, cutoff, seed, *errors = map(float, numbers)
            results[Case(curve, optimizer, weight, cutoff, int(seed))] = errors
        for case, errors in run([case for case in wanted if case not in results]):
            results[case] = [float(f"{error:.5g}") for error in errors]
            print(*case, *results[case], sep=",", file=file)
    return results


def bracket(cutoffs, ratios):
    """Return the two cutoffs between which the ratio first falls to 1."""
    found = crossover(cutoffs, ratios)
    below = {high: low for low, high in pairwise([0, *cutoffs])}
    return "none" if found is None else f"{below[found]:g}–{found:g}"


def summary(results):
    rows = []
    for name, (curve, optimizer, weights, cutoffs) in PANELS.items():
        for weight in weights:
            direct, on_coulomb = errors_of(results, cutoffs, curve, optimizer, weight)
            ratios = direct / on_coulomb
            by_seed = " ".join(f"{crossover(cutoffs, each) or '–':>4}" for each in ratios.T)
            errors = np.median(direct[0]), np.median(on_coulomb[0])
            rows.append(
                [name, str(weight), bracket(cutoffs, np.median(ratios, 1)), by_seed, *errors]
            )
    header = ["", "λ", "crossover (bohr)", "seed by seed", "A at 0.15 (cm⁻¹)", "B at 0.15"]
    return table(header, rows)


def draw(results, path):
    """Draw each panel's ratios, and beside them the crossover against the force weight."""
    from matplotlib import colormaps

    shades = ["k", *colormaps["turbo"](np.linspace(0.05, 1, 7))]
    colours = dict(zip(FORCE_WEIGHTS, shades, strict=True))
    figure, _ = new_figure(3)
    figure.clear()
    figure.set_figheight(7)
    first, second, third, fourth = PANELS
    panels = figure.subplot_mosaic([[first, second, "crossover"], [third, fourth, "crossover"]])
    for name, (curve, optimizer, weights, cutoffs) in PANELS.items():
        for weight in weights:
            ratios = np.divide(*errors_of(results, cutoffs, curve, optimizer, weight))
            draw_ratios(panels[name], cutoffs, ratios, color=colours[weight], label=f"λ = {weight}")
        panels[name].set_title(name)
        panels[name].legend(frameon=False, ncols=2, fontsize="small")
    _draw_crossovers(panels["crossover"], results)
    finish(figure, path)


def _draw_crossovers(axes, results):
    for place, weight in enumerate(FORCE_WEIGHTS):
        ratios = np.divide(*errors_of(results, FINE_CUTOFFS, "lcao", "adam", weight))
        median, *seeds = (crossover(FINE_CUTOFFS, r) for r in (np.median(ratios, 1), *ratios.T))
        below = FINE_CUTOFFS[FINE_CUTOFFS.index(median) - 1]
        bars = axes.bar(place, median - below, bottom=below, color="C0", alpha=0.4)
        (dots,) = axes.plot(place + np.linspace(-0.25, 0.25, len(seeds)), seeds, "k.")
    axes.legend([bars, dots], ["bracket of the median", "one seed"], frameon=False)
    axes.set_xticks(range(len(FORCE_WEIGHTS)), map(str, FORCE_WEIGHTS))
    axes.set(title="LCAO, Adam", xlabel="force weight λ", ylabel="crossover (bohr)", ylim=(0, None))


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    results = completed(folder / "sweep.csv", cases())
    print(summary(results))
    draw(results, folder / "h2plus-sweep.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path())
