"""Frames of one molecule, with their labels."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from ase import Atoms
from ase.calculators.singlepoint import SinglePointCalculator
from numpy.typing import ArrayLike

from deltapes.arrays import Array, Mask
from deltapes.data.assembly import assemble
from deltapes.data.block import Options, blocks_of
from deltapes.errors import DataError
from deltapes.molecule.elements import Elements, formula, nuclei
from deltapes.molecule.geometry import check_positions
from deltapes.molecule.masses import Masses, masses_of, unless_standard
from deltapes.molecule.state import State
from deltapes.settings import random_numbers, require


class Dataset:
    """Frames of one molecule, in eV and Å.

    >>> data = dp.Dataset("H2", [[(0, 0, 0), (0, 0, 0.74)]], energies=[-31.9])

    Parameters
    ----------
    symbols : element symbols, isotopes, atomic numbers, or a formula such as ``"OH3"`` or ``"OD2"``
    positions : (frames, atoms, 3)
    energies : (frames,)
    forces : (frames, atoms, 3), optional
        A frame without forces is ``None`` or all NaN; ``has_forces`` tells which have them.
    dipoles : (frames, 3), e·Å, optional, and likewise. An ion's are about the coordinates' origin
    masses : of isotopes, as in ``{"H": "D"}``. The attribute is (atoms,) in u, or None if standard
    charge, multiplicity : the total charge and 2S + 1, where known
    level : the level of theory, where known
    credit : whom to cite for the data
    source : what messages call these frames, usually the name of their file
    """

    def __init__(
        self,
        symbols: Elements,
        positions: ArrayLike,
        energies: ArrayLike,
        forces: ArrayLike | Sequence[ArrayLike | None] | None = None,
        *,
        dipoles: ArrayLike | Sequence[ArrayLike | None] | None = None,
        masses: Masses = None,
        charge: int | None = None,
        multiplicity: int | None = None,
        level: str | None = None,
        credit: str | None = None,
        source: str = "the dataset",
    ) -> None:
        self.level = level
        self.credit = credit
        self.source = source
        try:
            self.charge = _whole("charge", charge)
            self.multiplicity = _whole("multiplicity", multiplicity)
            self.numbers, own = nuclei(symbols)
            own = masses_of(Atoms(self.numbers, masses=own), masses)
            self.masses = unless_standard(self.numbers, own)
            self.positions: Array = np.array(positions, dtype=float, order="C")
            self.energies: Array = np.array(energies, dtype=float).reshape(-1)
            self.forces: Array | None = _stacked(forces, (len(self.numbers), 3))
            self.dipoles: Array | None = _unless_absent(_stacked(dipoles, (3,)))
            self._validate()
        except (ValueError, TypeError) as error:
            raise DataError(f"{source}: {error}") from None

    @classmethod
    def from_atoms(
        cls,
        images: Iterable[Atoms],
        *,
        energy_key: str | None = None,
        forces_key: str | None = None,
        dipoles_key: str | None = None,
        charge: int | None = None,
        multiplicity: int | None = None,
        level: str | None = None,
        isolated: bool = False,
    ) -> Self:
        """Collect labelled ASE ``Atoms``, as ``read`` does the frames of a file.

        Labels are taken from each calculator's results, ``info`` or ``arrays``; none is computed.
        """
        blocks = blocks_of([images] if isinstance(images, Atoms) else images)
        if not blocks:
            raise DataError("the list of atoms is empty")
        options = Options(
            energy_key=energy_key, forces_key=forces_key, dipoles_key=dipoles_key, isolated=isolated
        )
        return cls(
            **assemble(blocks, options, charge=charge, multiplicity=multiplicity, level=level)
        )

    def _validate(self) -> None:
        shape = self.positions.shape
        if self.positions.size == 0:
            raise DataError("there are no frames")
        if shape[1:] != (len(self.numbers), 3):
            raise DataError(f"positions have shape {shape}, not (frames, {len(self.numbers)}, 3)")
        if len(self.energies) != shape[0]:
            raise DataError(f"there are {shape[0]} geometries but {len(self.energies)} energies")
        check_positions(self.numbers, self.positions)
        _require(np.isfinite(self.energies), "its energy is not a finite number")
        if self.forces is not None:
            if self.forces.shape != shape:
                raise DataError(f"positions have shape {shape} but forces {self.forces.shape}")
            complete = np.isfinite(self.forces).all(axis=(1, 2))
            _require(complete | ~self.has_forces, "a force is not a finite number")
        if self.dipoles is not None:
            if self.dipoles.shape != (shape[0], 3):
                raise DataError(f"dipoles have shape {self.dipoles.shape}, not ({shape[0]}, 3)")
            complete = np.isfinite(self.dipoles).all(axis=1)
            _require(complete | ~self.has_dipoles, "its dipole is not three finite numbers")

    @property
    def has_forces(self) -> Mask:
        """Which frames have forces."""
        return _present(self.forces, len(self))

    @property
    def has_dipoles(self) -> Mask:
        """Which frames have a dipole."""
        return _present(self.dipoles, len(self))

    @property
    def facts(self) -> dict[str, Any]:
        """What is known of the charge, multiplicity, level and credit."""
        names = ("charge", "multiplicity", "level", "credit")
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    @property
    def state(self) -> State:
        """The charge and the multiplicity."""
        return State(self.charge, self.multiplicity)

    @property
    def shape(self) -> tuple[int, ...]:
        """(frames, atoms, 3). With a shape, scikit-learn splits a dataset into datasets."""
        return self.positions.shape

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, frames: Any) -> Self:
        """Select frames by an index, a slice, an index array or a mask."""
        chosen = np.atleast_1d(np.arange(len(self))[frames])
        part = copy.copy(self)
        part.positions, part.energies = self.positions[chosen], self.energies[chosen]
        part.forces, part.dipoles = (
            None if each is None else _unless_absent(each[chosen])
            for each in (self.forces, self.dipoles)
        )
        return part

    def __iter__(self) -> Iterator[Atoms]:
        return map(self.atoms, range(len(self)))

    def __repr__(self) -> str:
        facts = [f"{len(self):,} frames of {formula(self.numbers)}"]
        facts.append(f"{self.has_forces.sum():,} with forces")
        facts += [f"{self.has_dipoles.sum():,} with dipoles"] if self.dipoles is not None else []
        facts += [f"charge {self.charge:+d}"] if self.charge else []
        facts += [self.level] if self.level else []
        return f"<Dataset: {', '.join(facts)}>"

    def atoms(self, frame: int) -> Atoms:
        """Return one frame as ASE ``Atoms`` that carry its labels."""
        atoms = Atoms(self.numbers, self.positions[frame], masses=self.masses, info=self.facts)
        labels = {"energy": self.energies[frame]}
        for name, values in {"forces": self.forces, "dipole": self.dipoles}.items():
            if values is not None and not np.isnan(values[frame]).all():
                labels[name] = values[frame]
        atoms.calc = SinglePointCalculator(atoms, **labels)
        return atoms

    def replace(self, **changes: Any) -> Self:
        """Return a dataset with some of the constructor's arguments changed.

        New symbols drop the masses, and new positions the dipoles, unless those are given too.
        """
        arguments = {**vars(self), **changes}
        if "symbols" in changes:
            arguments["masses"] = changes.get("masses")
        if "positions" in changes:
            arguments["dipoles"] = changes.get("dipoles")
        arguments.setdefault("symbols", arguments.pop("numbers"))
        return type(self)(**arguments)

    def split(self, test: float = 0.2, seed: int = 0) -> tuple[Self, Self]:
        """Return random training and test frames; ``test`` is a fraction, or a count."""
        require("test", test, 0)
        count = round(test * len(self)) if test < 1 else int(test)
        if not 0 < count < len(self):
            raise DataError(f"test={test} leaves one side of {len(self)} frames empty")
        order = random_numbers(seed).permutation(len(self))
        return self[order[:-count]], self[order[-count:]]

    def below(self, energy: float) -> Self:
        """Return the frames at most ``energy`` (eV) above the lowest."""
        return self[self.energies - self.energies.min() <= energy]

    def without_forces(self) -> Self:
        """Return the same frames without their forces."""
        return self.replace(forces=None)

    def write(self, path: str | Path) -> None:
        """Write the frames in the format that the suffix names; ``read`` reads them back."""
        from deltapes.data.writers import write

        write(self, Path(path))


def _whole(name: str, value: Any) -> int | None:
    if value is not None and not float(value).is_integer():
        raise DataError(f"{name} must be a whole number, not {value!r}")
    return None if value is None else int(value)


def _stacked(labels: Any, shape: tuple[int, ...]) -> Array | None:
    if labels is None:
        return None
    if not isinstance(labels, np.ndarray):
        labels = [np.full(shape, np.nan) if each is None else each for each in labels]
    return np.array(labels, dtype=float, order="C")


def _unless_absent(labels: Array | None) -> Array | None:
    return None if labels is None or np.isnan(labels).all() else labels


def _present(labels: Array | None, frames: int) -> Mask:
    if labels is None:
        return np.zeros(frames, dtype=bool)
    return ~np.asarray(np.isnan(labels).all(axis=tuple(range(1, labels.ndim))))


def _require(holds: Mask, problem: str) -> None:
    if not holds.all():
        raise DataError(f"frame {np.argmin(holds)}: {problem}")
