"""Numbers and arrays of exported code. Arithmetic on them builds the text of an expression.

A plain Python number stands for what is known at export, and a ``Scalar`` for what is not.
"""

import math
from dataclasses import dataclass, replace
from functools import partialmethod, reduce
from typing import Any, Protocol

import numpy as np

from deltapes.backends.source.languages import Language


class Writer(Protocol):
    """What a table needs of the ``Code`` that it belongs to."""

    language: Language

    def assign(self, target: "Scalar", value: Any) -> None: ...


@dataclass(frozen=True, eq=False)
class Scalar:
    """An expression of the kind "real", "int" or "bool"."""

    language: Language
    text: str
    kind: str

    def _apply(self, operator: str, other: Any, swapped: bool = False) -> "Scalar":
        operands = (other, self) if swapped else (self, other)
        kind = "real" if operator == "/" else common_kind(operands)
        texts = (as_text(self.language, each, kind) for each in operands)
        text = f" {self.language.spell(operator)} ".join(texts)
        return Scalar(self.language, f"({text})", kind if operator in "+-*/" else "bool")

    __add__, __radd__ = partialmethod(_apply, "+"), partialmethod(_apply, "+", swapped=True)
    __sub__, __rsub__ = partialmethod(_apply, "-"), partialmethod(_apply, "-", swapped=True)
    __mul__, __rmul__ = partialmethod(_apply, "*"), partialmethod(_apply, "*", swapped=True)
    __truediv__, __rtruediv__ = partialmethod(_apply, "/"), partialmethod(_apply, "/", swapped=True)
    __lt__, __le__ = partialmethod(_apply, "<"), partialmethod(_apply, "<=")
    __gt__, __ge__ = partialmethod(_apply, ">"), partialmethod(_apply, ">=")
    __eq__ = partialmethod(_apply, "==")  # type: ignore[assignment]
    __and__, __or__ = partialmethod(_apply, "and"), partialmethod(_apply, "or")
    __rand__, __ror__ = __and__, __or__
    __array_ufunc__ = None

    def __neg__(self) -> "Scalar":
        return Scalar(self.language, f"(-{self.text})", self.kind)

    def __pow__(self, power: int) -> "Scalar":
        return reduce(lambda product, factor: product * factor, [self] * power)

    def __bool__(self) -> bool:
        raise TypeError(f"{self.text} is known only when the exported code runs")


@dataclass(frozen=True, eq=False)
class Table:
    """An array in C order, or the part of it from ``start`` on."""

    writer: Writer
    name: str
    shape: tuple[int, ...]
    kind: str
    start: Any = 0

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, indices: Any) -> Any:
        if isinstance(indices, slice):
            kept = range(len(self))[indices]
            start = self.start + kept.start * math.prod(self.shape[1:])
            return replace(self, shape=(len(kept), *self.shape[1:]), start=start)
        place, shape = self.start, self.shape
        for index in indices if isinstance(indices, tuple) else (indices,):
            index = index % shape[0] if isinstance(index, int) else index
            shape = shape[1:]
            step = index if math.prod(shape) == 1 else index * math.prod(shape)
            place = step if isinstance(place, int) and place == 0 else place + step
        if shape:
            return replace(self, shape=shape, start=place)
        language = self.writer.language
        text = language.spell("index").format(self.name, as_text(language, place, "int"))
        return Scalar(language, text, self.kind)

    def __setitem__(self, indices: Any, value: Any) -> None:
        self.writer.assign(self[indices], value)

    def reshape(self, *shape: int) -> "Table":
        return replace(self, shape=shape)

    def ravel(self) -> "Table":
        return self.reshape(math.prod(self.shape))


def kind_of(value: Any) -> str:
    """Return "real", "int" or "bool" for an expression, a number or an array."""
    if isinstance(value, Scalar):
        return value.kind
    return {"b": "bool", "f": "real"}.get(np.asarray(value).dtype.kind, "int")


def common_kind(values: Any) -> str:
    """Return the widest kind among some values, to which the others are converted."""
    return max(map(kind_of, values), key=["bool", "int", "real"].index)


def as_text(language: Language, value: Any, kind: str) -> str:
    """Return a number or an expression as one of this kind."""
    if isinstance(value, Scalar):
        return value.text if value.kind == kind else language.spell("to real").format(value.text)
    text = language.constant({"real": float, "int": int, "bool": bool}[kind](value))
    return f"({text})" if text.startswith("-") else text
