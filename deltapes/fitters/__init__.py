"""Fitters, and what they share."""
