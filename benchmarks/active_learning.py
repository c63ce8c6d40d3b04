"""Active learning. ``python benchmarks/active_learning.py --help`` lists the benchmarks."""

import warnings
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import cyclopts
import numpy as np
from ase.build import molecule

import deltapes as dp
from deltapes.levels.labelling import as_level
from deltapes.report import table
from deltapes.units import WAVENUMBER
from deltapes.workflows import choose

app = cyclopts.App()
#: Both ways start from the same random frames, and refit at these numbers of labels.
SIZES = [*range(20, 200, 20), *range(200, 400, 25), *range(400, 801, 50)]


@app.command
def xtb(folder: Path, /, *smiles: str) -> None:
    """Learn GFN2-xTB from GFN1-xTB, and compare with VPT2 on GFN2-xTB itself, which is kept."""
    warnings.simplefilter("ignore")
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for each in smiles or ("OC=O", "CC(C)=O", "NCC(=O)O"):
        with TemporaryDirectory() as empty:
            options = {"smiles": each, "levels": ["GFN1-xTB", "GFN2-xTB"], "folder": empty}
            planned = dp.learn(**options, plan=True).seconds
            run = dp.learn(**options)
        found = dp.analysis.spectrum(run.model, method="vpt2")
        if not (kept := folder / f"{found.atoms.get_chemical_formula()}.txt").exists():
            calculator = as_level("GFN2-xTB").calculator
            np.savetxt(kept, dp.analysis.spectrum(calculator, found.atoms).fundamentals)
        misses = abs(found.fundamentals - np.loadtxt(kept))
        is_small = [marks.get("torsion", 0) is not None for marks in found.marks]
        covered = 100 * np.mean((misses < 2 * found.errors)[is_small])
        labels = run.model.validation_.labels
        rows.append(
            [each, labels, run.seconds, planned, misses[is_small].mean(), misses.mean(), covered]
        )
    print(table(["", "labels", "seconds", "planned", "mean", "with torsions", "% within 2σ"], rows))


@app.command
def ammonia(folder: Path, /, *, seed: int = 0) -> None:
    """Learn MP2/cc-pVDZ from Hartree–Fock, and label the walkers of a new Monte Carlo run."""
    warnings.simplefilter("ignore", dp.ExtrapolationWarning)
    learning = dp.workflows.learn(molecule("NH3"), "HF/cc-pVDZ", "MP2/cc-pVDZ", folder, seed=seed)
    state = dp.simulation.diffusion_monte_carlo(learning.model, walkers=2000, steps=2000, seed=999)
    fresh = dp.label(state.walkers(), "MP2/cc-pVDZ", folder / "fresh.labels", forces=False)
    print(learning, f"Fresh walkers. {learning.model.evaluate(fresh)}", sep="\n\n")


@app.command
def ethanol(
    *, seeds: int = 10, target: float = 40.0, ridge: float | None = None, resplit: bool = False
) -> None:
    """Count the CCSD(T) energies, chosen or random, that reach a test RMSE of ``target`` cm⁻¹.

    With --resplit, each seed draws its own 200 test frames in place of the standard ones.
    """
    warnings.simplefilter("ignore", dp.ExtrapolationWarning)
    frames, standard = dp.datasets.load("ethanol-ccsdt"), dp.datasets.split("ethanol-ccsdt")
    model = dp.DeltaModel(
        dp.pretrained("ethanol-b3lyp"), dp.PIP(2, ridge="auto" if ridge is None else ridge)
    )

    def labels_needed(seed: int, active: bool) -> float:
        """Return where the learning curve first crosses the target, between two fits."""
        parts = frames.split(200, seed) if resplit else standard
        pool, test = (part.without_forces() for part in parts)
        order, error = np.random.default_rng(seed).permutation(len(pool)), np.inf
        model.fit(pool[order[: SIZES[0]]])
        for known, size in pairwise(SIZES):
            if active:
                old, rest = np.split(order, [known])
                best = choose(model, pool[rest], size - known, labelled=pool[old], forces=False)
                order = np.concatenate([old, rest[best], np.delete(rest, best)])
            last, error = error, -model.fit(pool[order[:size]]).score(test) / WAVENUMBER
            if error <= target:
                return size - (size - known) * (target - error) / (last - error)
        print(f"seed {seed}: the whole pool gives {error:.1f} cm⁻¹, and counts as needed")
        return float(len(pool))

    counts = np.array(
        [[labels_needed(s, active) for active in (False, True)] for s in range(seeds)]
    )
    rows = [
        [name, *row, row[0] / row[1]]
        for name, row in [*enumerate(counts), ("mean", counts.mean(0))]
    ]
    print(table(["seed", "random", "chosen", "ratio"], rows))


if __name__ == "__main__":
    app()
