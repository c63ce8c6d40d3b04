"""Small neural networks on distances or on invariant polynomials."""
