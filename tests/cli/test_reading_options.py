"""What a message says to pass to ``read``, a command takes as an option."""

import inspect
from dataclasses import fields

import ase.io
import pytest
from surfaces import labelled

import deltapes as dp
from deltapes.cli import COMMANDS, main
from deltapes.cli.options import DataReading

FRAME = "2\n{}\nH 0 0 0\nH 0 0 0.75\n"


def test_every_argument_of_read_is_an_option():
    parameters = inspect.signature(dp.read).parameters.values()
    arguments = {given.name for given in parameters if given.kind != given.VAR_KEYWORD} - {"path"}
    assert {field.name for field in fields(DataReading)} == arguments


def test_damaged_files_are_named_and_can_be_skipped(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, energy in {"a.xyz": "nan", "b.xyz": "-1.125", "c.xyz": "nan"}.items():
        (tmp_path / name).write_text(FRAME.format(energy))
    assert main(["info", "*.xyz"]) == 1
    message = capsys.readouterr().err
    assert "a.xyz, c.xyz" in message
    assert "--skip-damaged" in message
    assert main(["info", "*.xyz", "--skip-damaged"]) == 0
    printed = capsys.readouterr()
    assert "a.xyz, c.xyz" in printed.err
    assert "1 frames of H2" in printed.out


# The commands of reactions take an equation, and no geometry.
@pytest.mark.parametrize("command", sorted(set(COMMANDS) - {"demo", "rate", "collide"}))
def test_every_command_that_reads_has_the_options_for_geometries(command, capsys):
    main([command, "--help"])
    offered = capsys.readouterr().out
    for name in set(inspect.signature(dp.read_geometries).parameters) - {"path"}:
        assert f"--{name.replace('_', '-')}" in offered


def test_commands_use_their_options_for_geometries(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    atoms = "O 0 0 0\nH 0 0.76 0.59\nH 0 -0.76 0.59\n"
    (tmp_path / "a.xyz").write_text(f"3\nspin=high\n{atoms}")
    (tmp_path / "b.xyz").write_text("3\n")
    line = ["predict", "h2o-ccsdt", "a.xyz", "b.xyz", "--skip-damaged"]
    assert main(line) == 1
    assert "--multiplicity" in capsys.readouterr().err
    assert main([*line, "--multiplicity", "1"]) == 0
    assert len(capsys.readouterr().out.splitlines()) == 2


def test_fit_picks_two_levels_from_one_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    low = labelled(frames=40, spread=0.07).replace(level="LOW")
    high = labelled(frames=40, spread=0.07, stiffness=1.1, offset=-4210.0).replace(level="HIGH")
    ase.io.write("both.traj", [*low, *high])
    assert main(["fit", "both.traj", "--level", "LOW", "--degree", "3", "-o", "low.h5"]) == 0
    line = "fit both.traj --level HIGH --baseline low.h5 --low both.traj --degree 2 -o high.h5"
    assert main(line.split()) == 1
    assert "--low-level" in capsys.readouterr().err
    assert main([*line.split(), "--low-level", "LOW"]) == 0
    assert dp.load("high.h5").energy(high) == pytest.approx(high.energies, abs=0.1)
