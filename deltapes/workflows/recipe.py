"""``learn``: from one geometry and two levels of theory to a Δ-model."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from ase import Atoms, units
from ase.optimize import BFGS

from deltapes.analysis.stationary import STEP, minimize
from deltapes.analysis.vibrations import NormalModes, normal_modes
from deltapes.core.potential import Potential
from deltapes.delta import DeltaModel
from deltapes.errors import DataError
from deltapes.fitting.pip.estimator import PIP
from deltapes.settings import require
from deltapes.workflows.active import Learning, labelling_for, learn_actively
from deltapes.workflows.labelling import as_calculator
from deltapes.workflows.pyscf import PySCF
from deltapes.workflows.sampling import SOFTEST, sample_dynamics, sample_modes
from deltapes.workflows.stored import Stored

#: How many geometries each round samples from the normal modes, and from dynamics.
FROM_MODES, FROM_DYNAMICS = 400, 200


def learn(
    atoms: Atoms,
    low: Any,
    high: Any,
    folder: str | Path,
    *,
    target: float = 2.5e-4,
    budget: int = 200,
    low_budget: int = 1000,
    max_energy: float | None = None,
    degree: int | None = None,
    low_degree: int | None = None,
    forces: bool = True,
    seed: int = 0,
    callback: Callable[[Learning], object] | None = None,
    **labelling: Any,
) -> Learning:
    """Learn a surface at the low level, then its correction to the high one. Call again to resume.

    >>> run = dp.workflows.learn(high.atoms(0), dft, dft.bare, "run", budget=10, degree=2)

    Parameters
    ----------
    atoms : near the minimum that the surface is to surround, with their charge, spin and masses
    low, high : levels for PySCF, or ASE calculators. A potential as ``low`` is the baseline itself
    folder : keeps every label
    target : the test RMSE at which to stop, eV. The low level aims at half of it
    budget, low_budget : the most training frames to label at each level
    max_energy : how far above the minimum to sample; by default the zero-point energy, or 1 eV if
        that is more
    degree, low_degree : of the correction and of the baseline; by default they come from the data
    forces : False if the high level is to give energies alone
    callback, labelling : as for ``learn_actively``
    """
    if not isinstance(atoms, Atoms) or len(atoms) < 2:
        raise DataError(f"expected the ASE Atoms of a molecule, not {atoms!r}")
    # A mistake in what the high level needs must not wait for the low level's labels.
    require("target", target, 0)
    for name, count in {"budget": budget, "low_budget": low_budget}.items():
        require(name, count, 2, whole=True)
    for name, power in {"degree": degree, "low_degree": low_degree}.items():
        require(name, 1 if power is None else power, 1, whole=True)
    require("max_energy", 1 if max_energy is None else max_energy, 0, above=True)
    low = low if isinstance(low, Potential) else as_calculator(low, True)
    high = high if isinstance(high, Potential) else as_calculator(high, forces)

    labelling = labelling_for([atoms], labelling)
    state = {name: labelling[name] for name in ("charge", "multiplicity") if name in labelling}
    start = Atoms(atoms.numbers, atoms.positions, pbc=atoms.pbc, info=state)
    if atoms.has("masses"):
        start.set_masses(atoms.get_masses())
    for level in low, high:
        if isinstance(level, PySCF):
            level.check(start)
    (folder := Path(folder).expanduser()).mkdir(parents=True, exist_ok=True)
    cheap = low if isinstance(low, Potential) else Stored(low, folder / "start.labels", labelling)
    modes = _modes(cheap, start)
    sample = partial(_sample, modes, max_energy or max(modes.zero_point_energy, 1.0))
    run: Callable[..., Learning] = partial(
        learn_actively, seed=seed, callback=callback, **labelling
    )

    if not isinstance(low, Potential):
        surface = PIP(low_degree)
        low = run(surface, sample, low, folder / "low", target=target / 2, budget=low_budget).model
    model = DeltaModel(low, PIP(degree))
    return run(model, sample, high, folder / "high", target=target, budget=budget, forces=forces)


def _sample(modes: NormalModes, max_energy: float, model: Any, seed: int) -> list[Atoms]:
    """Return displaced geometries, and those that the model's own dynamics visits."""
    frames = sample_modes(modes, FROM_MODES, max_energy, seed=seed)
    if model is None:
        return frames
    # At this temperature the mean potential energy is a third of the most.
    temperature = 2 * max_energy / (3 * len(modes.frequencies) * units.kB)
    # A young model may stray or fall apart. The displaced geometries do not depend on it.
    with warnings.catch_warnings(action="ignore"), suppress(DataError):
        visited = sample_dynamics(model, FROM_DYNAMICS, temperature, atoms=modes.atoms, seed=seed)
        heights = model.energy(visited) - model.energy(modes.atoms)
        frames += [x for x, height in zip(visited, heights, strict=True) if height <= max_energy]
    return frames


def _modes(surface: Potential, atoms: Atoms) -> NormalModes:
    """Relax the atoms loosely: sampling needs no more, and each step may be expensive."""
    atoms.calc = surface.calculator()
    BFGS(atoms, logfile=None, maxstep=STEP).run(fmax=0.01, steps=200)
    modes = normal_modes(surface, atoms)
    if modes.frequencies[0] < -SOFTEST / 2:
        return normal_modes(surface, minimize(surface, atoms, fmax=1e-3))
    return modes
