"""DFT surfaces lifted to CCSD(T): Tables 1–7 and 12–14, and Figures 1–6.

``functionals`` maps a functional to its low-level and its corrected surface.
"""

from itertools import product

import numpy as np
from ase.visualize.plot import plot_atoms
from checks import (
    POINTS,
    Survey,
    beside,
    draw_methyl_rotors,
    evaluation,
    guesses,
    rmse,
    show,
    show_frequencies,
)
from fits import PAPER, PUBLISHED, correction

from deltapes import analysis
from deltapes.plots import finish, new_figure
from deltapes.units import WAVENUMBER

LEVELS = ("low", "corrected")
FREQUENCY_TABLES = {"trans": 6, "gauche": 12, "anti": 13, "syn": 14}
BASIS = "Our corrections are to CCSD(T)/cc-pVTZ, the paper's to CCSD(T)-F12a/aug-cc-pVDZ (F12)."
GRADIENT_UNIT = "cm-1/bohr"


def show_surfaces(functionals, folder):
    """Print the tables and draw the figures that need no reference data."""
    surveys = {
        (name, level): Survey(surface, guesses(surface))
        for name, surfaces in functionals.items()
        for level, surface in zip(LEVELS, surfaces, strict=True)
    }
    note = "Ours are from the fitted surfaces, the paper's from direct DFT calculations."
    show_energies("Table 4. Low-level energies above trans", note, surveys, "low")
    show_energies("Table 5. Corrected energies above trans", BASIS, surveys, "corrected")
    note = f"{BASIS} The basis set moves frequencies, so ours cannot land on the F12 column."
    for (point, number), level in product(FREQUENCY_TABLES.items(), LEVELS):
        columns = {
            label(name, level): (
                surveys[name, level].frequencies.get(point),
                PUBLISHED[name][level][point],
            )
            for name in functionals
        }
        part, text = ("a", "The low levels.") if level == "low" else ("b", note)
        show_frequencies(f"Table {number}{part}. Frequencies of {point}", text, point, columns)
    show_barriers(surveys)
    draw_points(surveys["B3LYP", "corrected"].points, folder / "ethanol-points.png")
    draw_frequencies(surveys, folder / "ethanol-frequencies.png")
    labelled = {label(name, "corrected"): surveys[name, "corrected"] for name in functionals}
    draw_methyl_rotors(labelled, folder / "ethanol-methyl.png")


def show_errors(functionals, data, folder):
    """Print the tables and draw the figures that compare with reference data."""
    parts = {name: data.low[name] for name in functionals}
    low = {name: [rmse(functionals[name][0], d) for d in parts[name]] for name in functionals}
    note = (
        "Each is against its own labels. Those of B3LYP are the paper's, in another split, and "
        "those of PBE are rMD17's. The unshifted B3LYP surface has its mean offset removed."
    )
    more = [
        ["unshifted B3LYP, test", *(unshifted(functionals, test) for _, test in parts.values())],
        ["frames", *(f"{len(train):,} / {len(test):,}" for train, test in parts.values())],
    ]
    show_rmse("Table 1. RMSE of the low-level surfaces", note, low, "low", "rmse", more)
    note = "This needs DFT labels at the CCSD(T) geometries, which are not public."
    title, nothing = "Table 2. RMSE of the corrections alone", dict.fromkeys(low, (None, None))
    show_rmse(title, note, nothing, "corrected", "correction_rmse")
    high = {name: [rmse(pair[1], d) for d in data.high] for name, pair in functionals.items()}
    note = (
        f"{BASIS} Ours fit CCSD(T) less the fitted surface, on 800 / 200 frames that span 11,000 "
        "cm⁻¹. The paper's fit CCSD(T) less DFT, on 2,069 / 250 that span 32,000."
    )
    show_rmse("Table 3. RMSE of the corrected surfaces", note, high, "corrected", "rmse")
    for name, (low, corrected) in functionals.items():
        draw_errors(low, corrected, data.high, folder / f"ethanol-errors-{name}.png")
        show_gradients(name, low, corrected, data.high, folder / f"ethanol-gradients-{name}.png")


def label(name, level):
    return name if level == "low" else f"{name} + Δ"


def unshifted(functionals, data):
    """Return the RMSE of the B3LYP surface against another level, less the mean offset."""
    return evaluation(functionals["B3LYP"][0], data).rmse_without_offset


def show_rmse(title, note, ours, level, key, more=()):
    rows = [
        [row, *(beside(own[part], PUBLISHED[name][level][key][part]) for name, own in ours.items())]
        for part, row in enumerate(["train", "test"])
    ]
    show(title, note, ["", *ours], [*rows, *more])


def show_energies(title, note, surveys, level):
    names, rows = [name for name, own in surveys if own == level], []
    for place, point in enumerate(list(POINTS)[1:]):
        cells = (
            beside(surveys[name, level].height(point), PUBLISHED[name][level]["energies"][place])
            for name in names
        )
        rows.append([point, PAPER["direct"]["energies"][place], *cells])
    show(title, note, ["", "F12", *names], rows)


def show_barriers(surveys):
    rows = []
    for (name, level), survey in surveys.items():
        paper = PUBLISHED[name][level].get("barrier")
        rows.append([label(name, level), survey.barrier(), survey.barrier(relax=True), paper])
    rows.append(["F12", None, None, PAPER["direct"]["barrier"]])
    note = f'{BASIS} The paper calls its scans "not fully relaxed", so both of ours are shown.'
    show("Table 7. Methyl barrier of trans", note, ["", "rigid", "relaxed", "paper"], rows)


def show_gradients(name, low, corrected, high, path):
    surfaces = {
        name: low,
        "+ Δ on energies": corrected,
        "+ Δ on energies and forces": low + correction(low, high[0], forces=True),
    }
    rows, (figure, (size, direction)) = [], new_figure(2)
    for (row, surface), colour in zip(surfaces.items(), ["0.65", "C0", "C1"], strict=True):
        errors = analysis.gradient_errors(surface, high[1], GRADIENT_UNIT)
        cosines = (f"{value:.5f}" for value in (errors.cosines.mean(), errors.cosines.min()))
        rows.append([row, errors.rmse, errors.magnitudes.mean(), *cosines])
        size.plot(errors.magnitudes, ".", color=colour, label=row)
        direction.semilogy(1 - errors.cosines, ".", color=colour)
    size.set(xlabel="test frame", ylabel=f"mean absolute error ({errors.unit})", ylim=(0, None))
    direction.set(xlabel="test frame", ylabel="1 − cos θ")
    figure.legend(frameon=False, loc="outside upper center", ncols=3)
    finish(figure, path)
    note = f"Against CCSD(T)/cc-pVTZ on all {len(high[1])} test frames; the paper draws 10."
    header = ["", "RMSE", "MAE", "mean cos θ", "lowest cos θ"]
    show(f"Figure 5. Gradient errors of {name} in {errors.unit}", note, header, rows)


def draw_points(points, path):
    figure, panels = new_figure(len(POINTS))
    figure.set_size_inches(10, 2.6)
    for axes, name in zip(panels, POINTS, strict=True):
        axes.set(title=name)
        axes.set_axis_off()
        if name in points:
            atoms = points[name].copy()
            # One view for all four, from the C–C–O plane.
            along, other = atoms.positions[[2, 0]] - atoms.positions[1]
            normal = np.cross(along, other)
            frame = np.array([along, np.cross(normal, along), normal])
            atoms.positions = atoms.positions @ (frame.T / np.linalg.norm(frame, axis=1))
            plot_atoms(atoms, axes, radii=0.8, rotation="-30x")
    finish(figure, path)


def draw_frequencies(surveys, path):
    figure, panels = new_figure(2)
    panels[1].sharey(panels[0])
    for (name, level), survey in surveys.items():
        gaps = np.subtract(PAPER["direct"]["trans"], survey.frequencies.get("trans", np.nan))
        panels[LEVELS.index(level)].plot(range(1, 22), gaps, marker="o", markersize=4, label=name)
    for axes, title in zip(panels, ["low level", "corrected"], strict=True):
        axes.axhline(0, color="k", linewidth=0.6)
        axes.set(title=title, xlabel="mode of trans", xticks=range(1, 22, 2))
    panels[0].set(ylabel="F12 less surface (cm⁻¹)")
    panels[1].legend(frameon=False)
    finish(figure, path)


def draw_errors(low, corrected, high, path):
    figure, panels = new_figure(2)
    lowest = analysis.minimize(corrected).get_potential_energy()
    for axes, title, data in zip(panels, ["train", "test"], high, strict=True):
        heights = (data.energies - lowest) / WAVENUMBER
        before, after = evaluation(low, data), evaluation(corrected, data)
        axes.plot(heights, before.predicted - before.reference - before.offset, ".", color="0.65")
        axes.plot(heights, after.predicted - after.reference, ".")
        axes.set(title=title, xlabel="CCSD(T) above the minimum (cm⁻¹)", ylabel="error (cm⁻¹)")
    names = ["low level, offset removed", "corrected"]
    figure.legend(names, frameon=False, loc="outside upper center", ncols=2)
    finish(figure, path)
