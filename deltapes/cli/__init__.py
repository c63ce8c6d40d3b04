"""The command line. Each command parses, calls the library and prints."""

import re
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from cyclopts import App, Parameter

from deltapes.errors import DataError

COMMANDS = [
    "demo",
    "fit",
    "evaluate",
    "predict",
    "info",
    "frequencies",
    "md",
    "dmc",
    "label",
    "learn",
    "export",
]
OPTIONS = (
    r"\w+_(?:unit|key|terms|labels)|gradients|symbols|energies|forces|charge|multiplicity|level"
    r"|low|workers|retry|density_fit"
)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. A user's error prints one message, and gives the status 1."""
    app = App(
        name="deltapes",
        help="Δ-learning of potential energy surfaces.",
        default_parameter=Parameter(negative_iterable=(), negative_none=()),
        result_action="return_value",
    )
    for place, name in enumerate(COMMANDS):
        app.command(getattr(import_module(f"deltapes.cli.{name}"), name), sort_key=place)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda text, *_, **__: print(f"warning: {text}", file=sys.stderr)
            app(arguments)
    except (DataError, OSError) as error:
        print(f"error: {as_options(str(error))}", file=sys.stderr)
        return 1
    return 0


def as_options(message: str) -> str:
    """Spell the Python arguments that a message names as this command line's options."""

    def option(match: re.Match[str]) -> str:
        name, value = match[1].replace("_", "-"), match[2]
        if value in ("True", "False"):
            return f"--{'no-' * (value == 'False')}{name}"
        return f"--{name} {value}".rstrip()

    return re.sub(rf"\b({OPTIONS})=(True|False|['\"]?)", option, message)
