"""A transferable surface: a force field, corrected by a polynomial on each bonded group."""
