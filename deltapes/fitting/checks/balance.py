"""MOVED."""

from deltapes.fitting.checks import Labels, forces


def check_balance(data, trusted):  # type: ignore[no-untyped-def]
    forces.check_balance(Labels(data, None, trusted, trusted))
