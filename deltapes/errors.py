"""What deltapes raises, and what it warns of."""


class DataError(ValueError):
    """The input is wrong or ambiguous. The message names the cause."""


class ExtrapolationWarning(UserWarning):
    """A geometry lies far from the training data, so its result is not a prediction."""
