"""The state of a diffusion Monte Carlo run, and its checkpoint file."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from deltapes.arrays import Array
from deltapes.errors import DataError
from deltapes.files import atomic_write

FORMAT = "deltapes-checkpoint"
VERSION = 1
_HISTORIES = ("energies", "touched", "snapshots")


@dataclass
class Walk:
    """Walkers, their energies above the minimum, and the history that led to them."""

    settings: dict[str, Any]
    rng: np.random.Generator
    positions: Array
    heights: Array
    deepest: float = np.inf
    energies: list[float] = field(default_factory=list)
    touched: list[Any] = field(default_factory=list)
    snapshots: list[Array] = field(default_factory=list)

    @classmethod
    def begin(
        cls,
        positions: Array,
        settings: dict[str, Any],
        checkpoint: str | Path | None,
        heights_of: Callable[[Array], Array],
    ) -> Self:
        """Start at some positions or, if it exists, from a checkpoint of the same run."""
        rng = np.random.default_rng(settings["seed"])
        walk = cls(settings, rng, positions, np.zeros(len(positions)))
        if checkpoint is None:
            return walk
        if not Path(checkpoint).exists():
            walk.save(checkpoint)
            return walk
        walk._restore(checkpoint)
        if not np.allclose(heights_of(walk.positions), walk.heights, rtol=0, atol=1e-6):
            raise DataError(f"{checkpoint} is of a run on another surface, or from another minimum")
        return walk

    def save(self, path: str | Path) -> None:
        import h5py

        state = {"settings": self.settings, "rng": self.rng.bit_generator.state}
        with atomic_write(path) as draft, h5py.File(draft, "w") as file:
            file.attrs.update(format=FORMAT, version=VERSION, deepest=self.deepest)
            file.attrs["state"] = json.dumps(state, default=np.generic.item)
            for name in ("positions", "heights", *_HISTORIES):
                values = np.array(getattr(self, name))
                file.create_dataset(name, data=values, fletcher32=bool(values.size))

    def _restore(self, path: str | Path) -> None:
        import h5py

        try:
            with h5py.File(path, "r") as file:
                header, arrays = (
                    dict(file.attrs),
                    {name: file[name][()] for name in file if file.attrs.get("format") == FORMAT},
                )
        except OSError as error:
            raise DataError(f"{path} is damaged, or is no checkpoint: {error}") from None
        if (header.get("format"), header.get("version")) != (FORMAT, VERSION):
            raise DataError(f"{path} is not a checkpoint that this deltapes reads")
        state = json.loads(header["state"])
        for name, value in self.settings.items():
            if state["settings"][name] != value:
                raise DataError(
                    f"{path} is of a run with {name} {state['settings'][name]}, not {value}"
                )
        self.rng.bit_generator.state, self.deepest = state["rng"], header["deepest"]
        self.positions, self.heights = arrays["positions"], arrays["heights"]
        self.energies, self.touched, self.snapshots = (list(arrays[name]) for name in _HISTORIES)
