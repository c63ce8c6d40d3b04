"""The nodes of earlier model files, as today's types."""

from dataclasses import replace
from math import inf
from typing import Any

from deltapes.basis.variables import Distance, Morse
from deltapes.core.domain import Clusters, Family, OneMolecule
from deltapes.core.potential import Surface
from deltapes.core.sums import Corrected, Sum
from deltapes.core.term import Term
from deltapes.guard.guarded import Guarded
from deltapes.molecule.state import State
from deltapes.terms.calculator import Calculated
from deltapes.terms.groups.surface import GroupSurface


def upgraded(kind: str, parts: dict[str, Any], version: int) -> tuple[str, dict[str, Any]]:
    """Return today's type and parts of a node, whose own parts have been upgraded already."""
    if version <= 1:
        kind = _from_version_1(kind, parts)
    if version <= 2:
        _from_version_2(kind, parts)
    if version <= 3:
        _from_version_3(kind, parts)
    return kind, parts


def _from_version_1(kind: str, parts: dict[str, Any]) -> str:
    """Turn potentials that held potentials into terms, and return the node's new type."""
    match kind:
        case "Variables":
            morse_range = parts.pop("morse_range")
            parts["transform"] = Distance() if morse_range == inf else Morse(morse_range)
        case "Reference":
            parts["wells"] = parts.pop("bowls")
        case "Guarded":
            parts["inner"] = _term(parts["inner"])
        case "Reordered":
            parts["term"] = _term(parts.pop("potential"))
        case "Sum":
            kind = "Surface"
            parts["term"] = _sum(*map(_term, parts.pop("terms")))
        case "PIP" if "committee_" in parts:
            # In place, since every sum that the polynomial is part of shares it.
            vars(parts["polynomial_"])["uncertainty"] = parts.pop("committee_")
        case "DeltaModel" if "surface_" in parts:
            if isinstance(baseline := parts["baseline_"], Calculated):
                parts["baseline_"] = Surface(baseline)
            # Version 1 kept the parts of nested Δ-models in one flat sum.
            parts["_used_low"] = [parts.pop("used_low_"), *getattr(baseline, "_used_low", [])]
            term = _corrected(parts["surface_"].term, parts["_used_low"])
            parts["surface_"] = replace(parts["surface_"], term=term)
    if (record := parts.get("provenance_")) is not None:
        charge = (record.charge or 0) if kind == "GroupPIP" else record.charge
        parts["surface_"] = replace(parts["surface_"], state=State(charge, record.multiplicity))
    return kind


def _from_version_2(kind: str, parts: dict[str, Any]) -> None:
    """Add the roughness that error bars take.

    The frames are gone, so the floor of σ stands in for a typical frame's σ.
    """
    if kind == "Committee":
        parts["roughness"] = parts["scale"] * parts["floor"]
    if kind == "Body" and (uncertainty := getattr(parts["inner"], "uncertainty", None)):
        # A cluster's terms have none, since it would not fade as the monomers part.
        parts["inner"] = replace(parts["inner"], uncertainty=replace(uncertainty, roughness=0.0))


def _from_version_3(kind: str, parts: dict[str, Any]) -> None:
    """Give a surface its domain, and move a cluster model's starting geometry into that."""
    if kind == "Surface":
        term = parts["term"]
        molecule = parts.pop("molecule", None)
        limits = parts.pop("limits", None)
        if molecule is not None:
            parts["domain"] = OneMolecule(molecule, limits)
        elif term.monomer_kinds:
            parts["domain"] = Clusters(term.monomer_kinds, max(map(len, term.bodies)))
        elif isinstance(term, GroupSurface):
            parts["domain"] = Family()
    if "cluster_" in parts:
        domain = replace(parts["surface_"].domain, smallest=parts.pop("cluster_"))
        parts["surface_"] = replace(parts["surface_"], domain=domain)


def _term(part: Any) -> Term:
    return part if isinstance(part, Term) else part._surface.term


def _sum(*terms: Term) -> Term:
    return terms[0] if len(terms) == 1 else Sum(terms)


def _corrected(term: Any, used_low: list[bool]) -> Term:
    if not used_low:
        return term
    if isinstance(term, Guarded):
        return replace(term, inner=_corrected(term.inner, used_low))
    *rest, last = term.terms
    return Corrected(_corrected(_sum(*rest), used_low[1:]), last, used_low[0])
