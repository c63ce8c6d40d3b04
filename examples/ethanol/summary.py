"""The five functionals in one Markdown table, from the stored fits: ``python summary.py``."""

from checks import POINTS, Survey, beside, guesses, mae, rmse
from dft_part import GRADIENT_UNIT, unshifted
from fits import PAPER, PUBLISHED, Data, Fits

from deltapes import analysis


def column(name, functionals, data):
    """Return one functional's figures in cm⁻¹, with the paper's in parentheses."""
    (low, corrected), (train, test), paper = functionals[name], data.low[name], PUBLISHED[name]
    before, after = (Survey(surface, guesses(surface)) for surface in (low, corrected))
    direct = PAPER["direct"]["trans"]

    def from_direct(survey, level):
        return beside(
            mae(survey.frequencies.get("trans"), direct), mae(paper[level]["trans"], direct)
        )

    from_paper = mae(before.frequencies.get("trans"), paper["low"]["trans"])
    gradients = (
        analysis.gradient_errors(each, data.high[1], GRADIENT_UNIT) for each in (low, corrected)
    )
    heights = zip(list(POINTS)[1:], paper["corrected"]["energies"], strict=True)
    return {
        "Labels, training / test": f"{len(train):,} / {len(test):,}",
        "Test RMSE against them": beside(rmse(low, test), paper["low"]["rmse"][1]),
        "The same for unshifted B3LYP": f"{unshifted(functionals, test):,.0f}",
        "Trans frequencies, MAE from the paper's": "–"
        if from_paper is None
        else f"{from_paper:.1f}",
        "Trans frequencies, MAE from F12": from_direct(before, "low"),
        "+ Δ: CCSD(T) test RMSE": beside(
            rmse(corrected, data.high[1]), paper["corrected"]["rmse"][1]
        ),
        "+ Δ: trans frequencies, MAE from F12": from_direct(after, "corrected"),
        **{f"+ Δ: {point} above trans": beside(after.height(point), own) for point, own in heights},
        "Gradient RMSE per bohr, before → after Δ": " → ".join(f"{e.rmse:,.0f}" for e in gradients),
    }


def main():
    fits, data = Fits.load(), Data.load()
    columns = {name: column(name, fits.functionals, data) for name in fits.low}
    rows = [[title, *(own[title] for own in columns.values())] for title in columns["B3LYP"]]
    print("| |", " | ".join(columns), "|\n" + "|---" * (len(columns) + 1) + "|")
    for row in rows:
        print("|", " | ".join(row), "|")
    print(f"\n{fits.caveats}")


if __name__ == "__main__":
    main()
