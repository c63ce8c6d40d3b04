"""Anharmonic levels about a stationary point. Energies are in cm⁻¹, and q is dimensionless."""
