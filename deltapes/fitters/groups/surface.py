"""A fitted group surface, which applies to any molecule that is made of its kinds of groups."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.baselines.force_field.parameters import Parameters
from deltapes.errors import DataError
from deltapes.fitters.groups.assembly import Assembly
from deltapes.fitters.groups.bonding import Tracker
from deltapes.fitters.groups.contacts import Contacts
from deltapes.fitters.groups.field import layout_of
from deltapes.fitters.groups.kernels import pack
from deltapes.fitters.groups.ranges import widened
from deltapes.fitters.groups.topology import NEAR, Topology
from deltapes.fitters.pip.polynomial import Polynomial
from deltapes.molecule.elements import atom_name, formula
from deltapes.potential import Potential
from deltapes.terms import Term


@dataclass(frozen=True, eq=False, repr=False)
class GroupSurface(Term):
    """``V = offset + force field + Σ contacts + Σ groups' polynomials``.

    Attributes
    ----------
    types : the types of atom, which index the arrays below
    span, polynomials : how many bonds a group may span, and each kind's polynomial by its name
    contacts : (types, types, powers), the coefficients; NaN for a pair that the data lack
    offsets : the numbers, the bonds and the offset of each training molecule
    increments : (types,), what each atom adds to the offset of any other molecule
    shortest, longest, windows : the range of the data, as in ``Ranges``
    bonds : those of the one molecule that the surface is tied to, if it is
    """

    types: tuple[str, ...]
    field: Parameters
    span: int
    polynomials: dict[str, Polynomial]
    contacts: Array
    offsets: tuple[tuple[Indices, Indices, float], ...]
    increments: Array
    shortest: Array
    longest: Array
    windows: Array
    guarded: bool
    bonds: Indices | None = None

    # Threads share a batch only once its frames have their graphs.
    thread_safe = False

    def accumulate(
        self, numbers: Indices, positions: Array, energies: Array, forces: Array | None
    ) -> None:
        for assembly, frames in self._sort(numbers, positions):
            if forces is None:
                energies[frames] += assembly.compute_energy(numbers, positions[frames])
            else:
                own_energies, own_forces = assembly.compute(numbers, positions[frames])
                energies[frames] += own_energies
                forces[frames] += own_forces

    def assemble(self, numbers: Indices, bonds: Indices) -> Assembly:
        """Lay the surface out on a molecule, or name the first group that it has not seen."""
        topology, places = Topology(numbers, bonds), {k: n for n, k in enumerate(self.polynomials)}
        for atom, label in enumerate(topology.labels):
            if label not in self.types:
                raise _unseen(numbers, f"atom {label}", [atom])
        runs, members, start = [], [], 0
        for kind, atoms in topology.groups(self.span).items():
            if str(kind) not in places:
                raise _unseen(numbers, f"group {kind}", atoms[0].tolist())
            runs.append((places[str(kind)], atoms.shape[1], start, start := start + atoms.size))
            members.append(atoms.ravel())
        types = topology.indices(self.types)
        for a, b in np.argwhere(
            topology.has_contacts(self.types) & np.isnan(self.contacts[..., 0])
        ):
            pair = f"{self.types[a]} and {self.types[b]}"
            raise _unseen(numbers, f"contact of {pair} (more than {NEAR} bonds apart)", [])

        own = (offset for *molecule, offset in self.offsets if topology.matches(*molecule))
        field = layout_of(topology).terms(self.field, next(own, self.increments[types].sum()))
        tables = self.contacts, self.shortest, self.longest, self.guarded
        clamped = self.guarded & (topology.sites == np.arange(len(numbers)))
        return Assembly(
            topology,
            field,
            Contacts(numbers, types, topology.near, *tables),
            (self._packed, np.array(runs), np.concatenate(members).astype(np.uint32)),
            low=np.where(clamped, self.windows[types, 0], -np.inf),
            high=np.where(clamped, self.windows[types, 1], np.inf),
        )

    @property
    def bare_terms(self) -> tuple[Potential, ...]:
        return (replace(self, guarded=False) if self.guarded else self,)

    def guarded_on(self, numbers: Indices, positions: Array) -> Self | None:
        """Widen the guard to the frames of a Δ-model, and tie the surface to their bonds."""
        if not self.guarded:
            return None
        parts = [(each, positions[frames]) for each, frames in self._sort(numbers, positions)]
        bonds = parts[0][0].topology.bonds if len(parts) == 1 else None
        return replace(self.covering(parts), bonds=bonds)

    def covering(self, parts: list[tuple[Assembly, Array]]) -> Self:
        """Return the surface with its ranges widened to some molecules' frames."""
        shortest, longest, windows = widened((self.shortest, self.longest, self.windows), parts)
        return replace(self, shortest=shortest, longest=longest, windows=windows)

    def _sort(self, numbers: Indices, positions: Array) -> list[tuple[Assembly, Any]]:
        if self.bonds is None:
            return self._tracker.sort(numbers, positions)
        return [(self._tracker.built(numbers, self._graph), slice(None))]

    @cached_property
    def _graph(self) -> frozenset[Any]:
        return frozenset(map(tuple, np.asarray(self.bonds).tolist()))

    @cached_property
    def _tracker(self) -> Tracker[Assembly]:
        return Tracker(self.assemble)

    @cached_property
    def _packed(self) -> tuple[Any, ...]:
        return pack(self.polynomials.values())

    def __repr__(self) -> str:
        return f"<force field and polynomials on {len(self.polynomials)} kinds of group>"


def _unseen(numbers: Indices, what: str, atoms: list[int]) -> DataError:
    where = " at " + " ".join(atom_name(numbers[atom], atom) for atom in atoms) if atoms else ""
    return DataError(
        f"{formula(numbers)} has the {what}{where}, which the model never saw: add a molecule "
        "that has it to the fit or, if a bond is broken here, start from an intact geometry"
    )
