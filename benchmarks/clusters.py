"""The many-body expansion: ``python benchmarks/clusters.py xtb FOLDER``, or ``… four-body``.

``xtb`` needs tblite, and keeps its labels in the folder.
"""

import os
import tracemalloc
import warnings
from itertools import combinations
from pathlib import Path

import cyclopts
import numpy as np
from ase import Atoms
from ase.build import molecule
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from yardstick import best_time, limit, show, threads

import deltapes as dp
from deltapes.core.potential import Surface
from deltapes.levels.labelling import as_level
from deltapes.molecule.geometry import distances
from deltapes.terms.bodies import Tail
from deltapes.units import WAVENUMBER
from deltapes.workflows import label_clusters, sample_clusters, sample_modes

app = cyclopts.App()
LEVEL = "GFN2-xTB"
#: Tetramers are near twins if their sorted distances differ by less than this, Å rms.
TWINS = 0.02


def rms(errors):
    return np.sqrt(np.mean(np.square(errors))) / WAVENUMBER


def interaction(calculator, atoms):
    parts = [atoms[start : start + 3] for start in range(0, len(atoms), 3)]
    energies = [
        calculator.get_potential_energy(Atoms(a.numbers, a.positions)) for a in [atoms, *parts]
    ]
    return energies[0] - sum(energies[1:])


def three_body_expansion(calculator, atoms):
    """Return a hexamer's interaction energy from its exact pairs and triples."""
    pairs, triples = (
        sum(
            interaction(calculator, atoms[np.arange(18).reshape(6, 3)[list(own)].ravel()])
            for own in combinations(range(6), size)
        )
        for size in (2, 3)
    )
    return triples - 3 * pairs


def droplet(monomer, count):
    """Return randomly turned monomers on a cubic grid at water's density, within a sphere."""
    grid, rng = 3.1 * (np.indices((9, 9, 9)).reshape(3, -1).T - 4), np.random.default_rng(0)
    return placed(monomer, grid[np.argsort(np.linalg.norm(grid, axis=1))[:count]], rng)


def placed(monomer, places, rng):
    cluster = Atoms()
    for place in places:
        (own := Atoms(monomer.numbers, monomer.positions - monomer.positions[0])).euler_rotate(
            *rng.uniform(0, 360, 3)
        )
        own.translate(place)
        cluster += own
    return cluster


def cost(model, cluster):
    """Return the seconds and the bytes that one geometry takes, for each monomer."""
    seconds = best_time(lambda: model.energy_and_forces(cluster), 40)
    tracemalloc.start()
    model.energy_and_forces(cluster)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array([seconds, peak]) * 3 / len(cluster)


@app.command
def xtb(folder: Path, /):
    """Fit water at GFN2-xTB to 1,000 pairs and 2,400 triples, and test and time it."""
    folder.mkdir(exist_ok=True)
    direct = as_level(LEVEL).calculator
    modes = dp.analysis.normal_modes(
        direct, dp.analysis.minimize(direct, molecule("H2O"), fmax=1e-3)
    )
    monomer = dp.PIP().fit(
        dp.label(sample_modes(modes, 200, 3.0), LEVEL, folder / "monomers.labels")
    )

    def labelled(size, count, model, seed):
        frames = sample_clusters([modes] * size, count, model, seed=seed)
        return label_clusters(frames, LEVEL, folder / f"clusters-{seed}.labels")

    first = dp.ManyBody().fit([monomer, labelled(2, 300, None, 0)])
    model = dp.ManyBody().fit([monomer, labelled(2, 1000, first, 1), labelled(3, 2400, first, 3)])
    test, dimer = labelled(2, 1500, first, 12), dp.analysis.minimize(model)
    misses = model.by_order(test)[:, 1] - test.energies
    exact = 2 * direct.get_potential_energy(modes.atoms)
    exact -= dp.analysis.minimize(direct, dimer, fmax=1e-3).get_potential_energy()
    rows = [
        ("dimer: RMSE where V₂ < 0, cm⁻¹", rms(misses[test.energies < 0]), "≤ 12"),
        ("  error of Dₑ", (dp.analysis.binding_energy(model) - exact) / WAVENUMBER, "± 10"),
    ]
    for length in 8, 20, 100:
        (apart := dimer.copy()).set_distance(0, 3, length, fix=0, indices=[3, 4, 5])
        share = model.by_order(apart)[1] / interaction(direct, apart)
        rows.append((f"  error of V₂ at {length} Å, %", 100 * (share - 1), "± 15"))
    hexamers = sample_clusters([modes] * 6, 270, model, walkers=0, seed=13)
    # A third of those lie at random, and are left out.
    energies = model.by_order(hexamers)[:, 1:].sum(axis=1)
    bound = np.argsort(energies)[:90]
    truth = np.array([interaction(direct, hexamers[n]) for n in bound])
    expanded = np.array([three_body_expansion(direct, hexamers[n]) for n in bound])
    rows += [
        ("hexamers: mean interaction", truth.mean() / WAVENUMBER, ""),
        ("  RMSE", rms(energies[bound] - truth), "≤ 70"),
        ("  of the exact expansion to three bodies", rms(expanded - truth), ""),
        ("  of the fit, from that", rms(energies[bound] - expanded), ""),
        ("  largest error", np.abs(energies[bound] - truth).max() / WAVENUMBER, ""),
    ]

    with threads(1):
        unit, rng = limit(), np.random.default_rng(0)
        for name, atoms, target in (
            ("dimer", dimer, "≤ 5"),
            ("hexamer", hexamers[bound[0]], "≤ 150"),
        ):
            batch = dp.Dataset(
                atoms.numbers,
                rng.normal(atoms.positions, 0.02, (4000, len(atoms), 3)),
                np.zeros(4000),
            )
            seconds = best_time(lambda batch=batch: model.energy_and_forces(batch), 5) / len(batch)
            rows.append((f"a {name} in a batch, L", seconds / unit, target))
        short = Surface(model.surface_.term.where(lambda _, term: not isinstance(term, Tail)))
        for name, build in {
            "rod": lambda n: placed(
                modes.atoms, 3.1 * np.indices((n // 4, 2, 2)).reshape(3, -1).T, rng
            ),
            "droplet": lambda n: droplet(modes.atoms, n),
        }.items():
            ratios = cost(short, build(200)) / cost(short, build(20))
            rows += [
                (f"a {name} of 200 over one of 20, a monomer: time", ratios[0], "≤ 2"),
                ("  memory", ratios[1], "≤ 2"),
            ]
    show("water at GFN2-xTB", rows)


@app.command
def four_body():
    """Cross-validate on q-AQUA's four-body energies, in five folds that part no near twins."""
    data = dp.read(Path(os.environ["DELTAPES_DATA"], "4b_data.xyz"))
    shapes = np.sort(distances(data.positions))
    groups = connected_components(cdist(shapes, shapes) < TWINS * shapes.shape[1] ** 0.5)[1]
    folds, misses = (
        np.random.default_rng(0).integers(5, size=groups.max() + 1)[groups],
        np.empty(len(data)),
    )
    for fold in range(5):
        test = data[folds == fold]
        misses[folds == fold] = dp.ManyBody().fit(data[folds != fold]).energy(test) - test.energies
    twinned = 100 * np.mean(np.bincount(groups)[groups] > 1)
    show(
        "four-body energies",
        [("frames with a twin, %", twinned, ""), ("held-out RMSE, cm⁻¹", rms(misses), "≤ 7")],
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", dp.ExtrapolationWarning)
    app()
