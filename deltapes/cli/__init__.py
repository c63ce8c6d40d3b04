"""The command line. Each command is a function that parses, calls the library and prints.

cyclopts makes the options from a command's signature, and the help from its annotations. A new
command is one function of its own name, listed in ``COMMANDS``.
"""

import gc
import io
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module

from cyclopts import App, Parameter

from deltapes.errors import Awaited, DataError

#: Each command's module, and its line in the list of commands. Only the one that runs is imported.
COMMANDS = {
    "demo": ("models", "Fit and run a first Δ-model, on the bundled data."),
    "fit": ("models", "Fit a surface, or a correction to one."),
    "evaluate": ("models", "Test a model on labelled frames."),
    "predict": ("models", "Give the energies and forces of geometries."),
    "info": ("models", "Describe a model or a data file, or list those that ship."),
    "frequencies": ("analyses", "Give a minimum's or a saddle's harmonic frequencies."),
    "spectrum": ("spectroscopy", "Give the anharmonic infrared spectrum."),
    "torsions": ("spectroscopy", "Give the conformers and torsional levels."),
    "thermo": ("spectroscopy", "Give the ideal gas's thermochemistry."),
    "tunnel": ("spectroscopy", "Give a tunnelling splitting."),
    "rate": ("reactions", "Give a reaction's barrier and rate constants."),
    "collide": ("reactions", "Give cross sections from quasi-classical trajectories."),
    "md": ("analyses", "Run molecular dynamics."),
    "dmc": ("analyses", "Give the zero-point energy by diffusion Monte Carlo."),
    "label": ("learning", "Compute labels with PySCF, xTB or another program."),
    "learn": ("learning", "Go from a molecule to a Δ-model."),
    "export": ("models", "Write a model as C or Fortran."),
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
    for place, (name, (_, summary)) in enumerate(COMMANDS.items()):
        if name in words:
            app.command(command_named(name), sort_key=place)
        else:
            app.command(App(name=name, help=summary, sort_key=place))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda text, *_, **__: _tell("warning", str(text), words)
            app(arguments)
        print(end="", flush=True)
    except Awaited as awaited:
        print(awaited, file=sys.stderr)
        return AWAITING
    except (DataError, OSError, ImportError, MemoryError) as error:
        _tell("error", _message(error), words)
        _flush_or_close_output()
        return 1
    return 0


def start() -> int:
    """Run the process's own command.

    Python would search the libraries' objects for cycles again and again as they are imported, and
    once more as it exits. That frees nothing, and delays a short command.
    """
    gc.disable()
    for name in COMMANDS.keys() & sys.argv[1:2]:
        command_named(name)
    gc.freeze()
    gc.enable()
    status = main()
    gc.freeze()
    return status


def command_named(name: str) -> Callable[..., None]:
    """Return a command's function."""
    return getattr(import_module(f"deltapes.cli.{COMMANDS[name][0]}"), name)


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
        from deltapes.cli.advice import Advice

        message = Advice(command_named(words[0]), typed=words[1:])(message)
    with suppress(OSError):  # If its disk is full, the work still goes on.
        print(f"{kind}: {message}", file=sys.stderr)


def _flush_or_close_output() -> None:
    """Drop what cannot be printed, or Python would report the failure again as it exits."""
    try:
        print(end="", flush=True)
    except OSError:
        with suppress(OSError):
            sys.stdout.close()
