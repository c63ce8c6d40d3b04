"""Permutationally invariant polynomials."""
