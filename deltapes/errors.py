"""What deltapes raises, and what it warns of."""

import warnings


class DataError(ValueError):
    """The input is wrong or ambiguous. The message names the cause."""


class ExtrapolationWarning(UserWarning):
    """A geometry lies far from the training data, so its result is not a prediction."""


def warn_of(fault: str) -> None:
    """Warn the caller of a potential's public method."""
    message = f"{fault}. The result is not a prediction."
    warnings.warn(message, ExtrapolationWarning, stacklevel=4)


class WarnOnce:
    """Passes on the first fault of a simulation, and none of the thousands that may follow."""

    heard = False

    def __call__(self, fault: str) -> None:
        if not self.heard:
            warn_of(fault)
        self.heard = True
