"""Every command and public call, on a small input and on one about ten times as large.

    python benchmarks/sweep.py FOLDER [WORD ...]

Each job runs in a process of its own, so that its peak memory can be read. A command's time is
that of its whole process, and a call's is without its imports and inputs. Words choose the jobs
whose names hold them. The folder keeps the inputs. Run it twice if no kernel is compiled yet.
"""

import inspect
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from ase.build import molecule

import deltapes as dp
from deltapes.cli import COMMANDS
from deltapes.report import table

#: Each command's small and large arguments. Files that start with @ are in the folder.
COMMAND_LINES = {
    "demo": ["", None],
    "fit": ["@methane-40.xyz -o m.h5", "@methane-400.xyz -o m.h5"],
    "evaluate": ["@methane.h5 @methane-400.xyz", "@methane.h5 @methane-4000.xyz"],
    "predict": ["@methane.h5 @methane-400.xyz -o p.xyz", "@methane.h5 @methane-4000.xyz -o p.xyz"],
    "info": ["h2o-focal", "ch3oh-focal"],
    "frequencies": ["h2o-focal", "ethanol-ccsdt"],
    "spectrum": ["nh2-focal", "c2h4-focal"],
    "torsions": ["hcooh-focal", "ethanol-ccsdt"],
    "thermo": ["nh2-focal", "ethanol-ccsdt"],
    "tunnel": ["@hydronium.h5", "ethanol-ccsdt"],
    "rate": ["h3-focal", None],
    "collide": [f"h3-focal --energy 1 --trajectories {count}" for count in (300, 3000)],
    "md": [f"ch3oh-focal --steps {count} -o md.traj" for count in (2000, 20_000)],
    "dmc": [f"h2co-focal --walkers {count} --steps 1000" for count in (500, 5000)],
    "label": [f"GFN2-xTB @methane-{count}.xyz -o l.xyz" for count in (40, 400)],
    "learn": [f"{name} --levels GFN1-xTB GFN2-xTB -o m.h5" for name in ("H2S", "CH3Cl")],
    "export": ["h2co-focal m.c", "ethanol-ccsdt m.c"],
}
#: A process inherits its parent's peak memory, so a small one starts each job.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print("", time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)[2], sep="\\n")
"""


def sized(make, small, large):
    """Return the two jobs that ``make`` gives for two arguments."""
    return [partial(make, small), None if large is None else partial(make, large)]


def on_models(call, small, large, **options):
    return sized(lambda name: partial(call, model_of(name), **options), small, large)


def on_methane(make, small):
    return sized(lambda count: make(methane(count)), small, 10 * small)


def methane(count):
    return dp.datasets.load("methane")[np.random.default_rng(0).permutation(9000)[:count]]


def model_of(name):
    return dp.load(FOLDER / name[1:]) if name.startswith("@") else dp.pretrained(name)


def displaced(name, count):
    minimum = dp.analysis.minimize(model_of(name))
    return np.random.default_rng(0).normal(minimum.positions, 0.04, (count, len(minimum), 3))


def on_frames(method, small, name="ch3oh-focal"):
    def job(count):
        return partial(getattr(model_of(name), method), displaced(name, count))

    return sized(job, small, 10 * small)


def on_images(count):
    images = list(methane(count))
    model = model_of("@methane.h5")
    return lambda: [model.energy_and_forces(atoms) for atoms in images]


def fits(fitter, small):
    return on_methane(lambda data: partial(fitter().fit, data), small)


def waters(count, size):
    water = model_of("water")
    pairs = dp.workflows.sample_clusters([molecule("H2O")] * 2, count, water)
    images = [pair[: 3 * size] for pair in pairs]
    return dp.Dataset.from_atoms([labelled(atoms, water) for atoms in images])


def labelled(atoms, model):
    atoms.info["energy"], atoms.arrays["forces"] = model.energy_and_forces(atoms)
    return atoms


def calls():
    """Return each public call's small and large job, as functions that prepare it."""
    analysis, simulation, workflows = dp.analysis, dp.simulation, dp.workflows
    fitted = partial(model_of, "@methane.h5")
    monomers = [molecule("H2O")] * 2

    def counted(call, small, name="ch3oh-focal", keyword="count", **options):
        def job(count):
            return partial(call, model_of(name), **{keyword: count}, **options)

        return sized(job, small, 10 * small)

    def learning(name):
        return partial(dp.learn, name, levels=["GFN1-xTB", "GFN2-xTB"], folder="run")

    def actively(data):
        options = {"target": 1e-3, "budget": len(data) // 4}
        return partial(workflows.learn_actively, dp.PIP(), data, "GFN2-xTB", "run", **options)

    def curve(data):
        return partial(analysis.learning_curve, dp.PIP(4), data, methane(500)[400:])

    def pairs(count):
        frames = workflows.sample_clusters(monomers, count)
        return partial(workflows.label_clusters, frames, "GFN2-xTB", "labels", counterpoise=False)

    return {
        "read": sized(lambda n: partial(dp.read, FOLDER / f"methane-{n}.xyz"), 400, 4000),
        "read_geometries": sized(
            lambda n: partial(dp.read_geometries, FOLDER / f"methane-{n}.xyz"), 400, 4000
        ),
        "Dataset.write": on_methane(lambda data: partial(data.write, "frames.xyz"), 400),
        "load": sized(lambda name: partial(model_of, name), "@hydronium.h5", "@methane.h5"),
        "pretrained": sized(lambda name: partial(model_of, name), "h2o-focal", "ethanol-ccsdt"),
        "save": on_models(lambda model: model.save("m.h5"), "h2o-focal", "ethanol-ccsdt"),
        "export": on_models(dp.export, "h2co-focal", "ethanol-ccsdt", path="m.f90"),
        "PIP.fit": fits(dp.PIP, 40),
        "NeuralNet.fit": fits(dp.NeuralNet, 40),
        "ForceField.fit": fits(dp.ForceField, 400),
        "DeltaModel.fit": fits(lambda: dp.DeltaModel(model_of("ch4-focal"), dp.PIP()), 20),
        "GroupPIP.fit": sized(
            lambda n: partial(dp.GroupPIP().fit, dp.datasets.load("butane")[:n]), 20, 200
        ),
        "ManyBody.fit": sized(
            lambda n: partial(dp.ManyBody().fit, [waters(100, 1), waters(n, 2)]), 40, 400
        ),
        "energy": on_frames("energy", 10_000),
        "energy_and_forces": on_frames("energy_and_forces", 10_000),
        "energy_and_forces, of each Atoms": sized(on_images, 400, 4000),
        "hessian": on_frames("hessian", 100),
        "dipole": on_frames("dipole", 10_000),
        "uncertainty": on_frames("uncertainty", 1000),
        "by_order": sized(lambda n: partial(model_of("water").by_order, waters(n, 2)), 400, 4000),
        "evaluate": on_methane(lambda data: partial(fitted().evaluate, data), 400),
        "minimize": on_models(analysis.minimize, "h2o-focal", "ethanol-ccsdt"),
        "saddle": on_models(analysis.saddle, "@hydronium.h5", "ethanol-ccsdt"),
        "frequencies": on_models(analysis.frequencies, "h2o-focal", "ethanol-ccsdt"),
        "normal_modes": on_models(analysis.normal_modes, "h2o-focal", "ethanol-ccsdt"),
        "vibrational_levels": on_models(analysis.vibrational_levels, "hf-focal", "co-focal"),
        "spectrum": on_models(analysis.spectrum, "hco-focal", "c2h2-focal"),
        "spectrum, VPT2": on_models(analysis.spectrum, "ch4-focal", "ethanol-ccsdt", method="vpt2"),
        "torsion_scan": on_models(
            analysis.torsion_scan, "ch3oh-focal", "ethanol-ccsdt", bond="C-O", relax=True
        ),
        "torsions": on_models(analysis.torsions, "ch3oh-focal", "ethanol-ccsdt"),
        "thermochemistry": on_models(analysis.thermochemistry, "ch3oh-focal", "ethanol-ccsdt"),
        "tunnelling": on_models(analysis.tunnelling, "@hydronium.h5", "ethanol-ccsdt"),
        "rates": on_models(analysis.rates, "h3-focal", None),
        "binding_energy": on_models(analysis.binding_energy, "water", None),
        "find_holes": counted(analysis.find_holes, 20_000, keyword="samples"),
        "gradient_errors": on_methane(
            lambda d: partial(analysis.gradient_errors, fitted(), d), 400
        ),
        "learning_curve": on_methane(curve, 40),
        "dynamics": counted(simulation.dynamics, 2000, keyword="steps", temperature_K=300),
        "diffusion_monte_carlo": counted(
            simulation.diffusion_monte_carlo, 500, "h2co-focal", "walkers", steps=1000
        ),
        "dissociation_energy": sized(dissociation, 100, 1000),
        "collisions": counted(simulation.collisions, 300, "h3-focal", "trajectories", energy=1.0),
        "sample_modes": counted(workflows.sample_modes, 200, max_energy=1.0),
        "sample_dynamics": counted(workflows.sample_dynamics, 200, temperature_K=500),
        "sample_clusters": sized(
            lambda n: partial(workflows.sample_clusters, monomers, n, model_of("water")), 200, 2000
        ),
        "choose": on_methane(lambda d: partial(workflows.choose, dp.PIP(), d, len(d) // 10), 200),
        "label": on_methane(lambda data: partial(dp.label, data, "GFN2-xTB", "labels"), 40),
        "label_clusters": sized(pairs, 20, 200),
        "distil": sized(
            lambda n: partial(workflows.distil, "GFN2-xTB", methane(20), frames=n), 40, 400
        ),
        "learn_actively": on_methane(actively, 100),
        "learn": sized(learning, "HOCl", "CH3OH"),
    }


def dissociation(walkers):
    water = model_of("water")
    state = dp.simulation.diffusion_monte_carlo(water, walkers=walkers, steps=1000)
    return partial(dp.simulation.dissociation_energy, water, state)


def prepare():
    """Write the inputs that the folder lacks."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    for count in 40, 400, 4000:
        methane(count).write(FOLDER / f"methane-{count}.xyz")
    if not (FOLDER / "methane.h5").exists():
        dp.PIP(5).fit(methane(1000)).save(FOLDER / "methane.h5")
        dp.PIP().fit(dp.datasets.load("h3o-b3lyp")).save(FOLDER / "hydronium.h5")


def measured(*arguments):
    """Return the output, the seconds and the peak gigabytes of a new Python."""
    command = [sys.executable, "-c", LAUNCHER, sys.executable, *map(str, arguments)]
    with tempfile.TemporaryDirectory() as folder:
        run = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")
    if run.returncode:
        print(f"{' '.join(command[4:])} failed:\n{run.stderr[-800:]}", file=sys.stderr)
        return "nan", np.nan, np.nan
    text, seconds, kilobytes = run.stdout.rsplit("\n", 3)[:3]
    return text, float(seconds), float(kilobytes) * 1024 / 1e9


def command_row(name):
    for line in COMMAND_LINES[name]:
        words = [FOLDER / word[1:] if word[0] == "@" else word for word in (line or "").split()]
        yield from (None, None) if line is None else measured("-m", "deltapes", name, *words)[1:]


def call_row(name):
    for size, job in enumerate(calls()[name]):
        if job is None:
            yield from (None, None)
            continue
        text, _, memory = measured(Path(__file__).resolve(), FOLDER, "--job", name, size)
        yield from (float(text.split()[-1]), memory)


def run_job(name, size):
    warnings.simplefilter("ignore")
    job = calls()[name][int(size)]()
    start = time.perf_counter()
    job()
    print(time.perf_counter() - start)


def untimed():
    """Return the commands and public functions that have no job."""
    modules = dp, dp.analysis, dp.simulation, dp.workflows
    public = {n for m in modules for n in m.__all__ if inspect.isfunction(getattr(m, n))}
    return sorted((public - calls().keys()) | (COMMANDS.keys() - COMMAND_LINES.keys()))


def main(words):
    prepare()
    jobs = {f"deltapes {name}": partial(command_row, name) for name in COMMAND_LINES}
    jobs |= {name: partial(call_row, name) for name in calls()}
    rows = []
    for name, job in jobs.items():
        if not words or any(word in name for word in words):
            rows.append([name, *job()])
            print(*(f"{x:.2f}" if isinstance(x, float) else x for x in rows[-1]), file=sys.stderr)
    print(table(["job", "small, s", "GB", "large, s", "GB"], rows))
    print("Not timed:", ", ".join(untimed()) or "nothing")


if __name__ == "__main__":
    FOLDER = Path(sys.argv[1]).resolve()
    if sys.argv[2:3] == ["--job"]:
        run_job(*sys.argv[3:])
    else:
        main(sys.argv[2:])
