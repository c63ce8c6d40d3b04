"""Invariant polynomials: their monomials, their variables, and the program that computes them."""
