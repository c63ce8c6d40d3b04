"""Exported code from the kernels themselves, so that the two cannot drift apart.

A kernel is run statement by statement on symbolic numbers, and the kernels that it calls are
inlined. Whatever is known at export, such as a table's length, is decided then. A kernel may use
assignments, ``if``, ``while``, ``for`` and arithmetic, and returns at its end. It may call other
kernels and what ``Code.library`` names. The symbolic numbers are those of ``values.py``.
"""

import ast
import inspect
import math
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, reduce
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from deltapes.backends.routines import Routine
from deltapes.backends.source.languages import Language
from deltapes.backends.source.values import Scalar, Table, as_text, common_kind, kind_of


class Code:
    """The body of a routine, with its constant tables and its local variables."""

    def __init__(self, language: Language) -> None:
        self.language = language
        self.depth = 1
        self.lines: list[str] = []
        self.tables: dict[str, np.ndarray] = {}
        self.locals: dict[str, tuple[str, int | None]] = {}
        #: What the names of libraries stand for in a kernel. Lanes become plain numbers.
        self.library: dict[str, Any] = {
            **{
                name: partial(self._formula, name)
                for name in ("exp", "log", "sqrt", "tanh", "min", "max")
            },
            **dict.fromkeys(["spread", "as_lanes", "uintp"], lambda x: x),
            "in_lanes": _on_one_frame,
            "call": self.run,
            "new_work": lambda arrays, size: tuple(self.zeros(size) for _ in range(arrays)),
            "zero_like": lambda x: 0.0,
            "any_negative": lambda x: x < 0.0,
            "range": _Range.of,
            "_choose": self._choose,
        }
        module = SimpleNamespace(**self.library, zeros=self.zeros, pi=math.pi)
        self.library |= {"math": module, "np": module}

    def call(self, kernel: Callable[..., Any], *arguments: Any) -> Any:
        """Write what a kernel does to these arguments, and return its result."""
        function = getattr(kernel, "py_func", kernel)
        return _Call(self, function, list(map(self._symbolic, arguments))).result

    def run(self, routine: Routine, *arrays: Any) -> None:
        """Write what a routine does to the positions, the energies, the forces and the activity."""
        self.call(routine.kernel, SimpleNamespace(tables=self._symbolic(routine.tables)), *arrays)

    def routine(self) -> str:
        """Return the body so far, and begin that of another routine, which shares the tables."""
        body = self.language.body(self.locals, self.lines)
        self.locals, self.lines = {}, []
        return body

    def zeros(self, shape: int | tuple[int, ...]) -> Any:
        """Return a local array of zeros."""
        shape = shape if isinstance(shape, tuple) else (shape,)
        name = self.declare("array", "real", math.prod(shape)).text
        self.write("zero", name)
        return Table(self, name, shape, "real")

    def declare(self, name: str, kind: str, size: int | None = None) -> Scalar:
        """Return a new local variable, with a unique name. It is an array if it has a size."""
        unique = f"{name.strip('_')}_{len(self.locals)}"
        self.locals[unique] = kind, size
        return Scalar(self.language, unique, kind)

    def assign(self, target: Scalar, value: Any) -> None:
        """Write ``target = value``."""
        self.write("assign", target.text, as_text(self.language, value, target.kind))

    def write(self, form: str, *parts: str) -> None:
        """Write one line, in one of the language's forms."""
        self.lines.append("  " * self.depth + self.language.spell(form).format(*parts))

    @contextmanager
    def block(self, form: str, *parts: str, end: str | None = "end loop") -> Iterator[None]:
        """Indent what is written within, between the lines that open and end a loop or a branch."""
        self.write(form, *parts)
        self.depth += 1
        yield
        self.depth -= 1
        if end:
            self.write(end)

    def _formula(self, name: str, *values: Any) -> Scalar:
        kind = common_kind(values) if len(values) > 1 else "real"
        texts = [as_text(self.language, value, kind) for value in values]
        form = self.language.forms.get(f"{kind} {name}")
        text = form.format(*texts) if form else f"{name}({', '.join(texts)})"
        return Scalar(self.language, text, kind)

    def _choose(self, test: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
        if not isinstance(test, Scalar):
            return if_true() if test else if_false()
        choices = if_true(), if_false()
        kind = common_kind(choices)
        texts = (as_text(self.language, choice, kind) for choice in choices)
        return Scalar(self.language, self.language.spell("choose").format(test.text, *texts), kind)

    def _symbolic(self, value: Any) -> Any:
        """Return a kernel's argument with its arrays as constant tables. Equal ones are shared."""
        if isinstance(value, tuple):
            return getattr(type(value), "_make", tuple)(map(self._symbolic, value))
        if not isinstance(value, np.ndarray):
            return value.item() if isinstance(value, np.generic) else value
        flat = value.ravel().astype(float if kind_of(value) == "real" else int)
        twins = (
            name
            for name, table in self.tables.items()
            if table.dtype == flat.dtype and np.array_equal(table, flat)
        )
        name = next(twins, f"table{len(self.tables)}")
        self.tables[name] = flat
        return Table(self, name, value.shape, kind_of(flat))


def _on_one_frame(
    block: Callable[..., Any], tables: tuple, work: Any, x: Table, energies: Table, forces: Table
) -> None:
    found = [0.0]
    block(tables, x.ravel(), found, forces.ravel(), work, len(forces) > 0)
    energies[0] += found[0]


class _Range(NamedTuple):
    """A range that becomes a loop of the exported code."""

    start: Any
    stop: Any

    @classmethod
    def of(cls, *ends: Any) -> Any:
        """A short loop is unrolled, so that it can index a tuple, and so is one with a step."""
        known = not any(isinstance(end, Scalar) for end in ends)
        if len(ends) == 3 or (known and len(range(*ends)) <= 3):
            return range(*ends)
        return cls(*(0, *ends)[-2:])


class _WithoutTruth(ast.NodeTransformer):
    """Rewrites the expressions that would ask a symbolic number whether it is true."""

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        join = ast.BitAnd() if isinstance(node.op, ast.And) else ast.BitOr()
        return reduce(lambda a, b: ast.BinOp(a, join, b), map(self.visit, node.values))

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        parts = (ast.unparse(self.visit(part)) for part in (node.test, node.body, node.orelse))
        return ast.parse("_choose({}, lambda: {}, lambda: {})".format(*parts), mode="eval").body


class _Call:
    """One inlined call of a kernel, which is written as the object is made.

    Attributes
    ----------
    assignments : how often the kernel's source sets each name
    variables : the routine's variable for each name that is set more than once, by its kind
    names : what each name stands for now
    """

    def __init__(self, code: Code, function: Any, arguments: list[Any]) -> None:
        source = textwrap.dedent(inspect.getsource(function))
        (tree,) = _WithoutTruth().visit(ast.parse(source)).body
        parameters = [argument.arg for argument in tree.args.args]
        names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
        stores = [name.id for name in names if isinstance(name.ctx, ast.Store)]
        self.code = code
        self.depth = code.depth
        self.returned = False
        self.result: Any = None
        self.assignments = Counter([*stores, *parameters])
        self.variables: dict[tuple[str, str], Scalar] = {}
        self.names = {
            name: partial(code.call, value) if hasattr(value, "py_func") else value
            for name, value in function.__globals__.items()
        }
        self.names |= code.library
        for name, argument in zip(parameters, arguments, strict=True):
            self._bind(name, argument)
        self._run(tree.body)

    def _run(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            if not self.returned:
                self._statement(statement)

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Expr(value):
                self._value(value)
            case ast.Assign(targets, value):
                # A tuple's parts are all computed before any is stored.
                result = self._value(value)
                result = self._kept("part", result) if isinstance(value, ast.Tuple) else result
                for target in targets:
                    self._store(target, result)
            case ast.AugAssign(target, operation, value):
                self._store(target, self._value(ast.BinOp(target, operation, value)))
            case ast.Return(value) if self.code.depth == self.depth:
                self.result = value and self._value(value)
                self.returned = True
            case ast.If(test, body, others):
                condition = self._value(test)
                if not isinstance(condition, Scalar):
                    return self._run(body if condition else others)
                with self.code.block("if", condition.text, end=None if others else "end if"):
                    self._run(body)
                if others:
                    with self.code.block("else", end="end if"):
                        self._run(others)
            case ast.While(test, body):
                with self.code.block("while", self._value(test).text):
                    self._run(body)
            case ast.For(target, items, body):
                self._loop(target, self._value(items), body)
            case _:
                raise NotImplementedError(f"{ast.unparse(node)} cannot be exported")

    def _loop(self, target: Any, items: Any, body: list[ast.stmt]) -> None:
        if not isinstance(items, _Range):
            for item in items:
                if isinstance(target, ast.Name):
                    self.names[target.id] = item
                else:
                    self._store(target, item)
                self._run(body)
        else:
            language = self.code.language
            ends = [as_text(language, end, "int") for end in self._kept("end", items)]
            index = self.code.declare(target.id, "int")
            self.names[target.id] = index
            with self.code.block("for", index.text, *ends):
                self._run(body)

    def _value(self, node: ast.expr) -> Any:
        return eval(ast.unparse(node), self.names)

    def _store(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(name):
                self._bind(name, value)
            case ast.Tuple(parts):
                for part, each in zip(parts, value, strict=True):
                    self._store(part, each)
            case ast.Subscript(array, index):
                self._value(array)[self._value(index)] = value

    def _bind(self, name: str, value: Any) -> None:
        """A name that is set once stands for its value. Any other is a variable of the routine."""
        if name == "_":
            return
        if self.assignments[name] == 1 or not isinstance(value, Scalar | int | float):
            self.names[name] = self._kept(name, value)
            return
        key = name, kind_of(value)
        if key not in self.variables:
            self.variables[key] = self.code.declare(*key)
        self.code.assign(self.variables[key], value)
        self.names[name] = self.variables[key]

    def _kept(self, name: str, value: Any) -> Any:
        """Return a value that later statements cannot change."""
        if isinstance(value, tuple):
            return getattr(type(value), "_make", tuple)(self._kept(name, each) for each in value)
        if not isinstance(value, Scalar):
            return value
        kept = self.code.declare(name, value.kind)
        self.code.assign(kept, value)
        return kept
