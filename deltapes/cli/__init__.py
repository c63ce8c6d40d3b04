"""The command line. Each command is a function that parses, calls the library and prints.

cyclopts makes the options from a command's signature, and the help from its annotations. A new
command is one function, listed in ``COMMANDS``.
"""

import io
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress

from cyclopts import App, Parameter

from deltapes.cli import analyses, learning, models, reactions, spectroscopy
from deltapes.cli.advice import Advice
from deltapes.errors import DataError
from deltapes.levels.level import AwaitedOutputs

COMMANDS: dict[str, Callable[..., None]] = {
    "demo": models.demo,
    "fit": models.fit,
    "evaluate": models.evaluate,
    "predict": models.predict,
    "info": models.info,
    "frequencies": analyses.frequencies,
    "spectrum": spectroscopy.spectrum,
    "torsions": spectroscopy.torsions,
    "thermo": spectroscopy.thermo,
    "tunnel": spectroscopy.tunnel,
    "rate": reactions.rate,
    "collide": reactions.collide,
    "md": analyses.md,
    "dmc": analyses.dmc,
    "label": learning.label,
    "learn": learning.learn,
    "export": models.export,
}
#: The status of a command that has written inputs for another program, and waits for its outputs.
AWAITING = 3
#: The extra that installs each optional package.
EXTRAS = {
    "basis_set_exchange": "pyscf",
    "dask": "dask",
    "distributed": "dask",
    "pyscf": "pyscf",
    "rdkit": "smiles",
    "sella": "sella",
    "tblite": "xtb",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. A user's error prints one message, and gives the status 1."""
    # Reports hold cm⁻¹, Å and Δ, which Windows' code pages and ASCII lack.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    words = sys.argv[1:] if arguments is None else list(arguments)
    app = App(
        name="deltapes",
        help="Δ-learning of potential energy surfaces.",
        default_parameter=Parameter(negative_iterable=(), negative_none=()),
        result_action="return_value",
    )
    for place, command in enumerate(COMMANDS.values()):
        app.command(command, sort_key=place)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda text, *_, **__: _tell("warning", str(text), words)
            app(arguments)
        print(end="", flush=True)
    except AwaitedOutputs as awaited:
        print(awaited, file=sys.stderr)
        return AWAITING
    except (DataError, OSError, ImportError, MemoryError) as error:
        _tell("error", _message(error), words)
        _flush_or_close_output()
        return 1
    return 0


def _message(error: Exception) -> str:
    match error:
        case MemoryError():
            return f"the memory ran out. {error}".rstrip()
        case BrokenPipeError():
            return "the program that reads this output has closed it"
        case ModuleNotFoundError(name=str(name)) if name.partition(".")[0] in EXTRAS:
            return f"{error}: pip install 'deltapes[{EXTRAS[name.partition('.')[0]]}]'"
    return str(error)


def _tell(kind: str, message: str, words: list[str]) -> None:
    """Print a message to the standard error, with the advice that the command can follow."""
    if words and words[0] in COMMANDS:
        message = Advice(COMMANDS[words[0]], typed=words[1:])(message)
    with suppress(OSError):  # If its disk is full, the work still goes on.
        print(f"{kind}: {message}", file=sys.stderr)


def _flush_or_close_output() -> None:
    """Drop what cannot be printed, or Python would report the failure again as it exits."""
    try:
        print(end="", flush=True)
    except OSError:
        with suppress(OSError):
            sys.stdout.close()
