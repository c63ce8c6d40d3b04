"""The ``ForceField`` baseline."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from ase import Atoms

from deltapes.core.domain import OneMolecule
from deltapes.core.potential import Surface
from deltapes.errors import DataError
from deltapes.fitting.fitter import Fitter
from deltapes.fitting.force_field.force_matching import match_forces
from deltapes.fitting.task import Check, Task
from deltapes.molecule.molecule import Molecule
from deltapes.molecule.symmetry import automorphisms
from deltapes.settings import require
from deltapes.terms.bonded import BondedTerms
from deltapes.terms.bonded_types import CONVENTIONS, Layout, Parameters, symmetry_types


class ForceField(Fitter):
    """``V = Σ bonds + Σ ½k(θ − θₑ)² + Σ kₙ(1 + cos(nφ − φₙ))`` over a molecule's bond graph.

    ``fit`` force-matches whatever ``parameters`` leaves open. If that is nothing, ``for_molecule``
    makes the field without data.

    >>> field = dp.ForceField("morse", {"O-H": {"depth": 7.0}}).fit(high)

    Parameters
    ----------
    bonds : ``"harmonic"``, ``½k(r − rₑ)²``, or ``"morse"``, ``D(1 − exp(−α(r − rₑ)))²`` with the
        same curvature at rₑ
    parameters : values to keep, in eV, Å and degrees, and an angle's k per radian². A key names
        elements, as ``"C-H"``, or one term for all its equivalents, as ``"C0-H3"``. A bond takes
        ``length``, ``k`` and ``depth``; an angle ``angle`` and ``k``; a dihedral ``k3`` and
        ``phase3`` for n = 3, and so on. A phase is 0 unless it is given
    convention : ``"k/2"`` as above, or ``"k"`` for bonds and angles without the ½. It must be
        stated wherever a k is
    multiplicities : the n of each dihedral's terms
    check_labels : whether to look for wrong signs and units in the labels

    Attributes
    ----------
    parameters_ : the values of every type, in the form and the convention of ``parameters``
    """

    _merges_copies = False
    _fits_hessians = False

    def __init__(
        self,
        bonds: str = "morse",
        parameters: Mapping[str, Mapping[str, float]] | None = None,
        convention: str | None = None,
        multiplicities: Sequence[int] = (1, 2, 3),
        *,
        check_labels: Check = True,
    ) -> None:
        self.bonds = bonds
        self.parameters = parameters
        self.convention = convention
        self.multiplicities = multiplicities
        self.check_labels = check_labels

    def for_molecule(self, atoms: Atoms) -> Self:
        """Apply complete parameters to the bonds of one geometry. The field's zero is kept."""
        molecule = self._adapt(Molecule.from_atoms(atoms))
        layout, values = self._layout(molecule)
        if missing := layout.missing(values):
            names = ", ".join(f"{key} of {name}" for name, key in missing)
            raise DataError(f"the force field lacks {names}: give these, or call fit(data)")
        self.parameters_ = values
        self.surface_ = Surface(layout.terms(values), OneMolecule(molecule))
        self.provenance_ = self.training_errors_ = None
        return self

    def _adapt(self, molecule: Molecule) -> Molecule:
        """Return the molecule with its usual bonds alone, and the symmetry that keeps them."""
        if len(molecule.bonds) == 0:
            raise DataError(f"{molecule} has no bonds for a force field to act on")
        symmetry = automorphisms(molecule.numbers, molecule.graphs[0])
        return replace(molecule, graphs=molecule.graphs[:1], symmetry=symmetry)

    def _fit_term(self, task: Task) -> BondedTerms:
        layout, given = self._layout(task.molecule)
        data, weights = task.target[task.weights > 0], task.weights[task.weights > 0]
        self.parameters_ = match_forces(layout, given, data, weights)
        energies = layout.terms(self.parameters_).energies(data.numbers, data.positions)
        return layout.terms(self.parameters_, np.average(data.energies - energies, weights=weights))

    def _layout(self, molecule: Molecule) -> tuple[Layout, Parameters]:
        """Check the settings, and return the field's types with the values given for each."""
        if self.bonds not in ("morse", "harmonic"):
            raise DataError(f"bonds must be 'morse' or 'harmonic', not {self.bonds!r}")
        for n in self.multiplicities:
            require("each of the multiplicities", n, 1, whole=True)
        layout = Layout(
            symmetry_types(molecule),
            morse=self.bonds == "morse",
            multiplicities=tuple(sorted(set(self.multiplicities))),
            curvature=CONVENTIONS.get(self.convention or "k/2", np.nan),
        )
        values = layout.assign(self.parameters or {}, molecule.numbers)
        is_needed = self.convention is not None or any("k" in given for given in values.values())
        if is_needed and self.convention not in CONVENTIONS:
            raise DataError(
                "convention must be 'k/2' if the constants belong to ½k(r − rₑ)², or 'k' if to "
                f"k(r − rₑ)², not {self.convention!r}"
            )
        return layout, values

    def _details(self) -> dict[str, object]:
        width = max(map(len, self.parameters_), default=0)
        rows = [
            f"{name:<{width}}  " + "  ".join(f"{key} {value:.4g}" for key, value in values.items())
            for name, values in self.parameters_.items()
            if values
        ]
        title = f"eV, Å and degrees; convention {self.convention or 'k/2'}"
        return {"parameters": "\n".join([title, *rows])}
