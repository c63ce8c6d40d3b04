"""What all plots share. Figures need no screen, and a notebook shows them as they are."""

import io
import textwrap
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from deltapes.errors import DataError
from deltapes.files import atomic_write

if TYPE_CHECKING:
    from matplotlib.figure import Figure
else:
    Figure = Any  # Matplotlib is slow to load, so that waits until the first figure is drawn.


def new_figure(panels: int = 1) -> tuple[Figure, Any]:
    """Return a figure and its axes: one, or an array of several side by side."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(1 + 4.2 * panels, 3.8), dpi=120, layout="constrained")
    # Until pyplot is imported, a notebook has no other way to draw a figure.
    figure._repr_png_ = partial(_image, figure, "png")  # type: ignore[attr-defined]
    return figure, figure.subplots(1, panels)


def check_figure_name(path: str | Path) -> str:
    """Return the format that a path's suffix names. Raise unless a figure can be saved in it."""
    from matplotlib.backend_bases import FigureCanvasBase

    format = Path(path).suffix[1:].lower()
    # PGF needs an installation of LaTeX.
    if format == "pgf" or format not in FigureCanvasBase.get_supported_filetypes():
        raise DataError(f"{path}: name a figure's file as .png, .pdf, .svg or the like")
    return format


def finish(figure: Figure, path: str | Path | None, caveat: str = "") -> Figure:
    """Head the figure with any caveat, save it if there is a path, and return it."""
    if caveat:
        figure.suptitle(textwrap.fill(caveat, 80), color="C3", fontsize=7)
    if path is not None:
        # Some of Matplotlib's writers meet a full disk with an error of their own.
        image = _image(figure, check_figure_name(path))
        with atomic_write(path) as draft:
            draft.write_bytes(image)
    return figure


def _image(figure: Figure, format: str) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format=format)
    return image.getvalue()
