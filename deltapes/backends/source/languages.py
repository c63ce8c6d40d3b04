"""How C and Fortran spell what exported code is made of.

A language is a table of ``forms``, which are format strings. A form that it lacks is its own name,
and a function that it lacks, such as "real max", is called by its name.

Another language needs a subclass here, a ``template`` with its suffix beside this file, and a row
in ``LANGUAGES`` of storage/exporting.py. Its arrays are flat and count from 0, and an assignment
must start with ``name = ``, by which ``body`` finds the values that nothing reads.
"""

import re
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import ClassVar

import numpy as np


class Language(ABC):
    """What the two languages share. A subclass gives the spellings."""

    #: What starts a comment.
    remark: str
    forms: ClassVar[dict[str, str]]

    @abstractmethod
    def table(self, name: str, values: np.ndarray) -> str:
        """Return the definition of a constant array."""

    def spell(self, form: str) -> str:
        """Return the format string of a form."""
        return self.forms.get(form, form)

    def constant(self, value: float) -> str:
        """Return the text of a bool, an int or a float."""
        if isinstance(value, bool):
            return self.spell(str(value))
        return self.spell("float").format(repr(value)) if isinstance(value, float) else str(value)

    def body(self, variables: dict[str, tuple[str, int | None]], lines: list[str]) -> str:
        """Return a routine's declarations and statements, less the values that nothing reads."""
        while unread := _unread(variables, lines):
            variables = {name: kind for name, kind in variables.items() if name not in unread}
            lines = [line for line in lines if line.split()[0] not in unread]
        declarations = []
        for name, (kind, size) in variables.items():
            form = self.spell("scalar" if size is None else "array")
            declarations.append("  " + form.format(self.spell(kind), name, size))
        wrapped = (
            textwrap.wrap(line, 110, break_on_hyphens=False) for line in declarations + lines
        )
        return "\n".join(map(self.spell("continuation").join, wrapped))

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

    def _rows(self, values: np.ndarray) -> list[str]:
        numbers = [self.constant(value) for value in values.tolist()]
        width = 4 if values.dtype == float else 16
        return [
            ", ".join(numbers[start : start + width]) for start in range(0, len(numbers), width)
        ]


def _unread(variables: Iterable[str], lines: list[str]) -> set[str]:
    read = set(re.findall(r"\w+", re.sub(r"(?m)^ *\w+ = ", "", "\n".join(lines))))
    return set(variables) - read


class C(Language):
    """C99."""

    remark = "//"
    forms: ClassVar = {
        "int": "long",  # an index as wide as an address needs no conversion
        "real": "double", "bool": "int", "True": "1", "False": "0", "float": "{}",
        "scalar": "{} {};", "array": "{} {}[{}];", "index": "{}[{}]", "to real": "(double){}",
        "assign": "{} = {};", "zero": "memset({0}, 0, sizeof {0});", "continuation": "\n      ",
        "if": "if ({}) {{", "else": "}} else {{", "end if": "}}", "choose": "({} ? {} : {})",
        "for": "for ({0} = {1}; {0} < {2}; {0}++) {{", "while": "while ({}) {{", "end loop": "}}",
        "and": "&&", "or": "||", "real min": "fmin({}, {})", "real max": "fmax({}, {})",
        "int min": "({0} < {1} ? {0} : {1})", "int max": "({0} > {1} ? {0} : {1})",
    }  # fmt: skip

    def table(self, name: str, values: np.ndarray) -> str:
        kind = "double" if values.dtype == float else "int"
        return f"static const {kind} {name}[] = {{\n  " + ",\n  ".join(self._rows(values)) + "\n};"


class Fortran(Language):
    """Free-form Fortran 2003."""

    remark = "!"
    forms: ClassVar = {
        "real": "real(dp)", "int": "integer", "bool": "logical", "True": ".true.",
        "False": ".false.", "float": "{}_dp", "scalar": "{} :: {}", "array": "{} :: {}(0:{} - 1)",
        "index": "{}({})", "to real": "real({}, dp)", "assign": "{} = {}", "zero": "{} = 0",
        "if": "if ({}) then", "choose": "merge({1}, {2}, {0})", "and": ".and.", "or": ".or.",
        "for": "do {} = {}, {} - 1", "while": "do while ({})", "end loop": "end do",
        "continuation": " &\n      ",
    }  # fmt: skip

    def table(self, name: str, values: np.ndarray) -> str:
        """Fill the table in parts, as a statement may have only 255 lines."""
        kind = "real(dp)" if values.dtype == float else "integer"
        lines = [f"{kind}, save :: {name}(0:{len(values) - 1})"]
        for start in range(0, len(values), 800):
            part = values[start : start + 800]
            rows = ", &\n  ".join(self._rows(part))
            lines.append(f"data {name}({start}:{start + len(part) - 1}) / &\n  {rows} /")
        return "\n".join(lines)
