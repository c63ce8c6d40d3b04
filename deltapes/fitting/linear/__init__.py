"""Linear fits with a Gaussian prior on the coefficients, and Gaussian noise on the labels."""
