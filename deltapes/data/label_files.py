"""Energies and forces that come in files of their own."""

from pathlib import Path

import numpy as np

from deltapes.arrays import Array
from deltapes.data import text
from deltapes.data.frame import Frame, located
from deltapes.data.keys import UNNAMED, is_label
from deltapes.errors import DataError


def attach_energies(frames: list[Frame], path: Path) -> None:
    """Label the frames from a file of one energy a line.

    Their own labels go: forces beside the geometries belong to another level of theory.
    """
    with located(path):
        energies = _load(path) if path.suffix == ".npy" else text.table(_lines(path))
        if energies.size != len(energies):
            raise DataError(f"it has {energies[0].size} columns, not one energy a line")
        if len(energies) != len(frames):
            raise DataError(f"there are {len(energies)} energies for {len(frames)} geometries")
        _check_finite(energies, "its energy")
    for frame, energy in zip(frames, energies.ravel(), strict=True):
        frame.values = {
            key: value
            for key, value in frame.values.items()
            if not is_label(key) and key.lower() not in (UNNAMED, "level", "theory")
        }
        frame.values["energy"] = energy


def attach_forces(frames: list[Frame], path: Path) -> None:
    """Give the frames forces from a file of one atom a line, or of one frame a line."""
    atoms = len(frames[0].numbers)
    with located(path):
        forces = _load(path) if path.suffix == ".npy" else _vectors(_lines(path), atoms)
        if forces.shape[-1] not in (3, 3 * atoms):
            raise DataError(f"it has {forces.shape[-1]} columns, not 3 or {3 * atoms}")
        if forces.size != len(frames) * atoms * 3:
            count = forces.size / (3 * atoms)
            raise DataError(f"there are forces for {count:g} frames but {len(frames)} geometries")
        forces = forces.reshape(len(frames), atoms, 3)
        absent = np.isnan(forces).all(axis=(1, 2), keepdims=True)
        _check_finite(np.where(absent, 0, forces), "a force")
    for frame, vectors in zip(frames, forces, strict=True):
        frame.values["forces"] = vectors


def _vectors(lines: list[str], atoms: int) -> Array:
    # MLatom puts the number of atoms above each frame, as in an xyz file.
    return text.table(["" if line.strip() == str(atoms) else line for line in lines])


def _lines(path: Path) -> list[str]:
    return text.lines(text.decode(path.read_bytes()))


def _load(path: Path) -> Array:
    with path.open("rb") as file:
        return np.atleast_1d(np.lib.format.read_array(file, allow_pickle=False).astype(float))


def _check_finite(labels: Array, what: str) -> None:
    for frame, *_ in np.argwhere(~np.isfinite(labels))[:1]:
        raise DataError(f"frame {frame}: {what} is not a finite number")
