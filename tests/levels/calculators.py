"""Calculators that fail, die and keep count, in a module that workers can import."""

import os
import signal
from pathlib import Path

import numpy as np
from ase import Atoms
from ase.calculators.calculator import Calculator, SCFError
from ase.data.s22 import create_s22_system

DIMER = Atoms((s22 := create_s22_system("Water_dimer")).numbers, s22.positions)


def dimers(*lengths):
    return [Atoms("H2", [(0, 0, 0), (0, 0, length)]) for length in lengths]


def chains(*spacings):
    """Return chains of four H atoms. Below 0.37 Å, their 6-31++G functions are nearly dependent."""
    return [Atoms("H4", [(0, 0, n * spacing) for n in range(4)]) for spacing in spacings]


def finished(folder):
    """Return the lengths that ``Spring`` has computed, and the process that did each."""
    rows = [
        line.split() for line in Path(folder, "finished").read_text(encoding="utf-8").splitlines()
    ]
    return [float(length) for length, _ in rows], [int(process) for _, process in rows]


class Spring(Calculator):
    """``E = −30 + k·(r − 1)² / 2``. A file such as "fail-1.5" in ``folder`` spoils that length."""

    implemented_properties = ("energy", "forces")

    def __init__(self, folder, k=2.0):
        super().__init__(k=k)
        self.folder = Path(folder)

    def calculate(self, atoms, properties, system_changes):
        super().calculate(atoms, properties, system_changes)
        r, k = atoms.get_distance(0, 1), self.parameters["k"]
        faults = {path.name.partition("-")[0]: path for path in self.folder.glob(f"*-{r:g}")}
        if "once" in faults:
            faults["once"].unlink()
        if faults.keys() & {"once", "die"}:
            os.kill(os.getpid(), signal.SIGKILL)
        if "fail" in faults:
            raise SCFError("no convergence")
        pull = np.nan if "nan" in faults else k * (r - 1)
        self.results = {
            "energy": -30 + k * (r - 1) ** 2 / 2,
            "forces": np.array([(0, 0, pull), (0, 0, -pull)]),
        }
        with (self.folder / "finished").open("a", encoding="utf-8") as file:
            print(f"{r:g}", os.getpid(), file=file)
