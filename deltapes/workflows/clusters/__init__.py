"""Sampling, labelling and learning clusters of monomers."""
