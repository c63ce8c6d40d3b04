"""The training range, and what happens outside it."""
