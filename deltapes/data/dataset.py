"""Frames of one molecule, with their labels."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from ase import Atoms
from ase.calculators.calculator import all_properties
from ase.calculators.singlepoint import SinglePointCalculator
from numpy.typing import ArrayLike

from deltapes.arrays import Array, Indices, Mask
from deltapes.data import writers
from deltapes.data.assembly import assemble, common_masses
from deltapes.data.block import Options, block_of_atoms, numbered, row_by_row
from deltapes.data.labels import check_finite
from deltapes.data.quantities import ENERGIES, QUANTITIES, Quantity, is_present
from deltapes.errors import DataError
from deltapes.molecule.elements import Elements, formula, nuclei
from deltapes.molecule.geometry import check_positions
from deltapes.molecule.masses import Masses, masses_of, unless_standard
from deltapes.molecule.state import State
from deltapes.settings import random_numbers, require

#: One quantity's labels for all frames. A frame that lacks its label is None or all NaN.
Labels = ArrayLike | Sequence[ArrayLike | None] | None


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
    hessians : (frames, 3N, 3N), eV/Å², optional, and likewise
    masses : of isotopes, as in ``{"H": "D"}``. The attribute is (atoms,) in u, or None if standard
    charge, multiplicity : the total charge and 2S + 1, where known
    level : the level of theory, where known
    credit : whom to cite for the data
    source : what messages call these frames, usually the name of their file
    more : the labels of any other row of ``deltapes.data.quantities.QUANTITIES``, under its name
    """

    energies: Array
    forces: Array | None
    dipoles: Array | None
    hessians: Array | None

    def __init__(
        self,
        symbols: Elements,
        positions: ArrayLike,
        energies: ArrayLike,
        forces: Labels = None,
        *,
        dipoles: Labels = None,
        hessians: Labels = None,
        masses: Masses = None,
        charge: int | None = None,
        multiplicity: int | None = None,
        level: str | None = None,
        credit: str | None = None,
        source: str = "the dataset",
        **more: Labels,
    ) -> None:
        given = {"energies": energies, "forces": forces, "dipoles": dipoles, "hessians": hessians}
        given |= more
        if unknown := given.keys() - {quantity.name for quantity in QUANTITIES}:
            raise TypeError(f"Dataset() got an unexpected keyword argument {unknown.pop()!r}")
        self.level = level
        self.credit = credit
        self.source = source
        try:
            self.charge = _whole("charge", charge)
            self.multiplicity = _whole("multiplicity", multiplicity)
            self.numbers, named_masses = nuclei(symbols)
            all_masses = masses_of(Atoms(self.numbers, masses=named_masses), masses)
            self.masses = unless_standard(self.numbers, all_masses)
            self.positions = _checked_positions(self.numbers, positions)
            for quantity in QUANTITIES:
                labels = _checked_labels(quantity, given.get(quantity.name), self.shape)
                setattr(self, quantity.name, labels)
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
        blocks = row_by_row(block_of_atoms, [images] if isinstance(images, Atoms) else images)
        if not blocks:
            raise DataError("the list of atoms is empty")
        names = {"energy_key": energy_key, "forces_key": forces_key, "dipoles_key": dipoles_key}
        options = Options(names, isolated=isolated)
        return cls(**assemble(numbered(blocks), options, charge, multiplicity, level))

    @property
    def labels(self) -> dict[str, Array]:
        """The labels under their names, such as ``"forces"``, for the quantities that it has."""
        return {quantity.name: labels for quantity, labels in self.quantities().items()}

    def quantities(self) -> dict[Quantity, Array]:
        """Return the labels under their rows of the table of quantities."""
        found = {quantity: getattr(self, quantity.name, None) for quantity in QUANTITIES}
        return {quantity: labels for quantity, labels in found.items() if labels is not None}

    def has(self, name: str) -> Mask:
        """Return which frames have a label of the quantity of this name, such as ``"forces"``."""
        labels = getattr(self, name)
        return np.zeros(len(self), dtype=bool) if labels is None else is_present(labels)

    @property
    def has_forces(self) -> Mask:
        """Which frames have forces."""
        return self.has("forces")

    @property
    def has_dipoles(self) -> Mask:
        """Which frames have a dipole."""
        return self.has("dipoles")

    @property
    def facts(self) -> dict[str, Any]:
        """What is known of the charge, multiplicity, level and credit."""
        names = ("charge", "multiplicity", "level", "credit")
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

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
        part.positions = self.positions[chosen]
        for quantity, labels in self.quantities().items():
            setattr(part, quantity.name, _unless_absent(quantity, labels[chosen]))
        return part

    def __sub__(self, other: "Dataset") -> Self:
        """Return these labels less another dataset's, at the same geometries in the same order.

        A frame keeps a label only where both datasets have it.
        """
        is_alike = self.shape == other.shape and np.array_equal(self.numbers, other.numbers)
        # Files round positions to five decimals or more.
        if not is_alike or not np.allclose(self.positions, other.positions, rtol=0, atol=1e-5):
            raise DataError(
                f"cannot subtract {other.source} from {self.source}: they must have the same "
                "atoms at the same positions, frame by frame"
            )
        differences = {
            name: labels - other.labels[name] if name in other.labels else None
            for name, labels in self.labels.items()
        }
        return self.replace(**differences)

    def reordered(self, orders: Indices) -> Self:
        """Return the frames with their atoms in new orders, which the labels and masses follow.

        Atom i of a new frame is atom ``orders[frame, i]`` of the old. One order (atoms,) serves
        for all frames. If isotopes come to lie differently from frame to frame, the masses go.
        """
        orders = np.broadcast_to(orders, self.shape[:2])
        numbers = self.numbers[orders]
        if (numbers != numbers[0]).any():
            raise DataError(f"{self.source}: the orders must give every frame the same elements")
        labels = {
            quantity.name: quantity.reordered(labels, orders)
            for quantity, labels in self.quantities().items()
        }
        return self.replace(
            symbols=numbers[0],
            positions=np.take_along_axis(self.positions, orders[..., None], axis=1),
            masses=None if self.masses is None else common_masses(self.masses[orders]),
            **labels,
        )

    def turned(self, rotations: Array) -> Self:
        """Return the frames at ``positions @ rotations``, with their labels turned likewise.

        ``rotations`` are orthogonal matrices, (frames, 3, 3) or one (3, 3) for all frames. They
        turn about the origin, and may mirror.
        """
        rotations = np.broadcast_to(rotations, (len(self), 3, 3))
        labels = {
            quantity.name: quantity.turned(labels, rotations, len(self.numbers))
            for quantity, labels in self.quantities().items()
        }
        return self.replace(positions=self.positions @ rotations, **labels)

    def __iter__(self) -> Iterator[Atoms]:
        return map(self.atoms, range(len(self)))

    def __repr__(self) -> str:
        facts = [f"{len(self):,} frames of {formula(self.numbers)}"]
        extras = [quantity.name for quantity in self.quantities() if quantity.is_extra]
        facts += [f"{self.has(name).sum():,} with {name}" for name in ["forces", *extras]]
        if self.charge:
            facts.append(f"charge {self.charge:+d}")
        if self.level:
            facts.append(self.level)
        return f"<Dataset: {', '.join(facts)}>"

    def atoms(self, frame: int) -> Atoms:
        """Return one frame as ASE ``Atoms`` that carry its labels."""
        atoms = Atoms(self.numbers, self.positions[frame], masses=self.masses, info=self.facts)
        results: dict[str, Array] = {}
        for quantity, labels in self.quantities().items():
            if not np.isnan(labels[frame]).all():
                # ASE's calculators and files drop a result whose key ASE does not know.
                holder = results if quantity.ase_key in all_properties else atoms.info
                holder[quantity.ase_key] = labels[frame].copy()
        atoms.calc = SinglePointCalculator(atoms, **results)
        return atoms

    def replace(self, **changes: Any) -> Self:
        """Return a dataset with some of the constructor's arguments changed.

        New symbols drop the masses, and new positions the dipoles and Hessians, unless given too.
        """
        arguments = dict(vars(self))
        arguments["symbols"] = arguments.pop("numbers")
        if "symbols" in changes:
            arguments["masses"] = None
        if "positions" in changes:
            arguments |= {quantity.name: None for quantity in QUANTITIES if quantity.is_extra}
        return type(self)(**arguments | changes)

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
        """Return the same frames without their forces, and any Hessians."""
        return self.replace(forces=None, hessians=None)

    def write(self, path: str | Path) -> None:
        """Write the frames in the format that the suffix names; ``read`` reads them back."""
        arrays = {"numbers": self.numbers, "positions": self.positions, **self.labels}
        if self.masses is not None:
            arrays["masses"] = self.masses
        writers.write(Path(path), self, arrays, self.facts)


def _whole(name: str, value: float | None) -> int | None:
    if value is not None and not float(value).is_integer():
        raise DataError(f"{name} must be a whole number, not {value!r}")
    return None if value is None else int(value)


def _checked_positions(numbers: Indices, given: ArrayLike) -> Array:
    positions = np.array(given, dtype=float, order="C")
    if positions.size == 0:
        raise DataError("there are no frames")
    if positions.shape[1:] != (len(numbers), 3):
        raise DataError(f"positions have shape {positions.shape}, not (frames, {len(numbers)}, 3)")
    check_positions(numbers, positions)
    return positions


def _checked_labels(quantity: Quantity, given: Labels, frames: tuple[int, ...]) -> Array | None:
    """Return labels as one array for positions of the shape ``frames``, or None if it has none."""
    if given is None and quantity is not ENERGIES:
        return None
    count, shape = frames[0], quantity.shape(frames[1])
    if shape and isinstance(given, Iterable) and not isinstance(given, np.ndarray):
        given = [np.full(shape, np.nan) if label is None else label for label in given]
    labels = np.array(given, dtype=float, order="C", ndmin=1)
    if not shape:
        labels = labels.ravel()
    if len(labels) != count:
        raise DataError(f"there are {count} geometries but {len(labels)} {quantity.name}")
    if labels.shape[1:] != shape:
        raise DataError(f"{quantity.name} have shape {labels.shape}, not {(count, *shape)}")
    check_finite(quantity, labels)
    return _unless_absent(quantity, labels)


def _unless_absent(quantity: Quantity, labels: Array) -> Array | None:
    """Return None if no frame has a label. A selection of no frames still has its energies."""
    return labels if quantity is ENERGIES or is_present(labels).any() else None
