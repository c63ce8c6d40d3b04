"""A classical force field of bonds, angles and dihedrals."""
