"""Δ-learning of potential energy surfaces: V = a cheap baseline + a small fitted correction."""

from deltapes.errors import DataError, ExtrapolationWarning

__all__ = ["DataError", "ExtrapolationWarning"]
