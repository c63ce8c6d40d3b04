"""The types that a model file may hold. No other is ever built from a file."""

from dataclasses import fields, is_dataclass

#: Each stored name's class. A class enters as its module is imported.
TYPES: dict[str, type] = {}


class Storable:
    """A dataclass or an estimator that a model file can hold.

    Its name, and the names of its fields or public attributes, are part of the file format. A class
    that is renamed keeps its old name with ``class New(Storable, stored_as="Old")``.
    """

    _stored_as: str

    def __init_subclass__(cls, stored_as: str | None = None, **options: object) -> None:
        super().__init_subclass__(**options)
        # A user's class never takes the place of one of ours.
        prefix = "" if cls.__module__.startswith("deltapes.") else "user."
        cls._stored_as = prefix + (stored_as or cls.__name__)
        TYPES[cls._stored_as] = cls

    def _stored_parts(self) -> dict[str, object]:
        """Return what the file holds of the object. The note stands apart, in the file's header."""
        if is_dataclass(self):
            return {field.name: getattr(self, field.name) for field in fields(self) if field.init}
        parts = vars(self).items()
        return {name: part for name, part in parts if not name.startswith("_") and name != "note"}
