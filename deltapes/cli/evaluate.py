"""``deltapes evaluate``."""

from pathlib import Path

from deltapes.cli.common import Reading, check_plot, data_files, open_data, open_model


def evaluate(
    model: str,
    data: list[str],
    /,
    *,
    unit: str = "cm-1",
    plot: Path | None = None,
    overwrite: bool = False,
    reading: Reading | None = None,
) -> None:
    """Print a model's errors on labelled frames.

    Parameters
    ----------
    model
        A model file, or a shipped model.
    data
        Data files, or the name of a reference set.
    unit
        The unit of the energy errors.
    plot
        An image to draw the parity and error plots in.
    overwrite
        Replace the image if it exists.
    """
    check_plot(plot, overwrite, [model, *data_files(data, reading)])
    report = open_model(model).evaluate(open_data(data, reading), unit)
    print(report)
    if plot is not None:
        report.plot(plot)
