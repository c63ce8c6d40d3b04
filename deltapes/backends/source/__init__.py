"""C and Fortran from the same kernels that numba compiles."""
