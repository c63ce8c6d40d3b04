"""Tables for results that print, in a terminal and in a notebook."""

import html
from collections.abc import Iterable, Sequence


class Report:
    """A result whose ``__str__`` is a table, and which shows that table at a prompt too."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"


def table(
    header: Sequence[object], rows: Iterable[Sequence[object]], left: Sequence[int] = (0,)
) -> str:
    """Return aligned columns: some to the left, and the others to the right."""
    cells = [[number(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    forms = [f"{'<' if place in left else '>'}{width}" for place, width in enumerate(widths)]
    return "\n".join("  ".join(map(format, row, forms)).rstrip() for row in cells)


def number(value: object) -> str:
    """Return a float to three figures or to the unit, None as a dash, and the rest as it is."""
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"
    return "–" if value is None else str(value)
