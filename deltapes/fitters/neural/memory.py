"""Refusing a fit before it runs out of memory."""

import psutil

from deltapes.errors import DataError


def require_room(floats: int, remedy: str) -> None:
    """Raise unless this many numbers fit in the free memory."""
    if (needed := 8 * floats) > (free := psutil.virtual_memory().available):
        raise DataError(
            f"this network needs {needed / 1e9:,.1f} GB of memory to train, and "
            f"{free / 1e9:.1f} GB is free: {remedy}"
        )
