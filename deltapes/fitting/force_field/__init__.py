"""Matching a classical force field to labels.

estimator.py has the fitter, and force_matching.py the least squares, which ``GroupPIP`` shares. The
formulas, and the names and types of their parameters, are among the terms.
"""
