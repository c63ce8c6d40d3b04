"""What is evaluated: polynomials, networks, force fields and other terms of a surface."""
