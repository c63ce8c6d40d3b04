"""Polynomials on bonded groups, which transfer from one molecule to another."""
