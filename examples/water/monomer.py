"""Fit the shipped ``h2o-ccsdt`` again: ``python monomer.py FILE``.

Its labels are those of two runs of ``deltapes spectrum H2O``, computed with PySCF. The walkers are
the frames on which those runs measured their errors, and no fit has seen them.
"""

from pathlib import Path

import cyclopts

import deltapes as dp

LABELS = Path(__file__).with_name("labels")


def main(output: Path, /):
    """Fit B3LYP and its correction to CCSD(T), and save the model."""
    low, high, walkers = (
        dp.read(LABELS / f"monomer-{name}.xyz") for name in ("b3lyp", "ccsdt", "walkers")
    )
    model = dp.DeltaModel(dp.PIP().fit(low), dp.PIP()).fit(high)
    print(model, model.evaluate(walkers), sep="\n\n")
    model.save(output)


if __name__ == "__main__":
    cyclopts.run(main)
