"""Matching a classical force field to labels."""
