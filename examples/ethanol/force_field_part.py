"""A force field lifted to CCSD(T): Tables 8–11 and 15–17, and Figures 7–11."""

import warnings
from collections import defaultdict

import numpy as np
from checks import Survey, beside, draw_methyl_rotors, guesses, mae, rmse, show, show_frequencies
from fits import FIELDS, PAPER, RANGES, added, correction

import deltapes as dp
from deltapes.plots import finish, new_figure
from deltapes.units import KCAL_PER_MOL, WAVENUMBER

NAMES = {
    "harmonic-published": "harmonic, as published",
    "morse-published": "Morse, as published",
    "harmonic-half": "harmonic, ½k",
    "morse-half": "Morse, ½k",
    "none": "no force field",
}
SPANS = {"bare": "bare", "full": "Δ full", "10000": "Δ 10,000", "5000": "Δ 5,000"}
FREQUENCY_TABLES = {"trans": 10, "gauche": 15, "anti": 16, "syn": 17}
LABELS = (
    "Δ full is fitted to B3LYP geometries labelled by the corrected B3LYP surface, not by CCSD(T) "
    "itself. The others are fitted to CCSD(T)/cc-pVTZ energies below that many cm⁻¹. The paper's "
    "labels are CCSD(T)-F12a/aug-cc-pVDZ (F12), and its angles and dihedrals are not ours."
)


def published(name, span, key):
    return PAPER["fields"].get(name, {}).get(span, {}).get(key)


def show_surfaces(fits, folder):
    """Print the tables and draw the figures that need no reference data."""
    show_parameters(fits.small["force-field"])
    starts = guesses(fits.functionals["B3LYP"][1])
    surveys = {}
    for name in FIELDS:
        if (field := fits.field(name)) is not None:
            surveys[name, "bare"] = Survey(field, starts)
        surveys |= {
            (name, span): Survey(fits.corrected_field(name, span), starts) for span in RANGES
        }
    for point, number in FREQUENCY_TABLES.items():
        for part, name in zip("abcde", FIELDS, strict=True):
            columns = {
                SPANS[span]: (survey.frequencies.get(point), published(name, span, point))
                for (field, span), survey in surveys.items()
                if field == name
            }
            note = LABELS if part == "a" else f"Labels as in Table {number}a."
            if any(ours is None for ours, _ in columns.values()):
                note += f" A dash: the search found no {point} point on that surface."
            title = f"Table {number}{part}. Frequencies of {point}: {NAMES[name]}"
            show_frequencies(title, note, point, columns)
    barriers = {key: survey.barrier() for key, survey in surveys.items()}
    rows = [
        [
            NAMES[name],
            *(beside(barriers.get((name, s)), published(name, s, "barrier")) for s in SPANS),
        ]
        for name in FIELDS
    ]
    note = f"Rigid scans; the paper's direct value is {PAPER['direct']['barrier']}. {LABELS}"
    show("Table 11. Methyl barrier of trans", note, ["", *SPANS.values()], rows)
    shown = [("harmonic-published", "bare"), *((name, "full") for name in FIELDS)]
    labelled = {f"{NAMES[name]}, {SPANS[span]}": surveys[name, span] for name, span in shown}
    draw_methyl_rotors(labelled, folder / "ethanol-field-methyl.png")


def show_parameters(field):
    rows = [
        [name, own.get("length", own.get("angle")), own.get("k", own.get("k3")), own.get("depth")]
        for name, own in field.parameters_.items()
    ]
    rows = [
        [
            name,
            rest and f"{rest:.5g}",
            f"{k / KCAL_PER_MOL:.5g}",
            depth and f"{depth / KCAL_PER_MOL:.5g}",
        ]
        for name, rest, k, depth in rows
    ]
    note = (
        "The bonds are the paper's. It prints no angles or dihedrals: ours are force-matched to "
        'the B3LYP data beside Morse bonds at ½k. "As published" reads every bond and angle '
        "without the ½."
    )
    show("Table 8. Parameters in kcal/mol, Å and degrees", note, ["", "rest", "k", "depth"], rows)


def show_errors(fits, data, folder, splits):
    """Fit every correction anew to several random splits, and print the medians."""
    trans = {"trans": guesses(fits.functionals["B3LYP"][1])["trans"]}
    fields, found = {name: fits.field(name) for name in FIELDS}, defaultdict(list)
    drawn = [fits.ranges(data, seed) for seed in range(splits)]
    for span, parts in (item for ranges in drawn for item in ranges.items()):
        for name, field in fields.items():
            surface = added(field, correction(field, parts[0]))
            miss = mae(Survey(surface, trans).frequencies.get("trans"), PAPER["direct"]["trans"])
            found[name, span].append([*(rmse(surface, part) for part in parts), miss or np.inf])

    def cell(name, span):
        ours = " / ".join(
            beside(x if x < np.inf else None, None) for x in np.median(found[name, span], axis=0)
        )
        if (errors := published(name, span, "rmse")) is None:
            return ours
        miss = mae(published(name, span, "trans"), PAPER["direct"]["trans"])
        return f"{ours} ({errors[0]} / {errors[1]} / {miss:.0f})"

    sizes = ", ".join(f"{len(train):,} / {len(test)}" for train, test in drawn[0].values())
    note = (
        f"Medians over random splits ({splits}) into {sizes} frames; the paper has one split of "
        f"2,069 / 250, 1,124 / 125 and 702 / 65. {LABELS}"
    )
    rows = [[NAMES[name], *(cell(name, span) for span in RANGES)] for name in FIELDS]
    title = "Table 9. Training RMSE / test RMSE / MAE of the trans frequencies from F12"
    show(title, note, ["", *(SPANS[span] for span in RANGES)], rows)
    draw_errors(fits, *drawn[0]["full"], folder / "ethanol-field-errors.png")


def draw_errors(fits, train, test, path):
    """Draw what each field leaves for the correction, and what the correction leaves."""
    figure, (before, after) = new_figure(2)
    lowest = dp.analysis.minimize(fits.functionals["B3LYP"][1]).get_potential_energy()
    for name in ["harmonic-published", "morse-published", "morse-half"]:
        gaps = train.energies - lowest - fits.field(name).energy(train)
        heights = (train.energies - lowest) / WAVENUMBER
        before.plot(heights, gaps / WAVENUMBER, ".", markersize=3, label=NAMES[name])
        with warnings.catch_warnings(action="ignore", category=dp.ExtrapolationWarning):
            misses = fits.corrected_field(name, "full").energy(test) - test.energies
        after.plot((test.energies - lowest) / WAVENUMBER, misses / WAVENUMBER, ".", markersize=4)
    xlabel = "corrected B3LYP surface above its minimum (cm⁻¹)"
    before.set(title="train", xlabel=xlabel, ylabel="label less force field (cm⁻¹)")
    after.set(title="test", xlabel=xlabel, ylabel="error of force field + Δ (cm⁻¹)")
    before.legend(frameon=False, markerscale=3)
    finish(figure, path)
