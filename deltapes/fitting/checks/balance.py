"""MOVED."""

from deltapes.fitting.checks import RawLabels, forces


def check_balance(data, trusted):  # type: ignore[no-untyped-def]
    forces.check_balance(RawLabels(data, None, trusted, trusted))
