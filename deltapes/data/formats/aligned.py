"""Atom lines in fixed columns, as Fortran programs and ASE write them.

Their digits are summed for all lines at once, which is several times as fast as converting each
number. Up to 15 digits make an exact integer, so the quotient is the correctly rounded number.
"""

import re
from typing import Any

import numpy as np

_SPACE, _MINUS, _POINT, _ZERO = b" -.0"


def read_aligned(lines: list[str], columns: Any) -> Any:
    """Return what ``np.loadtxt`` would, or None unless the lines are a symbol and aligned decimals.

    ``columns`` is a structured type of ``species`` and then floats.
    """
    layout = re.fullmatch(r"( *\w\w?)((?: +-?\d*\.\d{1,15})+) *\n", lines[0], re.ASCII)
    content = np.frombuffer("".join(lines).encode(errors="replace"), np.uint8)
    if not layout or len(content) != len(lines) * len(lines[0]) or columns.names[0] != "species":
        return None
    grid = np.ascontiguousarray(content.reshape(len(lines), -1).T)
    start, values = max(layout.end(1), 2), []
    symbols = np.char.strip(np.ascontiguousarray(grid[:start].T).view(f"S{start}"))
    for field in re.finditer(r"\.\d+", lines[0]):
        values.append(_decimals(grid[start : field.start()], grid[field.start() : field.end()]))
        start = field.end()
    if any(each is None for each in values) or (grid[start:] > _SPACE).any():
        return None
    table = np.empty(len(lines), [("species", "U8", (1,)), ("numbers", float, (len(values),))])
    table["species"], table["numbers"] = symbols, np.transpose(values)  # type: ignore[call-overload]
    only_floats = all(columns[name].base.kind == "f" for name in columns.names[1:])
    return table.view(columns) if only_floats and (symbols != b"").all() else None


def _decimals(before: Any, after: Any) -> Any:
    """Return the numbers whose characters (places, lines) lie before and from the point."""
    blank, minus = before == _SPACE, before == _MINUS
    digits = np.vstack([np.where(blank | minus, _ZERO, before), after[1:]]) - np.uint8(_ZERO)
    # Spaces come first, and at least one of them. Only the first other character may be a sign.
    in_order = len(before) and blank[0].all() and (blank[:-1] | ~(blank | minus)[1:]).all()
    if not in_order or digits.max() > 9 or digits[:-15].any() or (after[0] != _POINT).any():
        return None
    whole = np.zeros(digits.shape[1])
    for place in digits[-15:]:
        whole = 10 * whole + place
    return np.where(minus.any(axis=0), -whole, whole) / 10.0 ** (len(after) - 1)
