"""``deltapes evaluate``."""

from pathlib import Path
from typing import Annotated

from deltapes.cli import options
from deltapes.cli.common import Reading, check_plot, data_files, open_data, open_model
from deltapes.cli.options import about


def evaluate(
    model: options.Model,
    data: options.Data,
    /,
    *,
    unit: Annotated[str, about("The unit of the energy errors.")] = "cm-1",
    plot: Annotated[Path | None, about("An image to draw the parity and error plots in.")] = None,
    overwrite: options.Overwrite = False,
    reading: Reading | None = None,
) -> None:
    """Print a model's errors on labelled frames."""
    check_plot(plot, overwrite, [model, *data_files(data, reading)])
    report = open_model(model).evaluate(open_data(data, reading), unit)
    print(report)
    if plot is not None:
        report.plot(plot)
