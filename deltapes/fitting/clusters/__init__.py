"""Fitting a many-body expansion."""
