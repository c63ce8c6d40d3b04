import gzip
import re
import zipfile

import ase.io
import numpy as np
import pytest
from ase.units import Bohr, Hartree, invcm
from hypothesis import given
from hypothesis import strategies as st

from deltapes import DataError
from deltapes.data import read, read_geometries
from deltapes.data.formats.xyz import read_aligned


def xyz(data, comment, energy_unit=1.0, force_unit=1.0):
    lines = []
    for atoms in data:
        labels = atoms.calc.results
        rows = atoms.positions
        if "forces" in labels:
            rows = np.hstack([rows, labels["forces"] / force_unit])
        lines += [str(len(atoms)), comment.format(f"{labels['energy'] / energy_unit:.14e}")]
        lines += [
            " ".join([s, *(f"{x:.10e}" for x in row)])
            for s, row in zip(atoms.symbols, rows, strict=True)
        ]
    return "\n".join(lines) + "\n"


def msa(data, comment="{}", energy_unit=Hartree):
    return xyz(data, comment, energy_unit, -Hartree / Bohr)


def extended(data, energy="energy", forces="forces", extra="", **units):
    return xyz(data, f"Properties=species:S:1:pos:R:3:{forces}:R:3 {energy}={{}} {extra}", **units)


DIALECTS = pytest.mark.parametrize("dialect", [msa, extended])
HABITS = {
    "clean": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "tabs": lambda text: text.replace(" ", "\t"),
    "blank lines": lambda text: "\n" + text.replace("\n3\n", "\n\n \n3\n") + "\n\n",
    "fortran": lambda text: re.sub(r"e([-+])", r"D\1", text),
    "lower case": lambda text: text.replace("\nO", "\no").replace("\nH", "\nh"),
    "atomic numbers": lambda text: text.replace("\nO", "\n8").replace("\nH", "\n1"),
    "no last line break": str.rstrip,
}


@DIALECTS
@pytest.mark.parametrize("habit", HABITS)
def test_untidy_files_read_like_clean_ones(water, file, assert_same, dialect, habit):
    assert_same(read(file(HABITS[habit](dialect(water)))), water)


def test_extended_xyz_agrees_with_ase(water, tmp_path):
    ase.io.write(tmp_path / "a.extxyz", list(water))
    data = read(tmp_path / "a.extxyz")
    for frame, atoms in enumerate(ase.io.read(tmp_path / "a.extxyz", ":")):
        assert data.energies[frame] == atoms.get_potential_energy()
        assert (data.forces[frame] == atoms.get_forces()).all()
        assert (data.positions[frame] == atoms.positions).all()
    assert data.source == "a.extxyz"


def test_compressed_files(water, tmp_path, assert_same):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.xyz", msa(water))
        archive.writestr("__MACOSX/._a.xyz", "\0")
    (tmp_path / "a.xyz.gz").write_bytes(gzip.compress(msa(water).encode()))
    assert_same(read(tmp_path / "a.zip"), water)
    assert_same(read(tmp_path / "a.xyz.gz"), water)
    with zipfile.ZipFile(tmp_path / "a.zip", "a") as archive:
        archive.writestr("b.xyz", msa(water))
    with pytest.raises(DataError, match="2 files"):
        read(tmp_path / "a.zip")


def test_an_energy_unit_leaves_msa_gradients_alone(water, file, assert_same):
    assert_same(read(file(msa(water, energy_unit=invcm)), energy_unit="cm-1"), water)


def test_what_follows_an_msa_energy(water, file, assert_same):
    assert_same(read(file(msa(water, "{} 0.1 0.2 0.3"))), water)
    assert_same(read(file(msa(water, "{} eV", energy_unit=1))), water)
    with pytest.raises(DataError, match="energy_unit="):
        read(file(msa(water, "{} from the scan")))


@pytest.mark.parametrize(
    ("comment", "column"), [("2.5 {}", "column2"), ("{} 2.5", "column1"), ("7 0.5 {}", "column3")]
)
def test_the_caller_picks_the_energy_among_bare_numbers(water, file, assert_same, comment, column):
    path = file(msa(water, comment))
    with pytest.raises(DataError, match=rf"frame 0: .*energy_key='{column}' for -1\.54"):
        read(path)
    assert_same(read(path, energy_key=column), water)
    assert len(read_geometries(path)) == 5
    with pytest.raises(DataError, match="frame 0: its comment line has no column4"):
        read(path, energy_key="column4")


def test_a_count_or_a_dipole_after_the_energy_needs_no_choice(water, file, assert_same):
    assert_same(read(file(msa(water, "{} 17"))), water)
    assert_same(read(file(msa(water, "0.1 {} 0.2 0.3")), energy_key="column2"), water)


def test_step_numbers_are_not_energies(water, file):
    with pytest.raises(DataError, match="frame 0: there is no energy"):
        read(file(msa(water, "12")))


def test_a_free_comment_implies_no_unit_and_no_sign(water, file, assert_same):
    path = file(xyz(water, "i = 1, E = {}"))
    with pytest.raises(DataError, match="energy_unit="):
        read(path)
    with pytest.raises(DataError, match="gradients=True"):
        read(path, energy_unit="eV")
    assert_same(read(path, energy_unit="eV", gradients=False), water)


@pytest.mark.parametrize(
    ("energy", "forces"),
    [
        ("REF_energy", "REF_forces"),
        ("Energy", "force"),
        ("E", "F"),
        ("dft_energy", "dft_forces"),
        ("TotEnergy", "Forces"),
    ],
)
def test_usual_keys(water, file, assert_same, energy, forces):
    assert_same(read(file(extended(water, energy, forces))), water)


@pytest.mark.parametrize(
    ("key", "arguments"), [("gradients", {}), ("REF_gradient", {}), ("forces", {"gradients": True})]
)
def test_gradients_are_negated(water, file, assert_same, key, arguments):
    assert_same(read(file(extended(water, forces=key, force_unit=-1)), **arguments), water)


def test_negative_gradients_are_forces(water, file, assert_same):
    path = file(extended(water, forces="neg_gradient"))
    assert_same(read(path, forces_key="neg_gradient"), water)


def test_units_stated_in_the_file(water, file, assert_same):
    stated = "energy_unit=Ha force_unit=Ha/bohr"
    text = extended(water, extra=stated, energy_unit=Hartree, force_unit=Hartree / Bohr)
    assert_same(read(file(text)), water)


def test_unusual_keys_are_listed_and_can_be_named(water, file, assert_same):
    path = file(extended(water, "U0", "pbe_forces"))
    with pytest.raises(DataError, match=r"data.xyz: frame 0: .*U0, pbe_forces.*energy_key="):
        read(path)
    with pytest.raises(DataError, match=r"pbe_forces.*forces_key="):
        read(path, energy_key="U0")
    with pytest.raises(DataError, match="no forces called 'typo'"):
        read(path, energy_key="U0", forces_key="typo")
    assert_same(read(path, energy_key="U0", forces_key="pbe_forces"), water)


def test_two_levels_in_one_file_do_not_mix(water, file, assert_same):
    path = file(extended(water, "ccsd_energy", extra="energy=-4190.5"))
    with pytest.raises(DataError, match="which forces go with ccsd_energy"):
        read(path, energy_key="ccsd_energy")
    assert_same(read(path, energy_key="ccsd_energy", forces_key=""), water.without_forces())
    with pytest.raises(DataError, match="several energies"):
        read(file(extended(water, extra="REF_energy=-4190.5")))
    with pytest.raises(DataError, match="energy_key="):
        read(file(extended(water, "dft_energy", extra="ccsd_energy=-4190.5")))


def test_a_frame_may_lack_forces(water, file):
    data = read(file(msa(water[:2]) + msa(water[2].without_forces()) + msa(water[3:])))
    assert data.has_forces.tolist() == [True, True, False, True, True]


@DIALECTS
def test_a_file_cut_anywhere_in_a_frame_is_an_error(water, file, dialect):
    whole = re.sub(r"[\d.]+e[-+]\d+", lambda word: f"{float(word[0]):.8f}", dialect(water[:2]))
    for end in range(whole.rindex("\n3\n") + 2, len(whole) - 1):
        with pytest.raises(DataError, match=r"data\.xyz: frame 1: "):
            read(file(whole[:end]))


@pytest.mark.parametrize(
    ("line", "replacement", "message"),
    [
        (0, "three", "number of atoms"),
        (1, "nan", "energy is not a finite number"),
        (1, "a title", "no energy"),
        (1, 'energy=-1.0 Lattice="9 0 0 0 9 0 0 0 9"', "periodic"),
        (2, "S 0 0 1 0 0 0", "H2S, but frame 0 .* H2O"),
        (2, "Xx 0 0 1 0 0 0", "not an element"),
        (2, "O nan 0 1 0 0 0", "coordinate is not a finite number"),
        (2, "O 0 0 1 inf 0 0", "force is not a finite number"),
        (2, "O 0 0 0,5 0 0 0", "'0,5' is not a number"),
        (2, "O 0 0 ****** 0 0 0", "is not a number"),
    ],
)
def test_faults_name_the_file_and_the_frame(water, file, line, replacement, message):
    lines = msa(water).splitlines()
    lines[15 + line] = replacement
    with pytest.raises(DataError, match=rf"bad\.xyz: frame 3: .*{message}"):
        read([file(msa(water), "good.xyz"), file("\n".join(lines), "bad.xyz")])


def test_atoms_in_one_place(file):
    with pytest.raises(DataError, match=r"data\.xyz: frame 1: atoms H0 and H1"):
        read(file("2\n-1.1\nH 0 0 0\nH 0 0 1\n2\n-1.1\nH 0 0 1\nH 0 0 1\n"))


def test_a_molecule_in_a_box_is_not_periodic(water, file, assert_same):
    box = 'Lattice="9 0 0 0 9 0 0 0 9" pbc="F F F"'
    assert_same(read(file(extended(water, extra=box))), water)


def test_geometries_need_no_labels_and_keep_their_order(file):
    path = file("2\nHF's bond\nH 0 0 0\nF 0 0 2\n2\n\nF 0 0 0\nH 0 0 2\n")
    images = read_geometries(path, length_unit="bohr")
    assert [str(atoms.symbols) for atoms in images] == ["HF", "FH"]
    assert images[1].get_distance(0, 1) == pytest.approx(2 * Bohr)


@pytest.mark.parametrize(
    ("comment", "arguments"),
    [
        ("Coordinates from ORCA-job water E {}", {}),
        (" energy: {} gnorm: 0.000412 xtb: 6.7.0 (08769fc)", {}),
        ("energy={} energy-unit=hartree", {}),
        ("energy={} EnergyUnits=Eh", {}),
        ('energy={} units="hartree, angstrom"', {}),
        ("energy={} hartree", {}),
        ("energy={} hartree", {"energy_unit": "hartree"}),
        ("step = 3, E = {} a.u.", {}),
        ("Energy: {} Eh", {}),
        ("Properties=species:S:1:pos:R:3 energy_hartree={}", {}),
        ("Properties=species:S:1:pos:R:3 E(Ha)={}", {}),
        ("energy={} units=atomic", {"energy_unit": "hartree", "length_unit": "angstrom"}),
    ],
)
def test_ways_to_state_an_energy_in_hartree(water, file, assert_same, comment, arguments):
    water = water.without_forces()
    assert_same(read(file(xyz(water, comment, Hartree)), **arguments), water)


@pytest.mark.parametrize("stated", ["units=au", "units=atomic", "energy_unit=furlong"])
def test_a_unit_that_is_stated_but_unclear_is_not_taken_for_electronvolts(water, file, stated):
    with pytest.raises(DataError, match=r"unknown .* unit .*_unit="):
        read(file(extended(water, extra=stated)))


def test_units_may_change_from_frame_to_frame(water, file, assert_same):
    hartree = extended(water[:2], extra="e_unit=Ha", energy_unit=Hartree, force_unit=Hartree)
    assert_same(read(file(hartree + extended(water[2:], extra="e_unit=eV"))), water)


def test_a_long_file_names_the_right_frame(water, file):
    lines = (msa(water) * 900).splitlines()
    lines[5 * 4321 + 3] = "H 0 0 0,5 0 0 0"
    with pytest.raises(DataError, match="frame 4321: '0,5'"):
        read(file("\n".join(lines)))


@pytest.mark.parametrize("suffix", [".xyz", ".traj"])
def test_a_molecule_is_taken_whole_out_of_its_box(water, tmp_path, suffix):
    images = list(water)
    for atoms in images:
        atoms.cell, atoms.pbc = [[9, 0, 0], [2, 10, 0], [1, -2, 11]], True
        atoms.wrap()
        atoms.calc.atoms = atoms.copy()
    assert images[0].get_all_distances().max() > 5
    ase.io.write(path := tmp_path / f"box{suffix}", images)
    with pytest.raises(DataError, match="isolated=True"):
        read(path)
    found = read(path, isolated=True).positions
    expected = water.positions - water.positions[:, :1]
    np.testing.assert_allclose(found - found[:, :1], expected, atol=1e-7)
    assert not read_geometries(path, isolated=True)[0].pbc.any()


def test_no_atom_is_moved_along_a_cell_vector_that_does_not_repeat(file):
    path = file('2\nenergy=-1.5 Lattice="9 0 0 0 9 0 0 0 1" pbc="T T F"\nH 0 0 0\nF 8.5 0 0.75\n')
    assert read(path, isolated=True).positions[0, 1].tolist() == [-0.5, 0, 0.75]


def test_a_lattice_may_be_written_as_a_matrix(file):
    box = "Lattice=[[9, 0, 0], [0, 8, 0], [0, 0, 7]] pbc=[T, T, T]"
    path = file(f"2\nenergy=-1.5 {box}\nH 0 0 0\nF 8.5 7.5 6.5\n")
    assert read(path, isolated=True).positions[0, 1].tolist() == [-0.5, -0.5, -0.5]


def test_a_lattice_of_three_numbers_is_not_guessed_at(file):
    path = file('2\nenergy=-1.5 Lattice="9 9 9"\nH 0 0 0\nF 8.5 0 0.75\n')
    with pytest.raises(DataError, match=r"frame 0: .* no Lattice of nine numbers"):
        read(path, isolated=True)


def test_the_lone_atoms_of_a_mace_file_are_skipped_on_request(water, file, assert_same):
    lone = "1\nconfig_type=IsolatedAtom REF_energy={}\n{} 0 0 0\n"
    path = file(lone.format(-13.6, "H") + lone.format(-2040.0, "O") + extended(water))
    with pytest.raises(DataError, match="isolated=True"):
        read(path)
    assert_same(read(path, isolated=True), water)


@pytest.mark.parametrize("suffix", [".zip", ".gz", ".npz", ".xyz"])
def test_a_file_past_the_limit_of_size_is_refused(water, tmp_path, monkeypatch, suffix):
    monkeypatch.setattr("deltapes.data.text.LARGEST", 1000)
    path = tmp_path / f"a{suffix}"
    if suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("a.xyz", msa(water))
    elif suffix == ".gz":
        path.write_bytes(gzip.compress(msa(water).encode()))
    else:
        water.write(path)
    with pytest.raises(DataError, match="larger than the limit"):
        read(path)


@given(seed=st.integers(0, 10**6), decimals=st.integers(1, 12), damage=st.sampled_from("0 -.eC"))
def test_aligned_columns_read_as_numpy_reads_them_or_not_at_all(seed, decimals, damage):
    random = np.random.default_rng(seed)
    rows = random.normal(size=(6, 3)) * 10.0 ** random.integers(-3, 2, (6, 3))
    lines = [
        f"{symbol:2}" + "".join(f"{x:{decimals + 6}.{decimals}f}" for x in row) + "\n"
        for symbol, row in zip(["C", "Cl", "H"] * 2, rows, strict=True)
    ]
    columns = np.dtype([("species", "U8", (1,)), ("pos", float, (3,))])
    assert read_aligned(lines, columns).tobytes() == np.loadtxt(lines, columns).tobytes()
    for place in range(len(lines[3])):
        damaged = [*lines[:3], lines[3][:place] + damage + lines[3][place + 1 :], *lines[4:]]
        if (table := read_aligned(damaged, columns)) is not None:
            assert table.tobytes() == np.loadtxt(damaged, columns).tobytes()
