"""The types that a model file may hold. No other is ever built from a file."""

from typing import Any

TYPES: dict[str, type] = {}


class Storable:
    """A dataclass or an estimator that a model file can hold.

    Its name, and the names of its fields or public attributes, are part of the file format. A class
    that is renamed keeps its old name with ``class New(Storable, stored_as="Old")``.
    """

    _stored_as: str

    def __init_subclass__(cls, stored_as: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        # A user's class never takes the place of one of ours.
        prefix = "" if cls.__module__.startswith("deltapes.") else "user."
        cls._stored_as = prefix + (stored_as or cls.__name__)
        TYPES[cls._stored_as] = cls
