"""MOVED."""

from deltapes.plots import Figure, check_figure_name, finish, new_figure  # noqa: F401
