"""Fitting a dipole surface beside the energies."""
