"""A potential as tables, and as functions ``part(x, e, g)`` that call the ``routines``."""

import ast
import inspect
from typing import Any

import numpy as np

from deltapes.arrays import Indices
from deltapes.baselines.coulomb import Coulomb, pair_strengths
from deltapes.baselines.force_field.terms import BondedTerms
from deltapes.errors import DataError
from deltapes.fitters.neural.network import Network
from deltapes.fitters.pip.polynomial import Polynomial
from deltapes.fitters.pip.program import Program, bilinear_form, compile_basis
from deltapes.guard.guarded import TAIL, Guarded
from deltapes.guard.reference import SOFTNESS
from deltapes.molecule.geometry import atom_pairs
from deltapes.potential import Potential
from deltapes.storage.source import routines
from deltapes.terms import Reordered, Sum


class Composition:
    """The tables and functions of a surface. The last function, ``surface``, is the whole."""

    def __init__(self, surface: Potential, numbers: Indices) -> None:
        self.tables: dict[str, np.ndarray] = {}
        self._parts: list[str] = []
        self._pairs, self._size = atom_pairs(len(numbers)), 3 * len(numbers)
        lines = self._lines(surface, numbers)
        if (limits := surface.limits) is not None:
            ends = np.column_stack([limits.shortest, limits.longest])
            lines += self._call("watch", len(ends), self._pairs, ends, "x, e")
        self._define(lines, "surface")

    @property
    def functions(self) -> list[ast.FunctionDef]:
        """Each function after those that it calls, and none that is never called."""
        tree = ast.parse("\n".join([inspect.getsource(routines), *self._parts]))
        needed, used = {"surface"}, []
        for node in reversed(tree.body):
            if isinstance(node, ast.FunctionDef) and node.name in needed - {"zeros"}:
                used.append(node)
                calls = (each.func for each in ast.walk(node) if isinstance(each, ast.Call))
                needed |= set(map(ast.unparse, calls))
        return used[::-1]

    def _lines(self, term: Potential, numbers: Indices) -> list[str]:
        if type(term) is Sum:
            return [f"{self._part(each, numbers)}(x, e, g)" for each in term.terms]
        if type(term) is Reordered:
            order = (3 * term.order[:, None] + np.arange(3)).ravel()
            return [
                *_zeros(y=self._size, h=self._size),
                *self._call("gather", self._size, order, "x, y"),
                f"{self._part(term.potential, numbers[term.order])}(y, e, h)",
                *self._call("scatter", self._size, order, "h, g"),
            ]
        if type(term) is Coulomb:
            strengths = pair_strengths(numbers)
            return self._call(
                "coulomb", len(strengths), self._pairs, strengths, 1 / term.screening, "x, e, g"
            )
        if type(term) is Guarded:
            return self._guard(term, numbers)
        if type(term) is Polynomial:
            return self._polynomial(term)
        if type(term) is Network:
            return self._network(term)
        if type(term) is BondedTerms:
            return self._force_field(term)
        name = type(getattr(term, "method", term)).__name__.replace("GroupSurface", "GroupPIP")
        raise DataError(
            f"{name} cannot be exported: only PIP, NeuralNet, ForceField, Coulomb, and their sums "
            "and DeltaModels can"
        )

    def _polynomial(self, term: Polynomial) -> list[str]:
        program, products = compile_basis(term.basis, term.variables)
        form = bilinear_form(products, term.coefficients, term.offset)
        return self._sweeps(
            program,
            [
                *self._call(
                    "tiles",
                    len(form.panels),
                    form.panels,
                    form.lefts,
                    form.tiles,
                    "nodes, adjoints",
                ),
                *self._call(
                    "entries", len(form.places), form.places, form.entries, "nodes, adjoints"
                ),
                *self._call("bilinear", program.size, form.offset, "nodes, adjoints, e"),
            ],
        )

    def _network(self, term: Network) -> list[str]:
        program, products = compile_basis(term.basis, term.variables)
        *hidden, last = term.layers
        lines = [
            line
            for k, w in enumerate(term.layers)
            for line in _zeros(**{f"a{k}": w.shape[1], f"d{k}": w.shape[1]})
        ]
        lines += self._call("inputs", len(products), products, "nodes, a0")
        for k, w in enumerate(hidden):
            lines += self._call("layer", *w.shape, w, f"a{k}, a{k + 1}")
        lines += self._call(
            "readout", last.size, last, term.offset, f"a{len(hidden)}, d{len(hidden)}, e"
        )
        for k, w in reversed(list(enumerate(hidden))):
            lines += self._call("layer_back", *w.shape, w, f"a{k + 1}, d{k + 1}, d{k}")
        lines += self._call("inputs_back", len(products), products, "nodes, d0, adjoints")
        return self._sweeps(program, lines)

    def _sweeps(self, program: Program, between: list[str]) -> list[str]:
        """Return the lines that fill the nodes, and that carry their adjoints to the atoms."""
        pairs, morse, steps, size = program
        return [
            *_zeros(nodes=size, adjoints=size, slopes=len(pairs)),
            *self._call("variables", len(pairs), pairs, morse, "x, nodes, slopes"),
            *self._call("multiply", len(steps), steps, "nodes"),
            *between,
            *self._call("multiply_back", len(steps), steps, "nodes, adjoints"),
            *self._call("variables_back", len(pairs), pairs, "x, slopes, adjoints, g"),
        ]

    def _force_field(self, term: BondedTerms) -> list[str]:
        bonds = np.column_stack([term.lengths, term.bond_constants, term.rates])
        angles = np.column_stack([term.rest_angles, term.angle_constants])
        series = np.stack([term.cosines, term.sines], axis=-1)
        return [
            *self._call("bonds", len(bonds), term.bonds, bonds, "x, e, g"),
            *self._call("angles", len(angles), term.angles, angles, "x, e, g"),
            *self._call(
                "dihedrals", len(series), term.dihedrals, series.shape[1], series, "x, e, g"
            ),
            f"e[0] += {float(term.offset)!r}",
        ]

    def _guard(self, term: Guarded, numbers: Indices) -> list[str]:
        u, pairs, size = term.reference, self._pairs, self._size
        depths, rates, lengths = u.morse.T
        bonds = np.column_stack([lengths, 2 * depths * rates**2, rates])
        window = np.array([term.zero, term.low, term.low_tail, term.high, TAIL, term.start])
        return [
            *_zeros(t=2, dt=size, u=2, du=size),
            f"{self._part(term.inner, numbers)}(x, t, dt)",
            *self._call("bonds", len(bonds), u.bonds, bonds, "x, u, du"),
            *self._call("bends", len(u.angles), u.angles, u.bends, "x, u, du"),
            *self._call(
                "bowls",
                len(u.metric),
                pairs,
                u.metric,
                u.bowls.shape[1],
                u.bowls,
                SOFTNESS,
                u.height,
                "x, u, du",
            ),
            *self._call("cores", len(u.cores), pairs, u.cores, "x, u, du"),
            *self._call("guard", size, window, "t, dt, u, du, e, g"),
        ]

    def _part(self, term: Potential, numbers: Indices) -> str:
        lines = self._lines(term, numbers)
        return self._define(lines, f"part{len(self._parts)}")

    def _define(self, lines: list[str], name: str) -> str:
        self._parts.append("\n    ".join([f"def {name}(x: Reals, e: Reals, g: Reals):", *lines]))
        return name

    def _call(self, routine: str, count: int, *arguments: Any) -> list[str]:
        """Return the line that calls a routine on ``count`` items, unless there are none."""
        return [f"{routine}({', '.join(map(self._text, (count, *arguments)))})"] if count else []

    def _text(self, value: Any) -> str:
        if not isinstance(value, np.ndarray):
            return str(value)
        flat = value.ravel()
        for name, table in self.tables.items():
            if (table.dtype.kind == "f") == (flat.dtype.kind == "f") and np.array_equal(
                table, flat
            ):
                return name
        self.tables[name := f"table{len(self.tables)}"] = flat
        return name


def _zeros(**sizes: int) -> list[str]:
    return [f"{name} = zeros({size})" for name, size in sizes.items()]
