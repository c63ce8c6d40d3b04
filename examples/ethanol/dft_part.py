"""DFT surfaces lifted to CCSD(T): Tables 1–7 and 12–14, and Figures 1–6.

``functionals`` maps a functional to its low-level and its corrected surface.
"""

import numpy as np
from ase.visualize.plot import plot_atoms
from checks import POINTS, Survey, beside, draw_methyl_rotors, guesses, rmse, show, show_frequencies
from fits import PAPER, correction

from deltapes import analysis
from deltapes.analysis.plots import finish, new_figure
from deltapes.units import WAVENUMBER

PUBLISHED = PAPER["functionals"]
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
    for point, number in FREQUENCY_TABLES.items():
        columns = {
            label(name, level): (survey.frequencies.get(point), PUBLISHED[name][level][point])
            for (name, level), survey in surveys.items()
        }
        note = f"{BASIS} The basis set moves frequencies, so ours cannot land on the F12 column."
        show_frequencies(f"Table {number}. Frequencies of {point}", note, point, columns)
    show_barriers(surveys)
    draw_points(surveys["B3LYP", "corrected"].points, folder / "ethanol-points.png")
    draw_frequencies(surveys, folder / "ethanol-frequencies.png")
    labelled = {label(*key): survey for key, survey in surveys.items()}
    draw_methyl_rotors(labelled, folder / "ethanol-methyl.png")


def show_errors(functionals, data, folder):
    """Print the tables and draw the figures that compare with reference data."""
    low = {name: [rmse(functionals[name][0], d) for d in parts] for name, parts in data.low.items()}
    note = "The B3LYP data are the paper's. Its split is not public; ours is 8,500 / 2,511."
    show_rmse("Table 1. RMSE of the low-level surfaces", note, low, "low", "rmse")
    note = "This needs DFT labels at the CCSD(T) geometries, which are not public."
    show_rmse("Table 2. RMSE of the corrections alone", note, {}, "corrected", "correction_rmse")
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


def show_rmse(title, note, ours, level, key):
    def cell(name, part):
        return beside(ours[name][part] if name in ours else None, PUBLISHED[name][level][key][part])

    rows = [
        [row, *(cell(name, i) for name in PUBLISHED)] for i, row in enumerate(["train", "test"])
    ]
    show(title, note, ["", *PUBLISHED], rows)


def show_energies(title, note, surveys, level):
    rows = []
    for place, point in enumerate(list(POINTS)[1:]):
        rows.append([point, PAPER["direct"]["energies"][place]])
        for name, columns in PUBLISHED.items():
            ours = surveys[name, level].height(point) if (name, level) in surveys else None
            rows[-1].append(beside(ours, columns[level]["energies"][place]))
    show(title, note, ["", "F12", *PUBLISHED], rows)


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
    show(f"Figure 5. Gradient errors in {errors.unit}", note, header, rows)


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
    figure, axes = new_figure()
    for key, survey in surveys.items():
        if "trans" in survey.frequencies:
            gaps = np.subtract(PAPER["direct"]["trans"], survey.frequencies["trans"])
            axes.plot(np.arange(1, 22), gaps, marker="o", markersize=4, label=label(*key))
    axes.axhline(0, color="k", linewidth=0.6)
    axes.set(xlabel="mode of trans", ylabel="F12 less surface (cm⁻¹)", xticks=range(1, 22, 2))
    axes.legend(frameon=False)
    finish(figure, path)


def draw_errors(low, corrected, high, path):
    figure, panels = new_figure(2)
    lowest = analysis.minimize(corrected).get_potential_energy()
    for axes, title, data in zip(panels, ["train", "test"], high, strict=True):
        heights, misses = (data.energies - lowest) / WAVENUMBER, low.energy(data) - data.energies
        axes.plot(heights, (misses - misses.mean()) / WAVENUMBER, ".", color="0.65")
        axes.plot(heights, (corrected.energy(data) - data.energies) / WAVENUMBER, ".")
        axes.set(title=title, xlabel="CCSD(T) above the minimum (cm⁻¹)", ylabel="error (cm⁻¹)")
    names = ["low level, offset removed", "corrected"]
    figure.legend(names, frameon=False, loc="outside upper center", ncols=2)
    finish(figure, path)
