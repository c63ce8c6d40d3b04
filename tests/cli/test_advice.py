"""Whatever a command advises can be done with that command."""

import ast
import re
from pathlib import Path

import ase.io
import numpy as np
import pytest
from surfaces import labelled

import deltapes as dp
from deltapes.cli import COMMANDS, command_named, main
from deltapes.cli.advice import Advice

#: These hold source code, SQL and patterns rather than messages.
NO_MESSAGES = ("backends", "exporting.py", "advice.py")


def advice_of(command, *typed):
    return Advice(command_named(command), typed)


def library_messages():
    """Yield each sentence-like string of the package, with "x" for what is filled in."""
    for path in Path(dp.__file__).parent.rglob("*.py"):
        if set(NO_MESSAGES) & set(path.parts):
            continue
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        skipped = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
        skipped |= {id(part) for n in nodes if isinstance(n, ast.JoinedStr) for part in n.values}
        for node in (node for node in nodes if id(node) not in skipped):
            if isinstance(node, ast.JoinedStr):
                text = "".join(p.value if isinstance(p, ast.Constant) else "1" for p in node.values)
            else:
                text = node.value if isinstance(node, ast.Constant) else None
            is_prose = isinstance(text, str) and re.search(r"[a-z]{2,} [a-z]", text)
            if is_prose and not re.search(r"\\|UPDATE|SELECT|NULL", text):
                yield path.parent.name, text


@pytest.fixture(scope="module")
def messages():
    return sorted(set(library_messages()))


@pytest.mark.parametrize("command", COMMANDS)
def test_no_message_names_python_or_an_option_that_the_command_lacks(
    command, messages, capsys, monkeypatch
):
    monkeypatch.setenv("COLUMNS", "300")
    main([command, "--help"])
    options = set(re.findall(r"--[a-z-]+", capsys.readouterr().out))
    python = re.compile(
        r"(?<![\w'\"-])[a-z_]+=|\b(minimize|saddle|fit|load|read|tunnelling|without_\w+)\("
        r"|find_holes|sample_clusters|diffusion_monte_carlo|deltapes\.[a-z]|\.bands|use GroupPIP"
    )
    reword = advice_of(command)
    assert sum(bool(python.search(text)) for _, text in messages) > 50
    for package, text in messages:
        if package != "cli":
            worded = reword(f"cause: {text}")
            assert not python.search(worded), text
            assert set(re.findall(r"(?<!\S)--[a-z-]+", worded)) <= options, text
            # Advice to read a file otherwise is kept wherever the command can do so.
            for name in re.findall(r"with (\w+_unit|\w+_key|gradients)=", text):
                option = f"--{name.replace('_', '-')}"
                assert option not in options or option[2:] in worded, text


@pytest.mark.parametrize(
    ("command", "message", "worded"),
    [
        ("fit", "a box: pass isolated=True", "a box: pass --isolated"),
        ("export", "a box: if it is alone, pass fmax=1", "a box"),
        ("fit", "Bad. If so, pass check_labels=False.", "Bad. If so, pass --no-check-labels."),
        ("learn", "Bad. If so, pass check_labels=False.", "Bad."),
        ("learn", "no forces: pass forces=False", "no forces: pass --no-forces"),
        ("fit", "no forces: pass forces=False", "no forces"),
        ("fit", "bohr: read it with length_unit='bohr'.", "bohr: read it with --length-unit bohr."),
        ("fit", "zero: use data.without_forces()", "zero: use --forces-key ''"),
        ("fit", "big: use GroupPIP, or a degree=", "big: use a --degree"),
        ("learn", "big: lower the degree, or set max_terms=", "big: lower the degree"),
        ("spectrum", "big: take method='vpt2'", "big: take --method vpt2"),
        ("tunnel", "big: take method='vpt2'", "big"),
        ("spectrum", "a: split. See tunnelling().", "a: split. See deltapes tunnel."),
        ("md", "temperature_K must be a number", "--temperature must be a number"),
        ("md", "a force is above fmax=0.0001", "a force is above fmax 0.0001"),
        ("md", "odd (a table needs energies=): see it", "odd: see it"),
    ],
)
def test_advice_is_reworded_or_left_out(command, message, worded):
    assert advice_of(command)(message) == worded


def test_the_users_own_words_stay():
    message = "x: no file run=3, max_terms, runs/t=1/a.xyz or 'degree=2' (keys found: dft_energy)"
    assert advice_of("fit", "run=3", "max_terms")(message) == message


def test_a_commands_advice_mends_its_error(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    data = labelled()
    data.replace(forces=-data.forces).write("uphill.xyz")
    np.savez("bare.npz", z=data.numbers, R=data.positions, E=data.energies)
    boxed = data.atoms(0)
    boxed.set_cell([20, 20, 20])
    boxed.set_pbc(True)
    ase.io.write("box.xyz", boxed)
    dp.PIP(3).fit(data).save("m.h5")
    for line, remedy in [
        ("fit uphill.xyz -o a.h5 --degree 3", "--gradients"),
        ("info bare.npz", "--energy-unit eV"),
        ("md m.h5 box.xyz --steps 2", "--isolated"),
    ]:
        assert main(line.split()) == 1
        printed = capsys.readouterr().err
        assert remedy.split()[0] in printed
        assert "=" not in printed
        assert main(f"{line} {remedy}".split()) == 0


def test_a_printed_spectrum_advises_options(capsys):
    assert main(["spectrum", "h2o-ccsdt", "--quanta", "4", "--up-to", "12000"]) == 0
    printed = capsys.readouterr().out
    assert "Raise --quanta." in printed
    assert "more bands are not shown\n" in printed
