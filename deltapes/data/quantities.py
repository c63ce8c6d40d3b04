"""The table of the quantities that label a frame: energies, forces, dipoles and Hessians.

A dataset, its files and its subtraction know a quantity only by its row in ``QUANTITIES``, so a new
kind of label is one more row.

An array of labels has the frame as its first axis. A frame that lacks the label is all NaN.
"""

from dataclasses import dataclass
from enum import Enum

import numpy as np

from deltapes import units
from deltapes.arrays import Array, Indices, Mask


class Axis(Enum):
    """What an axis of a label runs over. That decides its length, and how it turns and permutes."""

    #: The N atoms.
    ATOM = ("atom",)
    #: x, y and z.
    XYZ = ("xyz",)
    #: The 3N coordinates: x, y and z of the first atom, then those of the second, and so on.
    COORDINATE = ("atom", "xyz")


@dataclass(frozen=True)
class Quantity:
    """One kind of label.

    Attributes
    ----------
    name : the plural, which is its keyword and attribute in ``Dataset`` and its array in HDF5 files
    axes : those of one frame's label
    dimension : the kind of its unit. In a dataset the unit is made of eV, Å and e
    ase_key : its key in the results of an ASE calculator, and in extended xyz
    npz_key : its key in the ``.npz`` files that deltapes writes
    spellings : a pattern, in any case, for the part of a file's key that names it. What is left
        of the key is its qualifier and unit, as ``keys.py`` explains
    is_extra : whether a reader may leave it out, with a warning, where a file is unclear about it.
        ``Dataset.replace`` also drops an extra when it is given new positions
    """

    name: str
    axes: tuple[Axis, ...]
    dimension: units.Dimension
    ase_key: str
    npz_key: str
    spellings: str
    is_extra: bool = True

    @property
    def key_argument(self) -> str:
        """The argument of ``read`` that names its key in a file, such as ``forces_key``."""
        return "energy_key" if self is ENERGIES else f"{self.name}_key"

    def shape(self, atoms: int) -> tuple[int, ...]:
        """Return the shape of one frame's label, for a molecule of so many atoms."""
        lengths = {Axis.ATOM: atoms, Axis.XYZ: 3, Axis.COORDINATE: 3 * atoms}
        return tuple(lengths[axis] for axis in self.axes)

    def reordered(self, labels: Array, orders: Indices) -> Array:
        """Return the labels of frames whose atom i is the former atom ``orders[frame, i]``."""
        tensors, places = self._unfolded(labels, orders.shape[1], "atom")
        frames = np.arange(len(labels))[:, None]
        for place in places:
            tensors = tensors.swapaxes(1, place)[frames, orders].swapaxes(1, place)
        return tensors.reshape(labels.shape)

    def turned(self, labels: Array, rotations: Array, atoms: int) -> Array:
        """Return the labels of frames that have become ``positions[frame] @ rotations[frame]``."""
        tensors, places = self._unfolded(labels, atoms, "xyz")
        for place in places:
            product = np.einsum("f...i,fij->f...j", tensors.swapaxes(place, -1), rotations)
            tensors = product.swapaxes(place, -1)
        return tensors.reshape(labels.shape)

    def _unfolded(self, labels: Array, atoms: int, wanted: str) -> tuple[Array, list[int]]:
        """Split each axis of 3N into (N, 3), and return where the axes of the wanted kind are."""
        kinds = [kind for axis in self.axes for kind in axis.value]
        shape = [atoms if kind == "atom" else 3 for kind in kinds]
        places = [place for place, kind in enumerate(kinds, start=1) if kind == wanted]
        return labels.reshape(len(labels), *shape), places


ENERGIES = Quantity(
    name="energies",
    axes=(),
    dimension=units.ENERGY,
    ase_key="energy",
    npz_key="E",
    spellings=r"energy|energies|^e$|^e_?(?=(tot|pot)$)",
    is_extra=False,
)
FORCES = Quantity(
    name="forces",
    axes=(Axis.ATOM, Axis.XYZ),
    dimension=units.FORCE,
    ase_key="forces",
    npz_key="F",
    # A key with "grad" in it holds −forces. Tell ``labels._holds_gradients`` of any other such.
    spellings=r"forces?|gradients?|grads?|^f$",
    is_extra=False,
)
DIPOLES = Quantity(
    name="dipoles",
    axes=(Axis.XYZ,),
    dimension=units.DIPOLE,
    ase_key="dipole",
    npz_key="D",
    spellings=r"dipoles?(_?moments?)?|^(?-i:D)$",
)
HESSIANS = Quantity(
    name="hessians",
    axes=(Axis.COORDINATE, Axis.COORDINATE),
    dimension=units.Dimension("hessian", energy=1, length=-2),
    ase_key="hessian",
    npz_key="H",
    spellings=r"hessians?|^(?-i:H)$",
)

QUANTITIES = [ENERGIES, FORCES, DIPOLES, HESSIANS]


def is_present(labels: Array) -> Mask:
    """Return which frames have a label: those that are not all NaN."""
    return ~np.asarray(np.isnan(labels).all(axis=tuple(range(1, labels.ndim))))
