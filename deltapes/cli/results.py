"""Giving a command's report to its user."""

from collections.abc import Callable
from pathlib import Path

from deltapes.cli.advice import Advice
from deltapes.report import Report


def give(report: Report, command: Callable[..., None], table: Path | None) -> None:
    """Print a report in a command's words, and write any table."""
    print(Advice(command)(str(report)))
    write(report, table)


def write(report: Report, table: Path | None) -> None:
    """Write a report's table, if a file is named for it."""
    if table is not None:
        report.write_table(table)
