"""A model as C or Fortran source."""
