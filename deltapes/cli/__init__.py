"""The command line. Each command parses, calls the library and prints."""

import inspect
import io
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module

from cyclopts import App, Parameter

from deltapes.cli.common import Reading
from deltapes.errors import DataError

COMMANDS = [
    "demo",
    "fit",
    "evaluate",
    "predict",
    "info",
    "frequencies",
    "spectrum",
    "tunnel",
    "md",
    "dmc",
    "label",
    "learn",
    "export",
]
#: The extra that installs each optional package.
EXTRAS = {
    "dask": "dask",
    "distributed": "dask",
    "pyscf": "pyscf",
    "sella": "sella",
    "tblite": "xtb",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. A user's error prints one message, and gives the status 1."""
    # Reports hold cm⁻¹, Å and Δ, which Windows' code pages and ASCII lack.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda text, *_, **__: _tell(f"warning: {text}")
            _app()(arguments)
        print(end="", flush=True)
    except (DataError, OSError, ImportError, MemoryError) as error:
        _tell(f"error: {_message(error)}")
        _flush_or_close_output()
        return 1
    return 0


def _app() -> App:
    app = App(
        name="deltapes",
        help="Δ-learning of potential energy surfaces.",
        default_parameter=Parameter(negative_iterable=(), negative_none=()),
        result_action="return_value",
    )
    for place, name in enumerate(COMMANDS):
        app.command(getattr(import_module(f"deltapes.cli.{name}"), name), sort_key=place)
    return app


def _message(error: Exception) -> str:
    match error:
        case MemoryError():
            return f"the memory ran out. {error}".rstrip()
        case BrokenPipeError():
            return "the program that reads this output has closed it"
        case ModuleNotFoundError(name=str(name)):
            extra = EXTRAS.get(name.partition(".")[0])
            return f"{error}: pip install 'deltapes[{extra}]'" if extra else str(error)
    return f"{error}{_options_for(str(error))}"


def _tell(message: str) -> None:
    """Print to the standard error. If its disk is full, the work still goes on."""
    with suppress(OSError):
        print(message, file=sys.stderr)


def _flush_or_close_output() -> None:
    """Drop what cannot be printed, or Python would report the failure again as it exits."""
    try:
        print(end="", flush=True)
    except OSError:
        with suppress(OSError):
            sys.stdout.close()


def _options_for(message: str) -> str:
    """Say how the command line spells the Python arguments that a message names."""
    takers = [Reading, *(getattr(import_module(f"deltapes.cli.{name}"), name) for name in COMMANDS)]
    names = {name for taker in takers for name in inspect.signature(taker).parameters}
    words = (word.strip("(),.:;").partition("=") for word in message.split())
    options = {
        f"--{'no-' * (value == 'False')}{name.replace('_', '-')}": None
        for name, equals, value in words
        if equals and name in names
    }
    return f" (On the command line: {', '.join(options)}.)" if options else ""
