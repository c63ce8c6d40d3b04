"""Saving and loading models, as versioned HDF5."""

import json
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from deltapes.arrays import Array
from deltapes.baselines.calculator import as_potential
from deltapes.data.formats.hdf5 import FORMAT as DATASET_FORMAT
from deltapes.errors import DataError
from deltapes.files import atomic_write
from deltapes.potential import Potential
from deltapes.simulation.calculator import PotentialCalculator
from deltapes.storage import nodes

FORMAT = "deltapes-model"
VERSION = 1


def save(potential: Potential, path: str | Path, note: str = "") -> None:
    """Write a potential, with a few geometries and their energies that ``load`` verifies."""
    if not nodes.is_storable(potential):
        raise DataError(
            f"{type(potential).__name__} is code, which a model file cannot hold. "
            "It can be the baseline of a DeltaModel that is saved."
        )
    molecule, writer = potential.molecule, nodes.Writer()
    # From this layout on, HDF5 keeps checksums of its own structure too.
    with atomic_write(path) as draft, h5py.File(draft, "w", libver=("v110", "v110")) as file:
        writer.write(file, "potential", potential)
        names = [type(part).__name__ for part in writer.outside]
        file.attrs.update(format=np.bytes_(FORMAT), version=VERSION)
        file.attrs["outside"] = np.bytes_(json.dumps(names))
        file.attrs["note"] = np.bytes_(json.dumps(note or getattr(potential, "note", "")))
        if molecule is not None:
            moves = np.random.default_rng(0).normal(0, 0.03, (3, *molecule.positions.shape))
            probes = molecule.positions + moves
            writer.write(file, "probe_positions", probes)
            writer.write(file, "probe_energies", _energies(potential, probes))
    if names:
        warnings.warn(
            f"{path} does not hold the baseline {' and '.join(names)}, which cannot be stored: "
            "pass it again, as deltapes.load(path, baseline=...)",
            stacklevel=3,
        )


def load(path: str | Path, baseline: Any = None) -> Any:
    """Read a model file.

    ``baseline`` is the calculator or the user's own potential that the file could not hold, or
    a list if there were several.
    """
    path = Path(path)
    if not path.is_file():
        raise FileNotFoundError(f"there is no model file {path}")
    given = [] if baseline is None else baseline if isinstance(baseline, list) else [baseline]
    given = [as_potential(b) if isinstance(b, PotentialCalculator) else b for b in given]
    try:
        with h5py.File(path, "r") as file:
            _check_header(file, len(given))
            potential = nodes.reader(given)(file["potential"])
            vars(potential)["note"] = json.loads(file.attrs["note"])
            probes = [file[name][()] for name in file if name.startswith("probe_")]
    except DataError as error:
        raise DataError(f"{path}: {error}") from None
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise DataError(f"{path} is damaged, or is not a model file: {error}") from None
    if probes:
        stored, positions = probes
        miss = np.abs(_energies(potential, positions) - stored).max()
        # A calculator's own convergence limits how well it repeats itself.
        if not miss <= (1e-4 if given else 1e-7):
            cause = "the baseline is not the one it was saved with" if given else "it is damaged"
            raise DataError(f"{path} misses its stored energies by {miss:.2g} eV: {cause}")
    return potential


def _check_header(file: h5py.File, given: int) -> None:
    if (kind := _format_of(file)) == DATASET_FORMAT:
        raise DataError("this is a dataset, not a model: open it with deltapes.read")
    if kind != FORMAT:
        raise DataError("this is not a deltapes model file")
    if (version := file.attrs["version"]) > VERSION:
        raise DataError(
            f"it has format version {version}, and this deltapes reads up to {VERSION}: upgrade it"
        )
    if len(names := json.loads(file.attrs["outside"])) != given:
        if not names:
            raise DataError("it holds its own baseline, so load it without baseline=")
        raise DataError(
            f"its baseline {' and '.join(names)} could not be stored: "
            "pass it as deltapes.load(path, baseline=...)"
        )


def _energies(potential: Any, positions: Array) -> Array:
    return np.asarray(potential.compute_energy(potential.molecule.numbers, positions))


def may_hold_model(path: Path) -> bool:
    """Return whether a file is HDF5 that does not call itself a dataset."""
    if not (path.is_file() and h5py.is_hdf5(path)):
        return False
    with suppress(OSError), h5py.File(path, "r") as file:
        return _format_of(file) != DATASET_FORMAT
    return True


def _format_of(file: h5py.File) -> str:
    return np.bytes_(file.attrs.get("format", "")).decode()
