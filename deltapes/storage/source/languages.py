"""C and Fortran from the small part of Python that ``routines`` is written in.

That part has loops over ``range``, ``if`` without ``else``, assignments, calls and arithmetic.
A local takes the type of its first value, and ``name = zeros(n)`` declares an array.
"""

import ast
import re
import textwrap
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Lt: "<", ast.Gt: ">"}


class Language(ABC):
    """What the two translations share. A subclass gives the spellings."""

    remark: str
    forms: dict[str, str]

    @abstractmethod
    def real(self, value: float) -> str: ...

    @abstractmethod
    def table(self, name: str, values: np.ndarray) -> str: ...

    @abstractmethod
    def routine(
        self,
        name: str,
        arguments: dict[str, str],
        scalars: dict[str, str],
        arrays: dict[str, str],
        body: list[str],
        returns: bool,
    ) -> list[str]: ...

    def comment(self, text: str) -> str:
        """Return any text as a comment in ASCII, which nothing in it can end or continue.

        The C preprocessor also runs over a ``.F90`` file. It would act on ``/*``, on a trigraph
        and on a backslash at the end of a line, so each of those is broken up.
        """
        text = re.sub(r"[^ -~\n]", lambda match: ascii(match[0])[1:-1], text)
        text = re.sub(r"/(?=\*)|\?(?=\?)", r"\g<0> ", text)
        lines = [line for part in text.split("\n") for line in textwrap.wrap(part, 96) or [""]]
        ends = (f"{line} {self.remark}" if line.endswith("\\") else line for line in lines)
        return "\n".join(f"{self.remark} {line}".rstrip() for line in ends)

    def function(self, node: ast.FunctionDef) -> str:
        """Translate one function."""
        arguments = {each.arg: ast.unparse(each.annotation or each) for each in node.args.args}
        self._types, self._arrays = dict(arguments), dict[str, str]()
        docstring = ast.get_docstring(node)
        body = self._block(node.body[bool(docstring) :])
        scalars = {name: kind for name, kind in self._types.items() if name not in arguments}
        returns = isinstance(node.body[-1], ast.Return)
        lines = self.routine(node.name, arguments, scalars, self._arrays, body, returns)
        return "\n".join(([self.comment(docstring)] if docstring else []) + lines)

    def numbers(self, values: np.ndarray) -> list[str]:
        return list(map(self.real if values.dtype.kind == "f" else str, values.tolist()))

    def _block(self, statements: list[ast.stmt]) -> list[str]:
        return [f"  {line}" for statement in statements for line in self._statement(statement)]

    def _statement(self, node: ast.stmt) -> list[str]:
        text, forms = self._expression, self.forms
        match node:
            case ast.Assign([ast.Name(name)], ast.Call(ast.Name("zeros"), [size])):
                self._arrays[name] = text(size)
                return []
            case ast.Assign([target], value):
                if isinstance(target, ast.Name):
                    self._types.setdefault(target.id, "int" if self._is_whole(value) else "float")
                return [forms["assign"].format(text(target), text(value))]
            case ast.AugAssign(target, operator, value):
                return self._statement(ast.Assign([target], ast.BinOp(target, operator, value)))
            case ast.Expr(call):
                return [forms["call"].format(text(call))]
            case ast.Return(value) if value:
                return [forms["return"].format(text(value))]
            case ast.If(test, body, []):
                return [forms["if"].format(text(test)), *self._block(body), forms["end if"]]
            case ast.For(ast.Name(name), ast.Call(ast.Name("range"), ends), body):
                self._types[name] = "int"
                start, stop = ["0", *map(text, ends)][-2:]
                return [
                    forms["for"].format(name, start, stop),
                    *self._block(body),
                    forms["end for"],
                ]
        raise NotImplementedError(ast.unparse(node))

    def _expression(self, node: ast.expr, within: int = 0) -> str:
        """Translate an expression, in brackets if it binds less tightly than ``within``."""
        text = self._expression
        match node:
            case ast.Name(name):
                return name
            case ast.Constant(value):
                return self.real(value) if isinstance(value, float) else f"{value!r}"
            case ast.Subscript(array, index):
                return self.forms["index"].format(text(array), text(index))
            case ast.Call(ast.Name(name), arguments):
                return f"{self.forms.get(name, name)}({', '.join(map(text, arguments))})"
            case ast.BinOp(left, ast.Pow(), right):
                return self.forms["power"].format(text(left, 3), text(right))
            case ast.BoolOp(ast.Or(), values):
                return self.forms["or"].join(map(text, values))
            case ast.UnaryOp(ast.USub(), operand):
                return f"(-{text(operand, 3)})"
            case ast.BinOp(left, operator, right) | ast.Compare(left, [operator], [right]):
                level = (
                    2
                    if isinstance(operator, ast.Mult | ast.Div)
                    else int(isinstance(node, ast.BinOp))
                )
                joined = (
                    f"{text(left, level)} {_OPERATORS[type(operator)]} {text(right, level + 1)}"
                )
                return f"({joined})" if level < within else joined
        raise NotImplementedError(ast.unparse(node))

    def _is_whole(self, node: Any) -> bool:
        match node:
            case ast.BinOp(left, _, right):
                return self._is_whole(left) and self._is_whole(right)
            case ast.Name(name) | ast.Subscript(ast.Name(name)):
                return self._types.get(name) in ("int", "Ints")
        return isinstance(node, ast.Constant) and isinstance(node.value, int)


class C(Language):
    """C99."""

    remark = "//"
    forms = {  # noqa: RUF012
        "assign": "{} = {};",
        "call": "{};",
        "return": "return {};",
        "if": "if ({}) {{",
        "end if": "}",
        "for": "for ({0} = {1}; {0} < {2}; {0}++) {{",
        "end for": "}",
        "index": "{}[{}]",
        "power": "pow({}, {})",
        "or": " || ",
        "min": "fmin",
        "max": "fmax",
    }

    def real(self, value: float) -> str:
        return repr(value)

    def table(self, name: str, values: np.ndarray) -> str:
        rows = _rows(self.numbers(values), 4 if values.dtype.kind == "f" else 16)
        kind = "double" if values.dtype.kind == "f" else "int"
        return f"static {kind} {name}[] = {{\n  " + ",\n  ".join(rows) + "\n};"

    def routine(
        self,
        name: str,
        arguments: dict[str, str],
        scalars: dict[str, str],
        arrays: dict[str, str],
        body: list[str],
        returns: bool,
    ) -> list[str]:
        types = {
            "int": "int ",
            "float": "double ",
            "Ints": "int *",
            "Reals": "double *",
        }
        signature = ", ".join(types[kind] + each for each, kind in arguments.items())
        return [
            f"static {'double' if returns else 'void'} {name}({signature}) {{",
            *(f"  {types[kind]}{each};" for each, kind in scalars.items()),
            *(f"  double {each}[{size}];" for each, size in arrays.items()),
            *(f"  memset({each}, 0, sizeof {each});" for each in arrays),
            *body,
            "}",
        ]


class Fortran(Language):
    """Free-form Fortran 2003."""

    remark = "!"
    forms = {  # noqa: RUF012
        "assign": "{} = {}",
        "call": "call {}",
        "return": "answer = {}",
        "if": "if ({}) then",
        "end if": "end if",
        "for": "do {} = {}, {} - 1",
        "end for": "end do",
        "index": "{}({})",
        "power": "{}**{}",
        "or": " .or. ",
    }

    def real(self, value: float) -> str:
        return f"{value!r}_dp"

    def table(self, name: str, values: np.ndarray) -> str:
        """Fill the table in parts, as a statement may have only 255 lines."""
        kind, numbers = "real(dp)" if values.dtype.kind == "f" else "integer", self.numbers(values)
        lines = [f"{kind}, save :: {name}(0:{len(numbers) - 1})"]
        for start in range(0, len(numbers), 800):
            part = numbers[start : start + 800]
            rows = ", &\n  ".join(_rows(part, 4 if values.dtype.kind == "f" else 16))
            lines.append(f"data {name}({start}:{start + len(part) - 1}) / &\n  {rows} /")
        return "\n".join(lines)

    def routine(
        self,
        name: str,
        arguments: dict[str, str],
        scalars: dict[str, str],
        arrays: dict[str, str],
        body: list[str],
        returns: bool,
    ) -> list[str]:
        types = {
            "int": "integer :: {}",
            "float": "real(dp) :: {}",
            "Ints": "integer :: {}(0:*)",
            "Reals": "real(dp) :: {}(0:*)",
        }
        kind, result = ("function", " result(answer)") if returns else ("subroutine", "")
        declared = arguments | scalars | ({"answer": "float"} if returns else {})
        lines = [
            f"{kind} {name}({', '.join(arguments)}){result}",
            *("  " + types[each].format(variable) for variable, each in declared.items()),
            *(f"  real(dp) :: {each}(0:{size} - 1)" for each, size in arrays.items()),
            *(f"  {each} = 0" for each in arrays),
            *body,
            f"end {kind} {name}",
        ]
        return [
            " &\n      ".join(textwrap.wrap(line, 110, break_on_hyphens=False)) for line in lines
        ]


def _rows(numbers: list[str], width: int) -> list[str]:
    return [", ".join(numbers[start : start + width]) for start in range(0, len(numbers), width)]
