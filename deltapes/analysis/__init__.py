"""The checks by which a surface is judged."""
