"""scikit-learn's protocol for an estimator's settings.

Its ``BaseEstimator`` would do the same, but importing that takes as long as all the rest of a
command's start. Its searches and ``clone`` ask only for these methods.
"""

import copy
import inspect
from typing import Any, Self

from deltapes.errors import DataError


class Configurable:
    """An object whose constructor only stores its arguments, each under its own name."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the settings and, if ``deep``, theirs too, as in ``correction__degree``."""
        settings = {name: getattr(self, name) for name in self._defaults()}
        for name, part in list(settings.items()):
            if deep and isinstance(part, Configurable):
                settings |= {f"{name}__{key}": value for key, value in part.get_params().items()}
        return settings

    def set_params(self, **settings: Any) -> Self:
        """Change some settings. One that is replaced whole is set before any of its own."""
        for key, value in sorted(settings.items()):
            name, _, inner = key.partition("__")
            if name not in self._defaults():
                raise DataError(
                    f"{self!r} has no setting {name!r}: choose from {', '.join(self._defaults())}"
                )
            if inner:
                getattr(self, name).set_params(**{inner: value})
            else:
                setattr(self, name, value)
        return self

    def __sklearn_clone__(self) -> Self:
        return type(self)(**copy.deepcopy(self.get_params(deep=False)))

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type=None, target_tags=TargetTags(required=False))

    def __repr__(self) -> str:
        texts = {name: repr(value) for name, value in self.get_params(deep=False).items()}
        defaults = self._defaults()
        changed = [f"{name}={text}" for name, text in texts.items() if text != repr(defaults[name])]
        return f"{type(self).__name__}({', '.join(changed)})"

    @classmethod
    def _defaults(cls) -> dict[str, Any]:
        """Return each setting's default, in alphabetical order."""
        parameters = inspect.signature(cls).parameters
        return {name: parameters[name].default for name in sorted(parameters)}


def clone(model: Any) -> Any:
    """Return a new model with the same settings, as scikit-learn's ``clone`` does."""
    return model.__sklearn_clone__()
