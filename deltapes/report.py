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
    header: Sequence[object], rows: Iterable[Sequence[object]], left: Sequence[str] = ()
) -> str:
    """Return columns aligned to the right, but for the first and those named in ``left``."""
    cells = [[number(cell) for cell in row] for row in (header, *rows)]
    forms = [
        f"{'<' if place == 0 or column[0] in left else '>'}{max(map(len, column))}"
        for place, column in enumerate(zip(*cells, strict=True))
    ]
    return "\n".join("  ".join(map(format, row, forms)).rstrip() for row in cells)


def number(value: object) -> str:
    """Return a float to three figures or to the unit, None as a dash, and the rest as it is."""
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"
    return "–" if value is None else str(value)


def duration(seconds: float) -> str:
    """Return a time in the unit that suits it."""
    for unit, size in {"days": 86_400, "h": 3600, "min": 60}.items():
        if seconds >= 1.5 * size:
            count = seconds / size
            return f"{count:.1f} {unit}" if count < 9.95 else f"{count:,.0f} {unit}"
    return f"{seconds:.0f} s"
