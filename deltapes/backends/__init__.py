"""Where terms run: in numba, and as exported C or Fortran."""
