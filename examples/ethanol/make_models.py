"""Fit the shipped ethanol models to the public data: ``python make_models.py FOLDER``.

The B3LYP surface takes about five minutes on two cores, and 3 GB of memory.
"""

import sys
from pathlib import Path

import deltapes as dp


def main(folder: Path) -> None:
    low, low_test = dp.datasets.split("ethanol-b3lyp")
    high, high_test = dp.datasets.split("ethanol-ccsdt")

    dft = dp.PIP(degree=4).fit(low)
    dft.save(folder / "ethanol-b3lyp.h5", note=f"Data: {low.credit}")
    print(dft, dft.evaluate(low_test), sep="\n")

    model = dp.DeltaModel(dft, dp.PIP(degree=3)).fit(high)
    model.save(folder / "ethanol-ccsdt.h5", note=f"Data: {high.credit}; {low.credit}")
    report = model.evaluate(high_test)
    report.plot("ethanol-errors.png")
    print(model, report, sep="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
