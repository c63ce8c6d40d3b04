"""Tunnelling between the equivalent wells of a surface."""
