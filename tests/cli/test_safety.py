"""The command line keeps its inputs, and ends with one message whatever the machine does."""

import io
import os
import subprocess
import sys
from pathlib import Path

import ase.io
import numpy as np
import pytest
from surfaces import labelled

import deltapes as dp
from deltapes.cli import COMMANDS, main


@pytest.fixture(scope="module")
def water():
    return dp.PIP(4).fit(labelled(frames=100, spread=0.1))


@pytest.fixture(autouse=True)
def folder(water, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    water.save("model.h5")
    labelled().write("data.h5")
    labelled().write("data.xyz")
    ase.io.write("one.xyz", ase.io.read("data.xyz"))
    Path("energies.txt").write_text("1.0\n", encoding="ascii")
    os.link("data.h5", "link.h5")
    os.link("one.xyz", "run-1.xyz")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit data.h5 -o data.h5 --overwrite", "also uses"),
        ("fit data.h5 -o link.h5 --overwrite", "also uses"),
        ("fit d*.h5 -o ./data.h5 --overwrite", "also uses"),
        ("fit data.h5 --baseline model.h5 -o model.h5 --overwrite", "also uses"),
        ("fit data.xyz --baseline model.h5 --low data.h5 -o data.h5 --overwrite", "also uses"),
        ("fit data.xyz --energies energies.txt -o energies.txt --overwrite", "also uses"),
        ("predict model.h5 data.xyz -o data.xyz --overwrite", "also uses"),
        ("predict model.h5 data.xyz -o model.h5 --overwrite", "also uses"),
        ("frequencies model.h5 one.xyz -o one.xyz --overwrite", "also uses"),
        ("md model.h5 one.xyz -o run.xyz --trajectories 2 --overwrite", "also uses"),
        ("dmc model.h5 --checkpoint new.xyz --snapshot new.xyz", "also uses"),
        ("dmc model.h5 --checkpoint model.h5", "also uses"),
        ("dmc model.h5 --checkpoint new.h5 --snapshot new.pdb", ".traj"),
        ("dmc model.h5 --checkpoint new.h5 --plot new.doc", ".png"),
        ("frequencies model.h5 -o new.gjf", ".traj"),
        ("md model.h5 --trajectories 10000000000", "at most 100,000"),
        ("md model.h5 --steps 10000000000", "at most 1,000,000,000"),
        ("dmc model.h5 --walkers 10000000000", "at most 100,000,000"),
        ("md model.h5 --seed -1", "seed must"),
        ("dmc model.h5 --seed -1", "seed must"),
        ("md model.h5 --temperature nan", "temperature"),
        ("fit data.h5 -o new.h5 --test nan", "--test must"),
        ("fit h3o-ccsdt -o new.h5 --energy-unit hartree", "leave out --energy-unit"),
        ("info h3o-ccsdt --charge 0", "leave out --charge"),
        ("info model.h5 --charge 0", "is a model"),
    ],
)
def test_a_refusal_is_one_message_and_touches_no_file(line, message, capsys):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert main(line.split()) == 1
    printed = capsys.readouterr()
    assert message in printed.err
    assert (printed.out, printed.err.count("\n")) == ("", 1)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.filterwarnings("ignore::deltapes.ExtrapolationWarning")
@pytest.mark.parametrize(("suffix", "format"), [("traj", "traj"), ("xyz", "extxyz")])
@pytest.mark.parametrize(
    "line",
    [
        "frequencies model.h5 -o",
        "md model.h5 --steps 5 -o",
        "dmc model.h5 --steps 20 --walkers 200 --snapshot",
    ],
)
def test_geometries_have_the_format_of_their_name_and_their_masses(line, suffix, format):
    assert main(f"{line} new.{suffix} --mass H=2.014".split()) == 0
    masses = ase.io.read(f"new.{suffix}", format=format).get_masses()
    np.testing.assert_allclose(masses[1:], 2.014)


def test_md_takes_a_geometry_in_bohr():
    atoms = ase.io.read("one.xyz")
    ase.io.write("bohr.xyz", ase.Atoms(atoms.numbers, atoms.positions / ase.units.Bohr), "xyz")
    assert main(["md", "model.h5", "bohr.xyz", "--length-unit", "bohr", "--steps", "1"]) == 0
    np.testing.assert_allclose(ase.io.read("md.traj", 0).positions, atoms.positions, atol=1e-7)


@pytest.mark.parametrize("command", ["info", "predict model.h5", "frequencies model.h5"])
def test_a_molecule_in_a_box_is_read_as_isolated_on_request(command, capsys):
    atoms = ase.io.read("one.xyz")
    atoms.cell, atoms.pbc = [20, 20, 20], True
    ase.io.write("box.xyz", atoms)
    assert main(f"{command} box.xyz".split()) == 1
    assert "--isolated" in capsys.readouterr().err
    assert main(f"{command} box.xyz --isolated".split()) == 0


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_a_narrow_console_gets_utf8(encoding, monkeypatch):
    def printed(*arguments):
        monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(log := io.BytesIO(), encoding))
        assert main(arguments) == 0
        return log.getvalue().decode()

    assert "cm⁻¹" in printed("evaluate", "model.h5", "data.h5")
    assert "Δ-learning" in printed("--help")
    for command in COMMANDS:
        assert f"deltapes {command}" in printed(command, "--help")


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (MemoryError(), "the memory ran out"),
        (ModuleNotFoundError("No module named 'pyscf'", name="pyscf"), "deltapes[pyscf]"),
    ],
)
def test_what_the_machine_lacks_is_one_message(error, message, monkeypatch, capsys):
    def load(path):
        raise error

    monkeypatch.setattr(dp, "load", load)
    assert main(["info", "model.h5"]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX pipes")
def test_a_closed_pipe_is_one_message():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-W", "ignore", "-m", "deltapes", "info"]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert result.returncode == 1
    assert result.stderr == b"error: the program that reads this output has closed it\n"
