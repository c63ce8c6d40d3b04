"""Running a potential: in ASE, and in simulations of its own."""
