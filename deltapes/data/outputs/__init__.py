"""Outputs of quantum chemistry programs."""

from deltapes.data.outputs.result import Result

__all__ = ["Result", "read"]


def read(content: str, energy_key: str | None = None) -> list[Result] | None:
    """Return the results in a program's output, or None if the text is no program's output."""
    return None
